_base_ = "afn_lenet_usps-to-mnist_afn-bottleneck.py"

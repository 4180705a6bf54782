_base_ = "../source_only/source_only_lenet_usps-to-mnist_afn-bottleneck.py"
train_cfg = dict(stage2=dict(method=dict(type="AFN")))

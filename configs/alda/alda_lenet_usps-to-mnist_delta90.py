_base_ = "alda_lenet_usps-to-mnist_full.py"
train_cfg = dict(stage2=dict(method=dict(threshold=0.9)))

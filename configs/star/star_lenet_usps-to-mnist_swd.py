_base_ = "star_lenet_usps-to-mnist.py"
train_cfg = dict(stage2=dict(method=dict(discrepancy="swd")))

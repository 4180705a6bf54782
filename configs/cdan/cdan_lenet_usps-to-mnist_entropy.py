_base_ = "cdan_lenet_usps-to-mnist.py"
train_cfg = dict(stage2=dict(method=dict(entropy_weights=True)))

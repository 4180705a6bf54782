_base_ = "lenet.py"
model = dict(backbone=dict(type="SVHNNet"))

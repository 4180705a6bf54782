_base_ = "usps-to-mnist.py"
train_dataloader = dict(
    source=dict(dataset=dict(domain="mnist")), target=dict(dataset=dict(domain="usps"))
)
val_dataloader = test_dataloader = dict(dataset=dict(domain="usps"))

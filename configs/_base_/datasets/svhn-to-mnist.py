_base_ = "usps-to-mnist.py"
train_dataloader = dict(
    source=dict(
        dataset=dict(domain="svhn", size=32, colour=True), sampler=dict(type="ClassBalancedSampler")
    ),
    target=dict(dataset=dict(size=32, colour=True)),
)
val_dataloader = test_dataloader = dict(dataset=dict(size=32, colour=True))

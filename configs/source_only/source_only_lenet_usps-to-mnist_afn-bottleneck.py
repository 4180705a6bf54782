_base_ = "source_only_lenet_usps-to-mnist_bcdm-recipe.py"
model = dict(bottleneck=dict(type="AFNBottleneck", out_channels=1000))

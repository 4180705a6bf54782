# At the budget of docs/results.md#the-rivals.
_base_ = "../source_only/source_only_lenet_usps-to-mnist_bcdm-recipe.py"
train_cfg = dict(
    stage2=dict(method=dict(type="ALDA", threshold=0.6, hidden=500, ramp=5, ramp_target=False))
)

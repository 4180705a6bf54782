_base_ = "../source_only/source_only_r50_art-to-clipart_bcdm-recipe.py"
model = dict(bottleneck=dict(_delete_=True, type="AFNBottleneck", out_channels=1000))
train_cfg = dict(stage2=dict(method=dict(type="AFN", weight=0.1)))

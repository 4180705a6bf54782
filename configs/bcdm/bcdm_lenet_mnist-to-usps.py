_base_ = "../source_only/source_only_lenet_mnist-to-usps_bcdm-recipe.py"
train_cfg = dict(
    stage2=dict(method=dict(type="BCDM", alpha=0.32, beta=0.02, k=4, regulariser="balance"))
)

# BCDM's classifier: a bottleneck of 256 and two heads of three layers.
_base_ = "r50_linear.py"
model = dict(
    bottleneck=dict(
        out_channels=256,
        init_cfg=dict(_delete_=True, type="Normal", layer="Linear", std=0.005, bias=0.1),
    ),
    head=dict(_delete_=True, type="BCDMHead"),
    num_heads=2,
)

# As the paper's text has it: see the table in README.md.
_base_ = "alda_r50_amazon-to-webcam.py"
optim_wrapper = dict(optimizer=dict(nesterov=False, weight_decay=0))
pair_options = dict(_delete_=True)
train_cfg = dict(
    stage2=dict(
        schedule=dict(gamma=10), method=dict(target_weight=1, adversarial_mean="sum", ramp=5)
    )
)

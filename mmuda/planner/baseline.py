"""The plan of a run's baseline: the same network and labels, with no adaptation."""

from dataclasses import replace

from mmuda.datasets.configs import dataset_configs
from mmuda.engine.config import LOADERS
from mmuda.planner.config import build_config
from mmuda.planner.plan import Plan, stop_inverting, training_parts
from mmuda.runs import migrations


def baseline_plan(run: Plan) -> Plan:
    """It inherits the run's config, so the user's options hold for it wherever they can."""
    assert run.baseline
    config, extras = migrations.without_state(build_config(run).to_dict()), {}
    if run.baseline.size:
        config = migrations.with_target_size(config, run.baseline.size)
    if run.baseline.is_untouched:  # The run may have folded an inversion into its own weights.
        stop_inverting(dataset_configs(config["train_dataloader"].get("source")))
    else:  # The target's images chose the run's look.
        stop_inverting(dataset for key in LOADERS for dataset in dataset_configs(config.get(key)))
    if run.baseline.start:
        extras["load_from"] = run.baseline.start
    plan = replace(run, inherited=config, streams={}, extras=extras, options={}, snapshots=0)
    return replace(plan, **training_parts(config)).source_only()

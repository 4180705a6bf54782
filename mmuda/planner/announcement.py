"""Making, writing and explaining the plan of a run that has not started."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine import Config

from mmuda.engine.options import resolve_config
from mmuda.evaluation.selection import SNAPSHOTS
from mmuda.files import write_json
from mmuda.planner.config import build_config
from mmuda.planner.data.findings import Findings
from mmuda.planner.data.inputs import Inputs
from mmuda.planner.data.profile import PROFILE
from mmuda.planner.duration import estimate_minutes
from mmuda.planner.looks import likeness_of_looks, with_best_look
from mmuda.planner.own_model.best_start import Weights, with_best_start
from mmuda.planner.plan import PLAN, Plan
from mmuda.planner.rounds import EarlierRun
from mmuda.planner.rules import Choices, Hardware, make_plan
from mmuda.runs.checkpoints import plain
from mmuda.utils.devices import get_device
from mmuda.utils.errors import UserError


def plan_round(
    earlier: EarlierRun,
    inputs: Inputs,
    findings: Findings,
    out: Path,
    select: str,
    options: Mapping[str, Any],
) -> tuple[dict[str, Any], Config]:
    """Write and explain the plan of `--from`. Returns `plan.json` and the config."""
    plan, cfg = earlier.next_round(inputs, findings)
    cfg.default_hooks.checkpoint.snapshots = 0 if select == "last" else SNAPSHOTS
    content = plain(plan | {"device": get_device(), "options": options})
    _write_plan(out, content, findings)
    print(f"The plan is in {out / PLAN}.")
    print(
        *(f"  {key}: {plan['reasons'][key]}" for key in ("start", "schedule", "labels")), sep="\n"
    )
    return content, cfg


def _write_plan(out: Path, plan: Mapping[str, Any], findings: Findings) -> None:
    write_json(out / PROFILE, findings.profile.to_dict())
    write_json(out / PLAN, plan)


def plan_run(
    inputs: Inputs,
    findings: Findings,
    choices: Choices,
    out: Path,
    select: str,
    baseline: bool,
    options: Mapping[str, Any],
) -> tuple[dict[str, Any], Config, dict[str, Weights]]:
    """Write and explain the plan.

    Returns `plan.json`, the config, and any weights that must be saved for its keys.
    """
    device = get_device()
    plan: Plan = make_plan(findings.profile, inputs, Hardware.here(), choices)
    if select == "dev" and not (inputs.source and plan.streams["source"].hold_out):
        raise UserError("--select dev needs 20 source images or more, to hold some out.")
    has_patches = (
        plan.task == "segmentation" and plan.model.get("backbone", {}).get("type") == "DINOv2"
    )
    if has_patches and not choices.start and plan.method == "default":
        plan = with_best_look(
            plan, likeness_of_looks(resolve_config(build_config(plan), **options))
        )
    weights: dict[str, Weights] = {}
    if choices.start and plan.keeps_untouched:
        plan, weights = with_best_start(plan, choices.start)
        baseline = False
    cfg = build_config(plan)
    # Any snapshot keeps the start of the last stage, from which the baseline goes on.
    cfg.default_hooks.checkpoint.snapshots = 1 if select == "last" else SNAPSHOTS
    minutes = math.ceil(
        estimate_minutes(resolve_config(cfg, **options), plan, findings.profile, baseline)
    )
    content = plain(plan.to_dict() | {"device": device, "options": options, "minutes": minutes})
    if baseline:
        content["baseline"] = plain({"train_cfg": plan.baseline().train_cfg})
    _write_plan(out, content, findings)
    equal = "baseline" if inputs.labels else "source-only model"
    then = f", and then the equal {equal}" if baseline else ""
    print(f"The plan, which is in {out / PLAN}, trains {plan.name} on the {device}{then}.")
    print(f"{plan.explain()}\nThat takes about {minutes} minute{'s' * (minutes > 1)}.", flush=True)
    return content, cfg, weights

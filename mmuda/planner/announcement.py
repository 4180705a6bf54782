"""Writing and explaining the plan of a run that has not started."""

import math
from dataclasses import asdict
from pathlib import Path
from typing import Any

from mmuda.files import write_json
from mmuda.planner.baseline import baseline_plan
from mmuda.planner.config import build_config
from mmuda.planner.data.profile import PROFILE, DataProfile
from mmuda.planner.duration import estimate_minutes
from mmuda.planner.plan import PLAN, Plan, training_parts
from mmuda.runs.checkpoints import plain
from mmuda.utils.devices import get_device
from mmuda.utils.errors import counted


def announce(plan: Plan, profile: DataProfile, out: Path) -> dict[str, Any]:
    """Write the profile and the plan, and print the plan. Returns `plan.json`."""
    minutes = None
    if not plan.inherited:  # Only a plan's own views tell how large its images are.
        minutes = math.ceil(estimate_minutes(build_config(plan), plan, profile))
    content = write_plan(plan, out, minutes)
    write_json(out / PROFILE, profile.to_dict())
    then = ""
    if plan.baseline and not plan.baseline.is_untouched:
        equal = "baseline" if "labelled_target" in plan.streams else "source-only model"
        then = f", and then the equal {equal}"
    print(f"The plan, which is in {out / PLAN}, trains {plan.name} on the {get_device()}{then}.")
    print(plan.explain(), flush=True)
    if minutes:
        print(f"That takes about {counted(minutes, 'minute')}.", flush=True)
    return content


def write_plan(plan: Plan, out: Path, minutes: int | None = None) -> dict[str, Any]:
    """It shows the network, the optimiser and the stages as the user's options leave them."""
    content = asdict(plan) | training_parts(build_config(plan).to_dict())
    del content["inherited"]
    if plan.baseline and not plan.baseline.is_untouched:
        content["baseline"]["train_cfg"] = baseline_plan(plan).train_cfg
    content = plain(content | {"device": get_device(), "minutes": minutes})
    write_json(out / PLAN, content)
    return content

"""Training whatever is left of a plan and of its baseline."""

from pathlib import Path
from typing import Any

from mmuda import engine
from mmuda.engine.config import stage_configs
from mmuda.files import write_json
from mmuda.planner.baseline import baseline_plan
from mmuda.planner.config import build_config
from mmuda.planner.plan import Plan
from mmuda.planner.untouched import UNTOUCHED
from mmuda.runs.checkpoints import adopt_checkpoint, checkpoints_in, plain
from mmuda.runs.results import BASELINE, RESULTS, holds_training_run, read_results


def train_plan(plan: Plan, out: Path, track: str | None = None) -> dict[str, Any]:
    """Returns `results.json`, whose `overrides` are the options that the config was built with."""
    resume = holds_training_run(out)
    results = engine.train(build_config(plan), work_dir=out, resume=resume, track=track)
    given = {key: plan.options.get(key) for key in ("iters", "batch_size", "seed", "pretrained")}
    given |= plan.options.get("cfg_options") or {}
    results["overrides"] |= plain({key: value for key, value in given.items() if value is not None})
    write_json(out / RESULTS, results)
    return results


def make_baseline(run: Plan, out: Path, track: str | None) -> None:
    """A trained one goes on from where the last stage began: up to there, the two runs are one."""
    if not run.baseline:
        return
    plan, folder = baseline_plan(run), out / BASELINE
    if run.baseline.is_untouched:
        if not read_results(folder):
            _keep_untouched(plan, out)
        return
    *shared, _ = stage_configs(plan.train_cfg).values()
    name = f"iter_{sum(stage['iters'] for stage in shared)}.pth"
    if (out / name).is_file() and not checkpoints_in(folder):
        adopt_checkpoint(out / name, folder / name, build_config(plan).to_dict(), plan.method)
    train_plan(plan, folder, track)


def _keep_untouched(plan: Plan, out: Path) -> None:
    """The baseline is the weights that its plan starts from. It is not yet scored."""
    weights, place = Path(plan.extras["load_from"]), out / BASELINE / "iter_0.pth"
    if is_temporary := weights.stem == UNTOUCHED:
        weights = out / weights.name  # The run may have moved.
    config = build_config(plan).to_dict()
    adopt_checkpoint(checkpoints_in(out)[-1], place, config, plan.method, untrained=weights)
    of_the_run = ("verdict", "chosen", "selection", "round")
    results = {key: value for key, value in read_results(out).items() if key not in of_the_run}
    results |= dict(method=plan.method, checkpoint=place.name, iterations=0, minutes=0)
    results |= dict(metrics=None, guard=None, labelled_target_images=0, selected_by="last")
    write_json(place.with_name(RESULTS), results | {"config": f"{plan.method}_{UNTOUCHED}"})
    if is_temporary:
        weights.unlink()

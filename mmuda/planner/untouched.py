"""A user's model as they gave it: shown by `check`, and kept as the run's baseline."""

import copy
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine import ConfigDict
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import init_default_scope

from mmuda.datasets.configs import dataset_configs
from mmuda.deploy.preparation import Preparation
from mmuda.files import write_json
from mmuda.models.inference import predict_logits
from mmuda.models.weights import load_exactly
from mmuda.planner.data.contact_sheet import Predict
from mmuda.planner.own_model.mmseg_start import StartingModel
from mmuda.planner.plan import Plan
from mmuda.registry import MODELS
from mmuda.runs.checkpoints import checkpoints_in, read_checkpoint, write_checkpoint
from mmuda.runs.results import BASELINE, RESULTS, read_results
from mmuda.utils.errors import blame_config

UNTOUCHED = "untouched"  # In a run's config: the file of the weights that the user gave.


def untouched_model(plan: Plan, start: StartingModel) -> Any:
    """On the CPU, and in evaluation mode."""
    init_default_scope("mmuda")
    cfg, windows = ConfigDict(copy.deepcopy(dict(plan.model))), plan.input_spec.windows
    if windows:
        cfg.test_cfg = windows.as_test_cfg()
    with torch.random.fork_rng([]), blame_config("model"):
        model: Any = MODELS.build(cfg)
    weights = dict(start.weights)
    load_exactly(model, model.from_stock(weights) if start.is_mmseg else weights, "--checkpoint")
    return revert_sync_batchnorm(model).eval()


def untouched_predictions(plan: Plan, start: StartingModel) -> Predict:
    model, prepare = untouched_model(plan, start), Preparation(plan.input_spec)

    @torch.no_grad()
    def predict(pixels: np.ndarray) -> np.ndarray:
        inputs = prepare(torch.from_numpy(pixels.copy())[None])
        return predict_logits(model, inputs).best_classes()[0].numpy()

    return predict


def keep_untouched(run: Path, origin: Path) -> None:
    """Make the weights in `origin` the run's baseline, which is not yet scored."""
    folder = run / BASELINE
    if read_results(folder):
        return
    is_temporary = origin.name == f"{UNTOUCHED}.pth"
    origin = run / origin.name if is_temporary else origin  # The run may have moved.
    meta = read_checkpoint(checkpoints_in(run)[-1])["meta"]
    meta |= {"method": "source_only", "iteration": 0, "total_iterations": 0}
    for dataset in dataset_configs(meta["config"]["train_dataloader"].get("source")):
        dataset["scaling"]["inverts"] = False
    weights = read_checkpoint(origin)["state_dict"]
    write_checkpoint(folder / "iter_0.pth", dict(state_dict=weights, meta=meta, training=None))
    of_the_run = ("verdict", "chosen", "selection")
    results = {key: value for key, value in read_results(run).items() if key not in of_the_run}
    results |= dict(method="source_only", checkpoint="iter_0.pth", iterations=0, minutes=0)
    results |= dict(metrics=None, guard=None, labelled_target_images=0, selected_by="last")
    write_json(folder / RESULTS, results | {"config": f"source_only_{UNTOUCHED}"})
    if is_temporary:
        origin.unlink()

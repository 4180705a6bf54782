"""A user's model as they gave it."""

import copy
from typing import Any

import numpy as np
import torch
from mmengine import ConfigDict
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import init_default_scope

from mmuda.deploy.preparation import Preparation
from mmuda.models.inference import predict_logits
from mmuda.models.weights import load_exactly
from mmuda.planner.data.contact_sheet import Predict
from mmuda.planner.own_model.mmseg_start import StartingModel
from mmuda.planner.plan import Plan
from mmuda.registry import MODELS
from mmuda.utils.errors import blame_config

UNTOUCHED = "untouched"  # the stem of the file in which a run keeps the user's weights at first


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

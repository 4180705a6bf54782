"""Fitting a recipe to a user's data and device."""

import math

import numpy as np
import torch
from mmengine import Config

from mmuda.adapting.data import Folders
from mmuda.adapting.inspecting import Findings
from mmuda.engine.config import stage_configs

_MOST_ENLARGED = 2
_HELD_OUT = {"segmentation": 16, "classification": 500}  # and at most a twentieth of the source
_SMALL_GPU = 20 * 2**30


def use_data(cfg: Config, folders: Folders, findings: Findings) -> None:
    for role in ("source", "target"):
        loader = cfg.train_dataloader[role]
        loader.dataset = folders.dataset(role, loader.dataset.pipeline)
    cfg.test_pipeline = cfg.test_dataloader.dataset.pipeline
    for key in ("val_dataloader", "test_dataloader"):
        if folders.val:
            cfg[key].dataset = folders.dataset("val", cfg.test_pipeline)
        else:
            cfg[key] = None
    (cfg.model.get("decode_head") or cfg.model).num_classes = len(findings.classes)
    images = len(findings.sizes["source"])
    cfg.train_dataloader.source.hold_out = min(images // 20, _HELD_OUT[folders.task])
    for stage in stage_configs(cfg.train_cfg).values():
        stage.batch_size = min(stage.batch_size, max(images, 2))


def use_gpu(cfg: Config, task: str) -> None:
    cfg.train_cfg.amp = True
    if task == "segmentation" and torch.cuda.get_device_properties().total_memory < _SMALL_GPU:
        cfg.train_cfg.micro_batch_size = 2


def recipe_size(cfg: Config) -> tuple[int, int]:
    """The width and height that the target is trained at."""
    return _size_in(cfg.train_dataloader.target.dataset.pipeline)


def _size_in(pipeline: list) -> tuple[int, int]:
    return next(step.scale for step in pipeline if step.type == "Resize")


def pick_size(
    findings: Findings, task: str, usual: tuple[int, int], multiple: int
) -> tuple[int, int]:
    """As many pixels as `usual` has, in the target's usual shape; a classifier's is square."""
    heights, widths = np.array(findings.sizes["target"], float).T
    area = min(math.prod(usual), _MOST_ENLARGED**2 * np.median(heights * widths))
    shape = np.median(widths / heights) if task == "segmentation" else 1
    width, height = (max(round(math.sqrt(area * s) / multiple), 4) for s in (shape, 1 / shape))
    return width * multiple, height * multiple


def set_size(cfg: Config, size: tuple[int, int], multiple: int) -> None:
    """Both domains train at `size`. Testing and a classifier's crops keep their ratio to it."""
    usual, tested = recipe_size(cfg), _size_in(cfg.test_dataloader.dataset.pipeline)
    ratio, zoom = min(size) / min(usual), math.sqrt(math.prod(tested) / math.prod(usual))
    width, height = (
        side if zoom == 1 else round(side * zoom / multiple) * multiple for side in size
    )
    loaders = [(cfg.train_dataloader[role], size) for role in ("source", "target")]
    loaders += [(cfg[key], (width, height)) for key in ("val_dataloader", "test_dataloader")]
    pipelines = [
        [_resized(dict(step), own, ratio) for step in loader.dataset.pipeline]
        for loader, own in loaders
    ]
    for (loader, _), pipeline in zip(loaders, pipelines, strict=True):
        loader.dataset.pipeline = pipeline


def _resized(step: dict, size: tuple[int, int], ratio: float) -> dict:
    if step["type"] == "Resize":
        step["scale"] = size
    elif step["type"] == "RandomCrop":
        step["crop_size"] = tuple(map(min, step["crop_size"], size[::-1]))
    for key in ("size", "ten_crop"):
        if step.get(key):
            step[key] = int(step[key] * ratio)
    return step

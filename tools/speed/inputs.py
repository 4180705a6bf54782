"""The config that is timed, and random images in place of its data."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from mmengine import Config
from mmengine.structures import PixelData
from mmseg.structures import SegDataSample

from mmuda.cli.commands import parse_cfg_options
from mmuda.engine.config import dataset_configs, stage_configs
from mmuda.engine.options import resolve_config
from mmuda.registry import DATASETS
from mmuda.utils.errors import UserError

# Each step that sets the images' size, its key, and whether the width comes first.
_SIZING = {
    "Resize": ("scale", True),
    "RandomResize": ("scale", True),
    "RandomCrop": ("crop_size", False),
    "CenterCrop": ("crop_size", True),
    "RandomResizedCrop": ("size", False),
}


def benchmark_config(scale: float, cfg_options: list[tuple[str, str]], **options: Any) -> Config:
    """Only the last stage is left. The weights are random unless `--pretrained` is given."""
    options["pretrained"] = options["pretrained"] or "none"
    cfg = resolve_config(cfg_options=parse_cfg_options(cfg_options), **options)
    *earlier, last = stage_configs(cfg.train_cfg).values()
    for stage in earlier:
        stage.iters = 0
    last.iters = max(last.iters, 1_000_000)  # the meter ends the run
    cfg.update(val_dataloader=None, test_dataloader=None, load_from=None, resume=False)
    cfg.merge_from_dict({"log_level": "WARNING", "default_hooks.checkpoint.interval": -1})
    steps = [step for d in dataset_configs(cfg.train_dataloader) for step in _sizing_steps(d)]
    if scale != 1 and not steps:
        raise UserError("--scale needs a pipeline that resizes or crops; this one does neither.")
    for step in steps:
        key, _ = _SIZING[step["type"]]
        sides = np.maximum(np.round(np.multiply(step[key], scale)), 1).astype(int).tolist()
        step[key] = tuple(sides) if isinstance(sides, list) else sides
    return cfg


def num_classes(cfg: Config) -> int:
    return cfg.model.get("num_classes") or cfg.model.decode_head.num_classes


def use_random_images(cfg: Config) -> None:
    """At the size that each domain's pipeline ends on. Augmentation is left out."""
    cfg.train_dataloader.num_workers = 0
    for stage in stage_configs(cfg.train_cfg).values():
        stage.update(source_augment=None, target_augment=None)
    for domain in ("source", "target"):
        for dataset in list(dataset_configs(cfg.train_dataloader.get(domain)))[:1]:
            shape = len(cfg.model.data_preprocessor.mean), *_final_size(dataset)
            cfg.train_dataloader[domain] = dict(
                dataset=dict(
                    type="RandomImages",
                    shape=shape,
                    classes=num_classes(cfg),
                    labelled=domain == "source",
                    masks="decode_head" in cfg.model,
                    pipeline=[dict(type="unused")],
                )
            )


def _sizing_steps(dataset: Any) -> Iterator[Any]:
    return (step for step in dataset["pipeline"] if step["type"] in _SIZING)


def _final_size(dataset: Any) -> Sequence[int]:
    for step in reversed(list(_sizing_steps(dataset))):
        key, width_first = _SIZING[step["type"]]
        return np.broadcast_to(step[key], 2).tolist()[:: -1 if width_first else 1]
    if dataset["type"] == "Digits":
        return 2 * [dataset.get("size", 28)]
    raise UserError("The pipeline does not tell the images' size. Give --data-root.")


@DATASETS.register_module()
class RandomImages:
    """A few of them, drawn once."""

    def __init__(
        self, shape: Sequence[int], classes: int, labelled: bool, masks: bool, **unused: Any
    ) -> None:
        self.metainfo = {"classes": [f"class{index}" for index in range(classes)]}
        self.labelled, self.is_ready_made = labelled, not masks
        count = 4 if masks else 64
        self.images = torch.randint(256, (count, *shape), dtype=torch.uint8)
        self.labels = torch.randint(classes, (count, 1, *shape[1:]) if masks else (count,))

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, index: int) -> dict[str, Any]:
        if self.is_ready_made:
            return self.batch(index)
        sample = SegDataSample()
        if self.labelled:
            sample.gt_sem_seg = PixelData(data=self.labels[index])
        return {"inputs": self.images[index], "data_samples": sample}

    def batch(self, indices: Any) -> dict[str, Any]:
        labels = {"labels": self.labels[indices]} if self.labelled else {}
        return {"inputs": self.images[indices], **labels}

"""The data that a run was trained and scored on, prepared as for testing."""

from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
from torch.utils.data import Subset

from mmuda.datasets.holding_out import held_out_indices, without_held_out
from mmuda.datasets.transforms import without_labels
from mmuda.deploying.preparing import SIMULATED_SHIFTS
from mmuda.deploying.trained import Trained
from mmuda.engine.classes import share_classes
from mmuda.engine.config import dataset_configs
from mmuda.errors import UserError, blame_config
from mmuda.files import StrPath
from mmuda.registry import DATASETS


class RunData:
    """Each data set is built when it is first asked for. `data_root` replaces the run's."""

    def __init__(self, trained: Trained, data_root: StrPath | None = None) -> None:
        self._trained = trained
        self._root = str(data_root or trained.stored("data_root") or "data")
        self._hold_out = trained.stored("train_dataloader").source.get("hold_out")

    @cached_property
    def target(self) -> Any:
        """With no labels."""
        loader = self._trained.stored("train_dataloader").get("target")
        if not loader:
            raise UserError(f"The config of {self._trained.path} has no train_dataloader.target.")
        return self._build(loader, without_labels(self._trained.test_pipeline))

    @cached_property
    def val(self) -> Any:
        """The labelled target, or None."""
        loader = self._trained.stored("val_dataloader")
        return loader and self._build(loader, self._trained.test_pipeline)

    @cached_property
    def source(self) -> Any:
        """What was trained on."""
        whole = self._whole_source
        return without_held_out(whole, self._hold_out) if self._hold_out else whole

    @cached_property
    def held_out(self) -> Any:
        """Source images that were not trained on: by `hold_out`, or of a test split. Or None."""
        whole = self._whole_source
        if self._hold_out:
            return Subset(whole, held_out_indices(whole, self._hold_out))
        train, test = getattr(whole, "SIZES", {}).get(getattr(whole, "domain", None), (0, 0))
        split = "test" if train != test else "val" in getattr(whole, "SPLITS", ()) and "val"
        if split and getattr(whole, "split", None) == "train":
            with suppress(UserError):  # training does not need that split, so it may be absent
                return self._source(split=split)
        return None

    @cached_property
    def _whole_source(self) -> Any:
        return self._source()

    def _source(self, **changes: Any) -> Any:
        steps = [s for s in self._trained.test_pipeline if s["type"] not in SIMULATED_SHIFTS]
        return self._build(self._trained.stored("train_dataloader").source, steps, **changes)

    def _build(self, loader: Any, pipeline: list, **changes: Any) -> Any:
        for dataset in dataset_configs(loader):
            dataset.setdefault("data_root", self._root)
            dataset.pipeline = pipeline
            dataset.update(changes)
        share_classes(self._trained.model, loader, self._trained.classes)
        with blame_config("dataset"):
            return DATASETS.build(loader.dataset)


def spread(length: int, count: int) -> list[int]:
    """Up to `count` indices, evenly spaced."""
    return np.unique(np.linspace(0, length - 1, count).astype(int)).tolist()

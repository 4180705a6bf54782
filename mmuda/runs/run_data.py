"""The data that a run was trained and scored on, prepared as for testing."""

import os
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
from torch.utils.data import Subset

from mmuda.datasets.configs import dataset_configs, share_classes
from mmuda.datasets.holding_out import held_out_indices, without_held_out
from mmuda.datasets.transforms import without_labels
from mmuda.datasets.varying import ZOOMS
from mmuda.files import StrPath
from mmuda.registry import DATASETS
from mmuda.runs.input_spec import SIMULATED_SHIFTS
from mmuda.runs.trained import Trained
from mmuda.utils.errors import UserError, blame_config

_MOVED = (
    "If the data has moved, give its new place: --data-root for a benchmark, or --source, "
    "--source-masks, --classes, --target, --val and --val-masks as `adapt` takes them."
)


class RunData:
    """Each data set is built when it is first asked for. `data_root` replaces the run's.

    Where a run divided large images into regions, those are the samples of all but `val`.
    """

    def __init__(self, trained: Trained, data_root: StrPath | None = None) -> None:
        self._trained = trained
        self._root = str(data_root or trained.stored("data_root") or "data")
        self._hold_out = (trained.stored("train_dataloader").get("source") or {}).get("hold_out")

    @property
    def has_source(self) -> bool:
        """Whether the model learnt from source images that can still be read."""
        return self._learnt_from_source and not self.source_is_gone

    @property
    def _learnt_from_source(self) -> bool:
        streams = self._trained.stored("train_dataloader")
        return bool(streams.get("source")) and not streams.get("taught")

    @cached_property
    def source_is_gone(self) -> bool:
        """A run is then judged as one that had no source."""
        if not self._learnt_from_source:
            return False
        try:
            parts = getattr(self._whole_source, "datasets", [self._whole_source])
        except UserError:
            return True
        # A list file can outlive the images that it names.
        return not all(os.path.exists(f) for part in parts for f in getattr(part, "files", ()))

    @cached_property
    def target(self) -> Any:
        """With no labels."""
        return self._build(self._stream("target"), without_labels(self._trained.test_pipeline))

    @cached_property
    def labelled_target(self) -> Any:
        """The labelled target images that trained the run, or None."""
        loader = self._trained.stored("train_dataloader").get("labelled_target")
        return loader and self._build(loader, self._trained.test_pipeline)

    @cached_property
    def val(self) -> Any:
        """The labelled target, or None."""
        loader = self._trained.stored("val_dataloader")
        return loader and self._build(loader, self._trained.test_pipeline)

    @cached_property
    def val_regions(self) -> Any:
        """`val` divided as the target is, for looking at a part of it."""
        regions = next(dataset_configs(self._stream("target"))).get("regions")
        if not (regions and self.val):
            return self.val
        loader = self._trained.stored("val_dataloader")
        return self._build(loader, self._trained.test_pipeline, regions=regions)

    @cached_property
    def source(self) -> Any:
        """What was trained on."""
        whole = self._whole_source
        return without_held_out(whole, self._hold_out) if self._hold_out else whole

    @cached_property
    def held_out(self) -> Any:
        """Source images that were not trained on: by `hold_out`, or of a test split. Or None."""
        if not self.has_source:
            return None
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
        loader = self._stream("source")
        # Where training zooms, the source has a size of its own.
        own = next(dataset_configs(loader)).get("pipeline", ())
        for size in (step["size"] for step in own if step["type"] in ZOOMS):
            steps = [
                s | {"scale": tuple(size[::-1])} if s["type"] == "Resize" else s for s in steps
            ]
        return self._build(loader, steps, **changes)

    def _stream(self, name: str) -> Any:
        if loader := self._trained.stored("train_dataloader").get(name):
            return loader
        raise UserError(f"The config of {self._trained.path} has no train_dataloader.{name}.")

    def _build(self, loader: Any, pipeline: list, **changes: Any) -> Any:
        for dataset in dataset_configs(loader):
            dataset.setdefault("data_root", self._root)
            dataset.pipeline = pipeline
            dataset.update(changes)
        share_classes(self._trained.model, loader, self._trained.classes)
        try:
            with blame_config("dataset"):
                return DATASETS.build(loader.dataset)
        except UserError as error:
            raise UserError(f"{error}\n{_MOVED}") from error


def spread(length: int, count: int) -> list[int]:
    """Up to `count` indices, evenly spaced."""
    return np.unique(np.linspace(0, length - 1, count).astype(int)).tolist()

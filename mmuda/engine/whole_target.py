"""All of the target's images, for methods that label them in one pass."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import torch
from torch.utils.data import DataLoader

from mmuda.datasets.configs import dataset_configs
from mmuda.datasets.transforms import without_labels
from mmuda.methods import Batch
from mmuda.registry import DATASETS
from mmuda.utils.errors import UserError

_BATCH = 32
_CENTRE = 4  # of ten crops


class TestedTarget:
    """A classifier's `WholeTarget`. Nothing is read until a method asks for it."""

    def __init__(
        self, loader_cfg: Mapping[str, Any] | None, pipeline: Sequence[Any] | None, model: Any
    ) -> None:
        self._loader_cfg, self._pipeline, self._model = loader_cfg, pipeline, model

    def __len__(self) -> int:
        return len(self._dataset)

    def __deepcopy__(self, memo: Any) -> "TestedTarget":
        return self

    def batches(self) -> Iterator[Batch]:
        weight = next(self._model.parameters())
        for data in DataLoader(self._dataset, _BATCH, generator=torch.Generator()):
            images = self._model.data_preprocessor(data, False)["inputs"]
            yield Batch(images=(images[:, _CENTRE] if images.ndim == 5 else images).to(weight))

    @cached_property
    def _dataset(self) -> Any:
        if self._loader_cfg is None or self._pipeline is None:
            raise UserError("This method needs a test_dataloader, or a top-level `test_pipeline`.")
        cfg = copy.deepcopy(self._loader_cfg["dataset"])
        for dataset in dataset_configs(cfg):
            dataset["pipeline"] = without_labels(list(self._pipeline))
        return DATASETS.build(cfg)

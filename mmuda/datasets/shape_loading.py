"""Pipeline steps for a model with a `LabelTable`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from mmuda.datasets.transforms import LoadMask, mask_page, read_labels
from mmuda.files import StrPath
from mmuda.io.drawn import MaskReader
from mmuda.io.shape_labels import label_map
from mmuda.io.shapes import Shapes, has_shapes, read_shapes
from mmuda.registry import TRANSFORMS
from mmuda.utils.label_table import LabelTable


@TRANSFORMS.register_module()
class LoadShapes(LoadMask):
    """For training: the mask holds the labels of `label_table`, in place of class ids."""

    def __init__(self, label_table: Mapping[str, Any]) -> None:
        self.table = LabelTable(**label_table)

    def transform(self, results: dict) -> dict:
        reader = _Labels(results["mask_format"], self.table)
        return super().transform(results | {"mask_format": reader})


@TRANSFORMS.register_module()
class LoadLayers(LoadMask):
    """For scoring: beside the flat mask, `gt_layers` is K×H×W and has all pixels of each class."""

    def __init__(self, classes: int) -> None:
        self.classes = classes

    def transform(self, results: dict) -> dict:
        results = super().transform(results)
        reader = _Layers(results["mask_format"], self.classes)
        return results | {
            "gt_layers": np.moveaxis(read_labels(results | {"mask_format": reader}), 2, 0)
        }


def shapes_of(info: Mapping[str, Any]) -> Shapes | None:
    """Those of a sample that covers all of its mask, if that can hold more than class ids."""
    is_whole = info.get("window") == (info["piece"].window if "piece" in info else None)
    if not (is_whole and has_shapes(info.get("mask_format"))):
        return None
    return read_shapes(info["mask_format"], *mask_page(info))


@dataclass(frozen=True)
class _Labels:
    format: MaskReader
    table: LabelTable

    def read(self, path: StrPath, page: int = 0) -> np.ndarray:
        return label_map(read_shapes(self.format, path, page), self.table)


@dataclass(frozen=True)
class _Layers:
    format: MaskReader
    classes: int

    def read(self, path: StrPath, page: int = 0) -> np.ndarray:
        return np.moveaxis(read_shapes(self.format, path, page).layers(self.classes), 0, 2)

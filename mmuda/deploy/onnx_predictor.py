"""Predicting with a file that `mmuda export` wrote."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor

from mmuda.deploy.base import TILE, BasePredictor
from mmuda.deploy.onnx_check import open_onnx
from mmuda.deploy.onnx_graph import takes_stored_values
from mmuda.deploy.pages import Page
from mmuda.deploy.preparation import Preparation
from mmuda.io.palettes import palette_for
from mmuda.io.raster import explaining_unreadable
from mmuda.io.scaling import Scaling
from mmuda.models.rows import Rows
from mmuda.runs.input_spec import InputSpec
from mmuda.utils.errors import UserError
from mmuda.utils.label_table import LabelTable


class Exported:
    """An ONNX file, opened on the CPU so that it gives its logits, which windows are blended by.

    Attributes:
        size: the height and width of its input, if it was exported with no preprocessing.
    """

    def __init__(self, path: Path) -> None:
        with explaining_unreadable(path, "ONNX file"):
            model = onnx.load_from_string(path.read_bytes())
        meta = {entry.key: entry.value for entry in model.metadata_props}
        if not {"mmuda", "input_spec"} <= meta.keys():
            raise UserError(
                f"{path} does not say how to prepare its images. Give the run itself, or write "
                "the file with `mmuda export RUN --out model.onnx`."
            )
        self.task: str = meta["task"]
        self.classes: list[str] = json.loads(meta["classes"])
        self.palette = json.loads(meta.get("palette", "null")) or palette_for(self.classes)
        self.meta = {"mask_values": json.loads(meta.get("mask_values", "null"))}
        self.label_table = LabelTable.of(
            {"label_table": json.loads(meta.get("label_table", "null"))}
        )
        self.input_spec = InputSpec.from_dict(json.loads(meta["input_spec"]))
        height, width = model.graph.input[0].type.tensor_type.shape.dim[2:]
        self.size = (height.dim_value, width.dim_value) if "input" in meta else None
        *_, softmax = (node for node in model.graph.node if node.op_type == "Softmax")
        del model.graph.output[:]
        model.graph.output.add(name=softmax.input[0])
        self._session = open_onnx(model.SerializeToString())

    def logits(self, given: np.ndarray) -> Tensor:
        return torch.from_numpy(self._session.run(None, {"image": given})[0])


class OnnxPredictor(BasePredictor):
    """`tile` is a height and width. A large image is given to the file a window at a time."""

    def __init__(self, file: Exported, tile: tuple[int, int] | None = None) -> None:
        super().__init__(file, tile, spec := file.input_spec, TILE)
        if file.size and file.size != (spec.crop, spec.crop):
            spec = replace(spec, size=file.size, limits=None, crop=None)
        self._file, self._preparation = file, Preparation(replace(spec, scaling=None))
        # A file of one input size keeps the scale only of images of this size.
        self._taken = spec.frame if file.size and self.spec.resizes else file.size
        if self._taken:
            height, width = self._taken
            if tile and tile != (height, width):
                raise UserError(
                    f"This ONNX file takes only tiles of {width}x{height}. Leave --tile out, or "
                    "give the run."
                )
            self.tile = (height, width)

    def probabilities(self, image: np.ndarray | Page) -> Tensor:
        return self._logits(self._page(image).rows()).flatten().softmax(0)

    def _of_page(self, page: Page) -> Rows:
        if self.spec.windows and not (self.spec.resizes or self._taken):
            return self._slid(self.spec.windows, page)
        return self._of_pixels(page.rows())

    def _of_pixels(self, pixels: np.ndarray) -> Rows:
        size = pixels.shape[:2]
        if self._taken:
            lacking = np.subtract(self._taken, size).tolist()
            pixels = np.pad(pixels, [(0, count) for count in (*lacking, 0)], "symmetric")
        return Rows.of(self._logits(pixels)).resized(pixels.shape[:2]).cropped(*size)

    def _logits(self, pixels: np.ndarray) -> Tensor:
        if self._file.size:
            return self._file.logits(self._preparation.of_image(pixels).contiguous().numpy())
        # The file scales its input itself. Undoing ours keeps what only mmuda can read, such as a
        # GeoTIFF's gaps and order of colours, and a --range.
        spec = self._file.input_spec
        pixels = 255 - pixels if spec.scaling and spec.scaling.inverts else pixels
        if spec.scaling and takes_stored_values(spec):
            return self._file.logits(_unscaled(pixels, spec.scaling)[None])
        return self._file.logits(pixels.clip(0, 255).round().astype(np.uint8)[None])


def _unscaled(pixels: np.ndarray, scaling: Scaling) -> np.ndarray:
    """Stored values that `scaling` would turn into `pixels`, if it did not invert."""
    if len(scaling.bands) == 1 and np.ptp(pixels, axis=2).any():
        raise UserError(
            "This ONNX file takes one band, and the image is in colour. Save it in grey, or give "
            "the run."
        )
    values = pixels[..., : len(scaling.bands)].astype(np.float32) / 255
    edge = values.clip(0, 1)
    values = edge + np.sign(values) * np.expm1(abs(values - edge))
    stored = np.zeros((*pixels.shape[:2], scaling.stored_bands), np.float32)
    low, high = np.array([scaling.low, scaling.high], np.float32)
    stored[..., [band - 1 for band in scaling.bands]] = low + values * (high - low)
    return stored

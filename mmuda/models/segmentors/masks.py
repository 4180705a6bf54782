"""From mmseg's samples to their predicted masks."""

import math
from typing import Any

import torch
from mmengine.structures import PixelData
from mmseg.structures import SegDataSample
from torch import Tensor

from mmuda.models.inference import label_logits
from mmuda.models.label_layer import LabelLayer
from mmuda.models.rows import Rows, gathered

_MOST_LOGITS = 2**26


class PredictsMasks:
    """For a segmentor that is `Adaptable` and has `align_corners`."""

    def predict(self, inputs: Tensor, data_samples: Any = None) -> list[SegDataSample]:
        """Adds `pred_sem_seg` to each sample, and `seg_logits` unless they would exceed 256 MB."""
        samples = data_samples or [SegDataSample() for _ in inputs]
        for image, sample in zip(inputs, samples, strict=True):
            logits = self.sample_logits(image, sample)
            if (layer := getattr(self, "label_layer", None)) is not None:
                add_labels(sample, layer, logits)
                continue
            if math.prod(logits.shape) <= _MOST_LOGITS:
                whole = torch.cat([*logits.strips()], 2)
                sample.seg_logits, logits = PixelData(data=whole[0]), Rows.of(whole)
            sample.pred_sem_seg = PixelData(data=logits.best_classes())
        return samples

    def sample_logits(self: Any, image: Tensor, sample: SegDataSample) -> Rows:
        """With the pipeline's padding, flip and resizing undone."""
        meta, (height, width) = sample.metainfo, image.shape[1:]
        _, right, _, bottom = meta.get("img_padding_size") or meta.get("padding_size", [0] * 4)
        logits = label_logits(self, image[None]).cropped(height - bottom, width - right)
        if meta.get("flip"):
            is_mirrored = meta["flip_direction"] == "horizontal"
            logits = logits.mirrored() if is_mirrored else Rows.of(logits.whole().flip(2))
        return logits.resized(meta.get("ori_shape", logits.shape[2:]), self.align_corners)


def add_labels(sample: SegDataSample, layer: LabelLayer, logits: Rows) -> None:
    """Adds the flat `pred_sem_seg`, the labels' ids, and any rims and overlapping layers."""
    readers: dict[str, Any] = {
        "pred_sem_seg": lambda strip: layer.class_logits(strip).max(1, keepdim=True).indices,
        "pred_labels": lambda strip: strip.max(1, keepdim=True).indices.byte(),
    }
    if layer.table.rimmed:
        readers["pred_rims"] = layer.rims
    if layer.table.overlaps:
        readers["pred_layers"] = layer.layers
    rows = ([read(strip)[0] for read in readers.values()] for strip in logits.strips())
    for name, whole in zip(readers, gathered(rows, logits.shape[2]), strict=True):
        setattr(sample, name, PixelData(data=whole))

"""Test-time augmentation whose memory does not grow with classes × pixels."""

from collections.abc import Sequence
from typing import Any

import torch
from mmengine.structures import PixelData
from mmseg import models as stock

from mmuda.models.rows import Rows
from mmuda.models.segmentors.masks import add_labels
from mmuda.registry import MODELS


@MODELS.register_module()
class SegTTAModel(stock.SegTTAModel):
    """Like mmseg's, it averages the probabilities of the views, but a strip at a time."""

    def test_step(self, data: dict[str, list]) -> list[Any]:
        if not hasattr(self.module, "sample_logits"):
            return super().test_step(data)
        views = [
            self.module.data_preprocessor(dict(zip(data, view, strict=True)), False)
            for view in zip(*data.values(), strict=True)
        ]
        samples = views[0]["data_samples"]
        for index, sample in enumerate(samples):
            logits = [
                self.module.sample_logits(v["inputs"][index], v["data_samples"][index])
                for v in views
            ]
            summed = _summed_probabilities(logits)
            if (layer := getattr(self.module, "label_layer", None)) is not None:
                add_labels(sample, layer, summed.mapped(torch.log))
            else:
                sample.pred_sem_seg = PixelData(data=summed.best_classes())
        return samples


def _summed_probabilities(views: Sequence[Rows]) -> Rows:
    def read(start: int, stop: int) -> torch.Tensor:
        return torch.stack([logits.read(start, stop) for logits in views]).softmax(2).sum(0)

    return Rows(views[0].shape, read, sum(logits.held for logits in views))

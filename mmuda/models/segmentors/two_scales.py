"""HRDA's segmentor (Hoyer et al. 2022, https://arxiv.org/abs/2204.13132)."""

import random
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmuda.models.rows import Rows
from mmuda.models.segmentors.bi_decoder import BiDecoderSegmentor
from mmuda.models.windows import Windows
from mmuda.registry import MODELS

Window = tuple[slice, slice]
_CORNER_STEP = 8  # pixels in a cell of the context's logits


@MODELS.register_module()
class TwoScaleSegmentor(BiDecoderSegmentor):
    """One head sees the image at half size, for context, and windows at full size, for detail.

    Training sees one random window, and testing averages overlapping ones.

    Args:
        attention_head: a head whose sigmoid says, for each class and place, how much detail counts.
        detail: the height and width of a window.
    """

    def __init__(
        self, attention_head: dict, detail: tuple[int, int] = (512, 512), **segmentor: Any
    ) -> None:
        segmentor["num_heads"] = 1
        super().__init__(**segmentor)
        self.attention_head = MODELS.build(attention_head)
        self.windows = Windows(detail, (detail[0] // 2, detail[1] // 2))

    def parts(self) -> dict[str, nn.Module]:
        return super().parts() | {"heads": nn.ModuleList([self.decode_head, self.attention_head])}

    def extract_feat(self, inputs: Tensor) -> Sequence[Tensor]:
        """The images, from which the details are cut later, and then the context's features."""
        half = [side // 2 for side in inputs.shape[2:]]
        return inputs, *super().extract_feat(F.interpolate(inputs, half, mode="bilinear"))

    def coarse_logits(self, features: Sequence[Tensor]) -> list[Tensor]:
        if self.training:
            return [self.with_random_detail(features)[0]]

        def predict(window: Tensor) -> Rows:
            return Rows.of(self._detail(window)).resized(window.shape[2:], False)

        detail = self.windows.slide(predict, Rows.of(features[0]), self.num_classes).whole()
        return [self._fused(features, detail, torch.ones_like(features[0][:1, :1]))]

    def with_random_detail(self, features: Sequence[Tensor]) -> tuple[Tensor, Tensor, Window]:
        """The fused logits, those of one window that the whole batch shares, and that window."""
        images = features[0]
        rows, columns = map(_random_span, images.shape[2:], self.windows.size)
        window = images[..., rows, columns]
        detail = self.resize_logits(self._detail(window), window.shape[2:])
        placed = detail.new_zeros(*detail.shape[:2], *images.shape[2:])
        inside = torch.zeros_like(images[:1, :1])
        placed[..., rows, columns], inside[..., rows, columns] = detail, 1
        return self._fused(features, placed, inside), detail, (rows, columns)

    def _detail(self, window: Tensor) -> Tensor:
        return self.head_logits(self.decode_head, super().extract_feat(window))

    def _fused(self, features: Sequence[Tensor], detail: Tensor, inside: Tensor) -> Tensor:
        """At the images' size, which `detail` and its mask `inside` have."""
        images, *maps = features
        context = self.head_logits(self.decode_head, maps)
        attention = self.head_logits(self.attention_head, maps).sigmoid()
        attention = attention * F.interpolate(inside, context.shape[2:], mode="nearest-exact")
        kept, taken = (
            self.resize_logits(z, images.shape[2:]) for z in ((1 - attention) * context, attention)
        )
        return kept + taken * detail


def _random_span(length: int, side: int) -> slice:
    start = _CORNER_STEP * random.randint(0, max(length - side, 0) // _CORNER_STEP)
    return slice(start, start + side)

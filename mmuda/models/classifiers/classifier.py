"""An image classifier with one backbone and one or more heads."""

from collections.abc import Sequence
from typing import Any

import torch
from mmengine.model import BaseModel, ModuleList
from torch import Tensor, nn

from mmuda.models.inference import joint_logits
from mmuda.models.pretrained import split_off_pretrained, start_backbone
from mmuda.registry import MODELS


@MODELS.register_module()
class Classifier(BaseModel):
    """Backbone, average pool, bottleneck and heads. It predicts from the mean of the heads' logits.

    Args:
        backbone: has `out_channels`, or is one of mmseg's ResNets.
        head, bottleneck: are given `in_channels`; the head also `out_channels`.
        pretrained: a hub name or file with the backbone's weights, read by `init_weights`.
        channels_last: keep the backbone in that memory format, which convolutions run faster in.
    """

    task = "classification"
    num_classes_key = "model.num_classes"

    def __init__(
        self,
        backbone: dict,
        head: dict,
        num_classes: int,
        num_heads: int = 1,
        bottleneck: dict | None = None,
        pretrained: str | None = None,
        channels_last: bool = False,
        data_preprocessor: dict | None = None,
    ) -> None:
        super().__init__(data_preprocessor)
        if num_classes < 2 or num_heads < 1:
            raise ValueError("a classifier needs num_classes from 2 and num_heads from 1")
        backbone, backbone_weights = split_off_pretrained(backbone)
        self.backbone = MODELS.build(backbone)
        channels = getattr(self.backbone, "out_channels", None) or self.backbone.feat_dim
        self.bottleneck = nn.Identity()
        if bottleneck:
            self.bottleneck = MODELS.build(dict(bottleneck, in_channels=channels))
            channels = bottleneck["out_channels"]
        self.heads = ModuleList(
            MODELS.build(dict(head, in_channels=channels, out_channels=num_classes))
            for _ in range(num_heads)
        )
        self.num_classes, self.feature_channels = num_classes, channels
        self.pretrained = pretrained or backbone_weights
        self.channels_last = channels_last
        if channels_last:
            self.backbone.to(memory_format=torch.channels_last)

    def parts(self) -> dict[str, nn.Module]:
        """What an update can move. The bottleneck belongs to the backbone."""
        generator = nn.ModuleDict({"backbone": self.backbone, "bottleneck": self.bottleneck})
        return {"backbone": generator, "heads": self.heads}

    def init_weights(self) -> None:
        super().init_weights()
        start_backbone(self.backbone, self.pretrained)

    def extract_feat(self, images: Tensor) -> Sequence[Tensor]:
        if self.channels_last:
            images = images.to(memory_format=torch.channels_last)
        features = self.backbone(images)
        stages = [features] if isinstance(features, Tensor) else features
        *earlier, last = (maps.mean((2, 3)) if maps.ndim == 4 else maps for maps in stages)
        return *earlier, self.bottleneck(last)

    def coarse_logits(self, features: Sequence[Tensor]) -> list[Tensor]:
        return [self.head_logits(head, features) for head in self.heads]

    def head_logits(self, head: nn.Module, features: Sequence[Tensor]) -> Tensor:
        return head(features[-1])

    def resize_logits(self, logits: Tensor, size: Sequence[int]) -> Tensor:
        """An image's logits have no size to change; they come back in at least float32."""
        return logits.to(torch.promote_types(logits.dtype, torch.float32))

    def forward(self, inputs: Tensor, mode: str = "tensor", **fields: Any) -> Any:
        """Class probabilities; with N×crops×C×H×W inputs, their mean over the crops.

        In the mode "predict", one dict per image: its `scores` and its share of `fields`.
        """
        return class_probabilities(self, inputs, mode, fields)


def class_probabilities(model: Any, inputs: Tensor, mode: str, fields: dict[str, Any]) -> Any:
    """What a classifier's `forward` gives."""
    images = inputs.flatten(0, 1) if inputs.ndim == 5 else inputs
    scores = joint_logits(model, images).softmax(1).view(len(inputs), -1, model.num_classes).mean(1)
    if mode != "predict":
        return scores
    fields["scores"] = scores.cpu()
    return [dict(zip(fields, row, strict=True)) for row in zip(*fields.values(), strict=True)]

"""A segmentor with one backbone and two decode heads."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmengine import ConfigDict
from mmseg.models import EncoderDecoder
from mmseg.models.decode_heads.cascade_decode_head import BaseCascadeDecodeHead
from mmseg.utils import add_prefix
from torch import Tensor, nn

from mmuda.compat import main_output
from mmuda.errors import UserError
from mmuda.models.pretrained import load_pretrained
from mmuda.registry import MODELS


@MODELS.register_module()
class BiDecoderSegmentor(EncoderDecoder):
    """mmseg's `EncoderDecoder` with `decode_head` built twice. It predicts from z1 + z2.

    Args:
        pretrained: a hub name or file with the backbone's weights, read by `init_weights`.
        channels_last: keep the backbone in that memory format, which convolutions run faster in.
    """

    def __init__(
        self,
        backbone: dict,
        decode_head: dict,
        pretrained: str | None = None,
        channels_last: bool = False,
        auxiliary_head: None = None,
        test_cfg: dict | None = None,
        **kwargs: Any,
    ) -> None:
        if auxiliary_head:
            raise UserError("No method trains an auxiliary head: set model.auxiliary_head=None.")
        backbone, backbone_weights = split_off_pretrained(backbone)
        super().__init__(
            backbone,
            copy.deepcopy(decode_head),
            test_cfg=ConfigDict(test_cfg or dict(mode="whole")),
            **kwargs,
        )
        if isinstance(self.decode_head, BaseCascadeDecodeHead):
            raise UserError(
                f"{decode_head['type']} refines another head's output; "
                "model.decode_head must work from the backbone's features alone."
            )
        if self.out_channels < 2:
            raise UserError("model.decode_head needs one output per class, and at least two.")
        self.second_head = MODELS.build(copy.deepcopy(decode_head))
        self.pretrained = pretrained or backbone_weights
        self.channels_last = channels_last
        if channels_last:
            self.backbone.to(memory_format=torch.channels_last)

    @property
    def heads(self) -> tuple[nn.Module, nn.Module]:
        return self.decode_head, self.second_head

    def parts(self) -> dict[str, nn.Module]:
        """What an update can move. A neck belongs to the backbone."""
        neck = [self.neck] if self.with_neck else []
        return {
            "backbone": nn.ModuleList([self.backbone, *neck]),
            "heads": nn.ModuleList(self.heads),
        }

    def init_weights(self) -> None:
        super().init_weights()
        if self.pretrained:
            load_pretrained(self.backbone, self.pretrained)
        else:
            _wake_residual_branches(self.backbone)

    def extract_feat(self, inputs: Tensor) -> Sequence[Tensor]:
        if self.channels_last:
            inputs = inputs.contiguous(memory_format=torch.channels_last)
        return super().extract_feat(inputs)

    def head_logits(self, features: Sequence[Tensor], size: Sequence[int]) -> list[Tensor]:
        """Each head's logits, upsampled to `size`, in at least float32."""
        return [self._upsample(logits, size) for logits in self._coarse_logits(features)]

    def encode_decode(self, inputs: Tensor, batch_img_metas: list[dict]) -> Tensor:
        return self._upsample(self._forward(inputs), inputs.shape[2:])

    def _forward(self, inputs: Tensor, data_samples: Any = None) -> Tensor:
        first, second = self._coarse_logits(self.extract_feat(inputs))
        return first + second

    def _decode_head_forward_train(self, inputs: Sequence[Tensor], data_samples: Any) -> dict:
        """Lets mmseg's own loop train both heads; ours asks the method for the losses."""
        second = self.second_head.loss(inputs, data_samples, self.train_cfg)
        return super()._decode_head_forward_train(inputs, data_samples) | add_prefix(
            second, "second"
        )

    def _coarse_logits(self, features: Sequence[Tensor]) -> list[Tensor]:
        return [main_output(head, head(features)) for head in self.heads]

    def _upsample(self, logits: Tensor, size: Sequence[int]) -> Tensor:
        logits = logits.to(torch.promote_types(logits.dtype, torch.float32)).contiguous()
        return F.interpolate(logits, tuple(size), mode="bilinear", align_corners=self.align_corners)


def split_off_pretrained(backbone: dict) -> tuple[dict, str | None]:
    """A backbone config without the weights that it names in mmseg's ways, and those weights.

    mmseg would only warn if they did not fit, so they go through our loader.
    """
    backbone = copy.deepcopy(backbone)
    weights = backbone.pop("pretrained", None)
    init_cfg = backbone.get("init_cfg")
    if isinstance(init_cfg, dict) and "checkpoint" in init_cfg:
        weights = backbone.pop("init_cfg")["checkpoint"]
    return backbone, weights


def _wake_residual_branches(backbone: nn.Module) -> None:
    """mmseg starts residual BN scales at 0, which frozen BN would keep for ever.

    1/√n for n branches keeps the activations' size independent of the depth.
    """
    scales = [
        module.weight
        for module in backbone.modules()
        if isinstance(module, nn.modules.batchnorm._BatchNorm | nn.GroupNorm)
        and module.weight is not None
        and not module.weight.any()
    ]
    for scale in scales:
        nn.init.constant_(scale, len(scales) ** -0.5)

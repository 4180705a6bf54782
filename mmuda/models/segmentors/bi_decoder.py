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

from mmuda.models.decode_heads.deeplabv2_head import DeepLabV2Head, fused_logits, fused_values
from mmuda.models.inference import joint_logits, predict_logits, windows_of
from mmuda.models.label_layer import LabelLayer
from mmuda.models.pretrained import split_off_pretrained, start_backbone
from mmuda.models.segmentors.masks import PredictsMasks
from mmuda.registry import MODELS
from mmuda.utils.compat import main_output
from mmuda.utils.errors import UserError
from mmuda.utils.label_table import LabelTable

_LEAST_SIDE = 32  # that a backbone takes if it names no other. Thinner images are stretched.
_MOST_FUSED = 2**26  # values, when predicting. Above that, each head runs by itself.


@MODELS.register_module()
class BiDecoderSegmentor(PredictsMasks, EncoderDecoder):
    """mmseg's `EncoderDecoder` with `decode_head` built twice. It predicts from z1 + z2.

    Args:
        pretrained: a hub name or file with the backbone's weights, read by `init_weights`.
        channels_last: keep the backbone in that memory format, which convolutions run faster in.
        fuse_heads: run two `DeepLabV2Head`s as one matrix product. None does so on a CPU only.
        num_heads: 1 leaves the second head out, for recipes whose authors have one.
        label_table: the arguments of a `LabelTable`. The heads then have an output for each of its
            planes, and `num_classes` counts its labels.
    """

    task = "segmentation"
    num_classes_key = "model.decode_head.num_classes"

    def __init__(
        self,
        backbone: dict,
        decode_head: dict,
        pretrained: str | None = None,
        channels_last: bool = False,
        fuse_heads: bool | None = None,
        auxiliary_head: None = None,
        test_cfg: dict | None = None,
        num_heads: int = 2,
        label_table: dict | None = None,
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
        windows_of(self)  # It refuses windows that would leave gaps.
        if num_heads not in (1, 2):
            raise ValueError(f"a segmentor's num_heads is 1 or 2, not {num_heads}")
        self.second_head = MODELS.build(copy.deepcopy(decode_head)) if num_heads == 2 else None
        self.label_layer = LabelLayer(LabelTable(**label_table)) if label_table else None
        if self.label_layer is not None:
            if self.out_channels != (outputs := self.label_layer.table.outputs):
                raise UserError(f"model.label_table needs {self.num_classes_key}={outputs}.")
            self.num_classes = len(self.label_layer.table.labels)
        self.pretrained = pretrained or backbone_weights
        self.channels_last, self.fuse_heads = channels_last, fuse_heads
        if channels_last:
            self.backbone.to(memory_format=torch.channels_last)

    @property
    def heads(self) -> tuple[nn.Module, ...]:
        return tuple(head for head in (self.decode_head, self.second_head) if head is not None)

    @property
    def feature_channels(self) -> int:
        """Of the last feature map."""
        return self.sample_features()[-1].shape[1]

    @torch.no_grad()
    def sample_features(self) -> Sequence[Tensor]:
        """Of a blank image. mmseg's backbones have no common attribute for their channels."""
        was_training, bands = self.training, len(getattr(self.data_preprocessor, "mean", "rgb"))
        features = self.eval().extract_feat(next(self.parameters()).new_zeros(1, bands, 128, 128))
        self.train(was_training)
        return features

    def parts(self) -> dict[str, nn.Module]:
        """What an update can move. A neck belongs to the backbone."""
        neck = [self.neck] if self.with_neck else []
        return {
            "backbone": nn.ModuleList([self.backbone, *neck]),
            "heads": nn.ModuleList(self.heads),
        }

    def init_weights(self) -> None:
        super().init_weights()
        start_backbone(self.backbone, self.pretrained)

    def from_stock(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        """An `EncoderDecoder`'s weights as ours: its head twice, and no auxiliary head."""
        second = {
            "second_head." + key.removeprefix("decode_head."): value
            for key, value in weights.items()
            if key.startswith("decode_head.") and self.second_head is not None
        }
        return second | {k: v for k, v in weights.items() if not k.startswith("auxiliary_head.")}

    def extract_feat(self, inputs: Tensor) -> Sequence[Tensor]:
        least = getattr(self.backbone, "least_side", _LEAST_SIDE)
        if not torch.onnx.is_in_onnx_export() and min(inputs.shape[2:]) < least:
            # Logits are resized to the image anyway, which undoes this.
            inputs = F.interpolate(inputs, [max(side, least) for side in inputs.shape[2:]])
        if self.channels_last:
            inputs = inputs.contiguous(memory_format=torch.channels_last)
        return super().extract_feat(inputs)

    def encode_decode(self, inputs: Tensor, batch_img_metas: list[dict]) -> Tensor:
        return self.resize_logits(self._forward(inputs), inputs.shape[2:])

    def _forward(self, inputs: Tensor, data_samples: Any = None) -> Tensor:
        return joint_logits(self, inputs)

    def inference(self, inputs: Tensor, batch_img_metas: list[dict]) -> Tensor:
        return predict_logits(self, inputs).whole()

    def _decode_head_forward_train(self, inputs: Sequence[Tensor], data_samples: Any) -> dict:
        """Lets mmseg's own loop train both heads; ours asks the method for the losses."""
        if self.second_head is None:
            return super()._decode_head_forward_train(inputs, data_samples)
        second = self.second_head.loss(inputs, data_samples, self.train_cfg)
        return super()._decode_head_forward_train(inputs, data_samples) | add_prefix(
            second, "second"
        )

    def coarse_logits(self, features: Sequence[Tensor]) -> list[Tensor]:
        if (
            type(self.second_head) is DeepLabV2Head
            and (features[-1].is_cpu if self.fuse_heads is None else self.fuse_heads)
            and (self.training or fused_values(self.heads, features) <= _MOST_FUSED)
        ):
            return [*map(self._of_labels, fused_logits(self.heads, features))]
        return [self.head_logits(head, features) for head in self.heads]

    def head_logits(self, head: nn.Module, features: Sequence[Tensor]) -> Tensor:
        return self._of_labels(main_output(head, head(features)))

    def _of_labels(self, outputs: Tensor) -> Tensor:
        return outputs if self.label_layer is None else self.label_layer(outputs)

    def resize_logits(self, logits: Tensor, size: Sequence[int]) -> Tensor:
        """Bilinear, in at least float32."""
        logits = logits.to(torch.promote_types(logits.dtype, torch.float32)).contiguous()
        return F.interpolate(logits, tuple(size), mode="bilinear", align_corners=self.align_corners)

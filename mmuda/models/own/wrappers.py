"""A user's network with the members of `Adaptable`. Its own weights are those under `net.`."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, Self

import torch
import torch.nn.functional as F
from mmengine.model import BaseModel
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from mmuda.models.classifiers.classifier import class_probabilities
from mmuda.models.own.outputs import as_logits, scores_in
from mmuda.models.own.probing import least_side, rounded_up
from mmuda.models.own.specs import build_network
from mmuda.models.segmentors.masks import PredictsMasks
from mmuda.registry import MODELS

PREFIX = "net."
_LUMINANCE = (0.299, 0.587, 0.114)
_MOST_SCORES = 2**27  # from one pass. That is 0.5 GB, and a convolution needs as much again.


class OwnNetwork(BaseModel):
    """Base class. BatchNorm keeps its stored statistics unless a method says otherwise.

    Args:
        spec, outputs, bands, options: as `build_network` takes them.
        head: the name of the layer that gives the scores.
        gives_probabilities: whether the network ends in a sigmoid or softmax.
        background: the class that has no channel, if each of the others has a sigmoid of its own.
        multiple: images are padded with zeros until each side is a multiple of this. None means
            that the network takes one size only.
    """

    num_classes_key = "model.num_classes"
    align_corners = False
    task: str

    def __init__(
        self,
        spec: str,
        num_classes: int,
        outputs: int,
        head: str,
        bands: int = 3,
        options: str = "{}",
        gives_probabilities: bool = False,
        multiple: int | None = 1,
        test_cfg: dict | None = None,
        data_preprocessor: dict | None = None,
        background: int | None = None,
    ) -> None:
        super().__init__(data_preprocessor)
        self.net = build_network(spec, outputs, bands, options)
        self.num_classes, self.head, self.bands = num_classes, head, bands
        self.gives_probabilities, self.multiple = gives_probabilities, multiple or 1
        self.has_fixed_size = multiple is None
        self.test_cfg, self.background = test_cfg, background
        self._scored = num_classes - (background is not None)
        self.net.requires_grad_()  # Whatever the user froze, the method says what moves here.
        self._least_side = 1
        if multiple and self.task == "segmentation":
            self._least_side = least_side(self.net, self._scored, bands, multiple)

    @property
    def heads(self) -> list[nn.Module]:
        return [self.net.get_submodule(self.head)]

    @property
    def feature_channels(self) -> int:
        return self.heads[0].get_parameter("weight").shape[1]

    @property
    def most_pixels(self) -> float:
        """Of an image that is predicted in one pass. Its scores may come at full resolution."""
        if self.has_fixed_size:
            return math.inf
        copies = 3 if self.gives_probabilities else 1  # before and after the softmax, and its log
        return _MOST_SCORES / (copies * self.num_classes)

    def parts(self) -> dict[str, nn.Module]:
        rest = nn.ModuleList(_without(self.net, self.heads[0]))
        return {"backbone": rest, "heads": nn.ModuleList(self.heads)}

    def init_weights(self) -> None:
        """The weights are always loaded."""

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for module in self.modules():
            if isinstance(module, _BatchNorm):
                module.eval()
        return self

    def extract_feat(self, images: Tensor) -> Sequence[Tensor]:
        """The logits, since the network runs as one piece, and then what its last layer reads."""
        read: list[Tensor] = []
        padded = self._padded_size(images)
        with self.heads[0].register_forward_pre_hook(lambda _, inputs: read.append(inputs[0])):
            scores = scores_in(self.net(self._fitted(images, padded)), self._scored)
        assert scores is not None
        logits, features = as_logits(scores, self.gives_probabilities, self.background), read[-1]
        if self.task == "classification":
            return logits.flatten(1), features.mean((2, 3)) if features.ndim == 4 else features
        if padded:
            if torch.onnx.is_in_onnx_export() or self.training or logits.shape[2:] != padded:
                logits = self.resize_logits(logits, padded)
            logits = logits.narrow(2, 0, images.shape[2]).narrow(3, 0, images.shape[3])
        return logits, features if features.ndim == 4 else logits

    def coarse_logits(self, features: Sequence[Tensor]) -> list[Tensor]:
        return [features[0]]

    def resize_logits(self, logits: Tensor, size: Sequence[int]) -> Tensor:
        logits = logits.to(torch.promote_types(logits.dtype, torch.float32)).contiguous()
        return F.interpolate(logits, tuple(size), mode="bilinear") if logits.ndim == 4 else logits

    def _padded_size(self, images: Tensor) -> tuple[int, ...] | None:
        """The height and width that the network gets, or None if it takes the images' own."""
        sides: tuple[Any, ...] = tuple(images.shape[2:])
        # An exported graph cannot branch on the size, so it always takes the maximum.
        is_exported = torch.onnx.is_in_onnx_export()
        if self._least_side > self.multiple and (is_exported or min(sides) < self._least_side):
            sides = tuple(torch.sym_max(side, self._least_side) for side in sides)
        elif self.multiple == 1:
            return None
        return tuple(rounded_up(side, self.multiple) for side in sides)

    def _fitted(self, images: Tensor, padded: Sequence[int] | None) -> Tensor:
        if self.bands == 1:
            red, green, blue = images.split(1, 1)
            images = _LUMINANCE[0] * red + _LUMINANCE[1] * green + _LUMINANCE[2] * blue
        if not padded:
            return images
        return F.pad(images, (0, padded[1] - images.shape[3], 0, padded[0] - images.shape[2]))


@MODELS.register_module()
class OwnSegmentor(PredictsMasks, OwnNetwork):
    task = "segmentation"

    def forward(self, inputs: Tensor, data_samples: Any = None, mode: str = "tensor") -> Any:
        if mode == "predict":
            return self.predict(inputs, data_samples)
        return self.extract_feat(inputs)[0]


@MODELS.register_module()
class OwnClassifier(OwnNetwork):
    task = "classification"

    def forward(self, inputs: Tensor, mode: str = "tensor", **fields: Any) -> Any:
        return class_probabilities(self, inputs, mode, fields)


def _without(module: nn.Module, head: nn.Module) -> Iterator[nn.Module]:
    """Modules that together have every weight of `module` but those of `head`."""
    if head not in module.modules():
        yield module
    elif module is not head:
        yield nn.ParameterList(module.parameters(recurse=False))
        for child in module.children():
            yield from _without(child, head)

"""What the training loop and `predict_logits` need of a network."""

from collections.abc import Sequence
from typing import Any, Protocol

from torch import Tensor, nn


class Adaptable(Protocol):
    """`BiDecoderSegmentor` and `Classifier` are such networks. Any mmengine model can be one."""

    @property
    def task(self) -> str:
        """Either "segmentation" or "classification"."""

    @property
    def num_classes(self) -> int: ...

    @property
    def heads(self) -> Any:
        """The sequence of modules that turn features into logits."""

    @property
    def data_preprocessor(self) -> Any:
        """It normalises and stacks collated samples, as in mmengine."""

    def parts(self) -> dict[str, nn.Module]:
        """The modules that an update can move, under the names "backbone" and "heads"."""

    def extract_feat(self, images: Tensor, /) -> Sequence[Tensor]:
        """Feature maps or vectors of normalised images. Methods read the last."""

    def coarse_logits(self, features: Sequence[Tensor], /) -> list[Tensor]:
        """Each head's logits at their own resolution, with the classes on axis 1."""

    def resize_logits(self, logits: Tensor, size: Sequence[int], /) -> Tensor:
        """The logits at the resolution of the labels, in float32 or wider."""


def missing_members(model: object) -> list[str]:
    """The names in `Adaptable` that `model` lacks."""
    return [name for name in vars(Adaptable) if name[0] != "_" and not hasattr(model, name)]

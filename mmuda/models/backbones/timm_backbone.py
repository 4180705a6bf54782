"""Any of timm's networks as a backbone."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

from torch import Tensor, nn

from mmuda.registry import MODELS


@MODELS.register_module()
class TimmBackbone(nn.Module):
    """Gives the vector that timm's own classifier reads. Weights come from `model.pretrained`."""

    def __init__(self, model_name: str, **kwargs: Any) -> None:
        import timm  # takes seconds, and few runs need it

        super().__init__()
        if not timm.is_model(model_name):
            raise ValueError(f"timm has no model {model_name!r}; see timm.list_models()")
        self.net: Any = timm.create_model(model_name, num_classes=0, **kwargs)
        self.out_channels = getattr(self.net, "head_hidden_size", self.net.num_features)

    def forward(self, images: Tensor) -> Tensor:
        return self.net(images)

    def select_weights(self, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """This module's tensors out of the whole timm model's."""
        classifier = self.net.pretrained_cfg["classifier"]
        layers = [classifier] if isinstance(classifier, str) else classifier
        return {f"net.{k}": v for k, v in weights.items() if k.rpartition(".")[0] not in layers}


@MODELS.register_module()
class TimmMaps(nn.Module):
    """Gives the image and then the feature maps of `out_indices`, as `UNetNeck` needs them.

    BatchNorm keeps its pretrained statistics, which a few small crops would estimate poorly.
    """

    def __init__(self, model_name: str, out_indices: Sequence[int], in_channels: int = 3) -> None:
        import timm

        super().__init__()
        net: Any = timm.create_model(model_name, in_chans=in_channels)
        self.net, self.out_indices = net, list(out_indices)
        net.prune_intermediate_layers(self.out_indices)

    def train(self, mode: bool = True) -> Self:
        return super().train(False)

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        wanted = dict(indices=self.out_indices, intermediates_only=True, stop_early=True)
        return images, *self.net.forward_intermediates(images, **wanted)

    def select_weights(self, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
        return {f"net.{key}": weights[key] for key in self.net.state_dict() if key in weights}

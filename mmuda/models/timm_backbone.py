"""Any of timm's networks as a classifier's backbone."""

from collections.abc import Mapping
from typing import Any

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

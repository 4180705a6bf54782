"""pytorch-adapt's DANN, given the same networks, layout and optimisers as mmuda has."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from mmuda.utils.errors import UserError
from speed.rig import Rig


class _Features(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: Tensor) -> Tensor:
        return self.model.extract_feat(images)[-1]


def dann(rig: Rig) -> Callable[[], None]:
    try:
        from pytorch_adapt.hooks import DANNHook
    except ImportError as error:
        raise UserError(f"{error}. docs/performance.md says how to install it.") from error

    hook = DANNHook(list(rig.optimisers.values()))
    models = {
        "G": _Features(rig.model),
        "C": rig.model.heads[0],
        "D": nn.Sequential(rig.method.discriminator, nn.Flatten(0)),
    }
    source_domain = torch.zeros_like(rig.labels)

    def iteration() -> None:
        images = {"src_imgs": rig.images("source"), "target_imgs": rig.images("target")}
        domains = {"src_domain": source_domain, "target_domain": 1 - source_domain}
        hook({**models, **images, **domains, "src_labels": rig.labels})

    return iteration


ITERATIONS = {"dann": dann}

"""Finding, with no label, whether the target looks more like the source when it is inverted."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch
import torch.nn.functional as F
from mmengine import Config
from torch import Tensor

from mmuda.datasets.configs import dataset_configs
from mmuda.datasets.scenes import read_sample
from mmuda.io.scaling import inverted
from mmuda.models.pretrained import start_backbone
from mmuda.planner.plan import Plan
from mmuda.registry import DATASETS, MODELS
from mmuda.runs.run_data import spread
from mmuda.utils.devices import get_device
from mmuda.utils.progress import tracked
from mmuda.utils.seeding import seeded

_IMAGES, _SIDE = 12, 280  # of each domain; a side is 20 patches
_MARGIN = 0.06  # of cosine. Smaller differences do not tell which look is better.


@torch.no_grad()
def likeness_of_looks(cfg: Config) -> dict[str, float]:
    """For each look, the mean cosine between a source patch and its nearest target patch.

    The other way round, the target's plain background would match in any look. Plain grey is among
    the looks because losing its colour can by itself bring a target closer to the source.
    """
    with seeded(0):
        backbone = MODELS.build(dict(cfg.model.backbone, cache_mb=0))
    start_backbone(backbone, cfg.model.pretrained)
    backbone.to(get_device()).eval()
    mean, std = (
        torch.tensor(cfg.model.data_preprocessor[k]).view(-1, 1, 1) for k in ("mean", "std")
    )

    def patches(images: list[Any], title: str) -> Tensor:
        rows = []
        for image in tracked(images, f"Comparing looks: {title}"):
            pixels = torch.from_numpy(image).permute(2, 0, 1)[None].float()
            pixels = F.interpolate(pixels, (_SIDE, _SIDE), mode="bilinear", antialias=True)
            rows.append(backbone(((pixels - mean) / std).to(get_device()))[-1][0].flatten(1).T)
        return F.normalize(torch.cat(rows))

    source, target = (_some_images(cfg.train_dataloader[role]) for role in ("source", "target"))
    known = patches(source, "the source")
    negatives = [*map(inverted, target)]
    looks = {"as it is": target, "grey": [*map(inverted, negatives)], "inverted": negatives}
    return {
        look: round((known @ patches(images, look).T).amax(1).mean().item(), 3)
        for look, images in looks.items()
    }


def with_best_look(plan: Plan, likeness: Mapping[str, float]) -> Plan:
    inverts = likeness["inverted"] > max(likeness["as it is"], likeness["grey"]) + _MARGIN
    found = (
        f"The target's images resemble the source's by {likeness['as it is']:.2f} as they are, "
        f"{likeness['grey']:.2f} in grey and {likeness['inverted']:.2f} in inverted grey"
    )
    outcome = "so the model inverts every image first" if inverts else "so they are not inverted"
    return replace(
        plan.with_inversion(inverts), reasons={**plan.reasons, "look": f"{found}, {outcome}."}
    )


def _some_images(loader: Mapping[str, Any]) -> list[Any]:
    loader = copy.deepcopy(loader)
    for dataset in dataset_configs(loader):
        dataset["pipeline"] = []
    dataset = DATASETS.build(loader["dataset"])
    return [read_sample(dataset.get_data_info(i))[0] for i in spread(len(dataset), _IMAGES)]

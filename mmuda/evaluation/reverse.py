"""Reverse validation (Zhong et al. 2010): the target's predicted masks must explain the source.

The model's masks of some target images are all that a nearest-neighbour classifier knows. It then
labels the source, whose true masks score it. Wrong target masks teach it wrongly.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from mmuda.evaluation.probe import Probe
from mmuda.io.names import foreground
from mmuda.models.inference import as_classes
from mmuda.models.rows import Rows
from mmuda.utils.progress import tracked

_TARGET_IMAGES, _SOURCE_IMAGES = 12, 8
_MOST_CELLS = 512  # of each image
_NEIGHBOURS = 5


def can_reverse(probe: Probe) -> bool:
    """Labelled target images may rightly teach a model what the source's masks contradict."""
    return (
        probe.trained.task == "segmentation"
        and hasattr(probe.trained.model, "backbone")
        and probe.data.has_source
        and not probe.trained.stored("train_dataloader").get("labelled_target")
    )


def reverse_score(probe: Probe) -> float:
    target = _cells(probe, probe.data.target, _TARGET_IMAGES)
    source = _cells(probe, probe.data.source, _SOURCE_IMAGES)
    return round(explained(*target, *source, foreground(probe.trained.classes)), 1)


def explained(
    features: Tensor, shares: Tensor, source: Tensor, true: Tensor, objects: list[int]
) -> float:
    """The soft IoU in percent, as a mean over those of the classes `objects` that the source has.

    Each argument has a row for each cell: of its features, or of the classes' shares of its pixels.
    Each domain's features are centred, which takes away much of the shift between the two.
    """
    known, asked = (F.normalize(rows - rows.mean(0)) for rows in (features, source))
    nearest = (asked @ known.T).topk(min(_NEIGHBOURS, len(known))).indices
    guessed = shares[nearest].mean(1) * true.sum(1, keepdim=True)  # Unlabelled pixels do not count.
    overlap, union = guessed.minimum(true).sum(0), guessed.maximum(true).sum(0)
    scores = [float(overlap[index] / union[index]) for index in objects if true[:, index].any()]
    return 100 * sum(scores) / max(len(scores), 1)


@torch.no_grad()
def _cells(probe: Probe, dataset: Any, images: int) -> tuple[Tensor, Tensor]:
    """The backbone's last features, and the shares in the true masks or else the predicted ones."""
    model, rows = probe.trained.model, []
    maps: list[Tensor] = []
    batches = probe.batches(dataset, probe.chosen(dataset, images))
    with model.backbone.register_forward_hook(lambda *call: maps.append(call[2][-1])):
        for batch in tracked(batches, "Judging: reverse validation"):
            data = model.data_preprocessor(batch, False)
            logits = torch.stack(model.coarse_logits(model.extract_feat(data["inputs"]))).sum(0)
            mask = data["data_samples"][0].get("gt_sem_seg")
            ids = as_classes(model, Rows.of(logits)).best_classes() if mask is None else mask.data
            features = maps.pop()[0].float()
            shares = torch.cat(
                [
                    F.interpolate((ids == index).float()[None], features.shape[1:], mode="area")[0]
                    for index in range(len(probe.trained.classes))
                ]
            )
            cells = torch.randperm(shares[0].numel(), generator=torch.Generator().manual_seed(0))
            rows.append([own.flatten(1).T.cpu()[cells[:_MOST_CELLS]] for own in (features, shares)])
    features, shares = map(torch.cat, zip(*rows, strict=True))
    return features, shares

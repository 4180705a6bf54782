"""How far the target is from the source, and how well a model does there, with no target label."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from mmuda.datasets.scenes import full_name
from mmuda.evaluation.bootstrap import Tallies
from mmuda.evaluation.probe import Probe
from mmuda.io.names import foreground
from mmuda.models.inference import predict_logits
from mmuda.runs import migrations
from mmuda.utils.progress import tracked

_SOURCE_IMAGES = {"segmentation": 6, "classification": 200}
_SHRUNK = 0.7  # The second look is at a mirrored image with so much of each side.
_MOST_FLAGGED = 10


def estimate(probe: Probe) -> dict[str, Any]:
    """The `estimate` of a verdict.

    Returns:
        distance: between the domains' mean features, in units of the features' spread.
        stability: how steady the target's predictions are, as a fraction of the source's.
        doubtful: the target images that are under half as steady as the source's, worst first.

    With no source, there is no distance, and steadiness is a fraction of the most possible.
    """
    distance, usual = None, 100.0
    if probe.data.has_source:
        source, target = probe.source.features, probe.target.features
        spread = np.sqrt((source.var(0).sum() + target.var(0).sum()) / 2)
        distance = round(
            float(np.linalg.norm(source.mean(0) - target.mean(0)) / max(spread, 1e-9)), 2
        )
        usual, _ = _steadiness(probe, probe.data.source, _SOURCE_IMAGES[probe.trained.task])
    overall, by_image = _steadiness(probe, probe.data.target)
    chosen = probe.chosen(probe.data.target)
    rows = [row for row in np.argsort(by_image) if by_image[row] < usual / 2][:_MOST_FLAGGED]
    infos = (probe.data.target.get_data_info(chosen[row]) for row in rows)
    most = migrations.agreement_of_zooms(probe.trained.meta["config"])
    return {
        "distance": distance,
        "stability": round(min(overall / max(usual, 1e-9), most), 2),
        "doubtful": [full_name(info) for info in infos],
    }


def _steadiness(probe: Probe, dataset: Any, images: int | None = None) -> tuple[float, np.ndarray]:
    """In percent, over all the images and for each.

    A segmentor's is the IoU between its masks of an image and of a smaller mirror image. A
    classifier's is the margin between its two highest probabilities.
    """
    if probe.trained.task == "classification":
        samples = probe.target if images is None else probe.samples(dataset, images)
        second, first = np.sort(samples.probabilities, 1)[:, -2:].T
        return float(100 * (first - second).mean()), 100 * (first - second)
    classes = probe.trained.classes
    tallies = Tallies(_mask_pairs(probe, dataset, images), len(classes), foreground(classes))
    return tallies.scores(probe.headline)[0], tallies.image_scores(probe.headline)


def _mask_pairs(probe: Probe, dataset: Any, images: int | None) -> Iterator[tuple[Any, Any]]:
    model, batches = probe.trained.model, probe.batches(dataset, probe.chosen(dataset, images))
    for batch in tracked(batches, "Judging: stability"):
        yield mask_pair(model, model.data_preprocessor(batch, False)["inputs"])


@torch.no_grad()
def mask_pair(model: Any, inputs: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """The flat class ids from a smaller mirror image of `inputs`, and from `inputs` themselves."""

    def classes(images: Tensor) -> Tensor:
        return predict_logits(model, images, inputs.shape[2:]).best_classes().cpu()

    keeps_size = model.task == "classification" or getattr(model, "has_fixed_size", False)
    smaller = [side if keeps_size else max(round(_SHRUNK * side), 16) for side in inputs.shape[2:]]
    mirrored = F.interpolate(inputs.flip(3), smaller, mode="bilinear", antialias=True)
    return classes(mirrored).flip(2).numpy().ravel(), classes(inputs).numpy().ravel()

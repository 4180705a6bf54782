"""Choosing, with no label, the weights from which a user's model starts to adapt."""

import copy
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import jaccard_score
from torch import Tensor

from mmuda.engine.domains import build_stream, to_batch
from mmuda.evaluation.estimate import mask_pair
from mmuda.models.own.rewiring import fold_inversion, norms_of, reestimate_norms
from mmuda.planner.config import build_config
from mmuda.planner.own_model.mmseg_start import StartingModel
from mmuda.planner.own_model.sigmoids import require_right_activation
from mmuda.planner.plan import Plan
from mmuda.planner.untouched import UNTOUCHED, untouched_model
from mmuda.utils.devices import get_device

Weights = Mapping[str, Tensor]

_PIXELS, _LEAST_IMAGES, _MOST_IMAGES = 2**20, 4, 128  # of the target, in the one batch that judges
_NEAR = 0.25  # Up to this distance, the stored statistics fit the target.
_CLOSER = 2  # Inverting must bring the first layer's statistics so many times closer.
_TIE = 0.03  # of steadiness
_LEAST_STEADINESS = 0.7  # of new statistics, as a fraction of the untouched model's


class _Candidate(NamedTuple):
    """A model with the target's statistics."""

    model: Any
    distances: list[float]  # of each BatchNorm layer's from those that it had
    steadiness: float


def with_best_start(plan: Plan, start: StartingModel) -> tuple[Plan, dict[str, Weights]]:
    """The plan with its reason, and the weights for the config's keys.

    BatchNorm's stored statistics are a record of the source, so they stand in for its images.
    """
    require_right_activation(plan, start)
    untouched = untouched_model(plan, start).to(get_device())
    best, reason = untouched, "It is the untouched model."
    if plan.method == "default" and norms_of(untouched):
        best, inverts, reason = _contest(untouched, _target_images(plan, untouched))
        plan = _with_inverted_source(plan) if inverts else plan
    weights = {"load_from": best.state_dict(), UNTOUCHED: untouched.state_dict()}
    return replace(plan, reasons={**plan.reasons, "start": reason}), weights


def _contest(untouched: Any, images: Tensor) -> tuple[Any, bool, str]:
    """The winner, whether it inverts, and why it won."""
    plain, turned = _candidate(copy.deepcopy(untouched), images), copy.deepcopy(untouched)
    if not plain.distances:
        return untouched, False, "It is the untouched model."
    if fold_inversion(turned, images):
        inverted = _candidate(turned, images)
        is_closer = _CLOSER * inverted.distances[0] < plain.distances[0] > _NEAR
        if is_closer and inverted.steadiness >= plain.steadiness - _TIE:
            reason = (
                f"In inverted grey, the target's distance from BatchNorm's stored statistics falls "
                f"from {plain.distances[0]:.1f} to {inverted.distances[0]:.1f}. So the inversion "
                "is folded into the first convolution, and BatchNorm takes the target's statistics."
            )
            return turned, True, reason
    found = (
        f"The target's distance from BatchNorm's stored statistics is {max(plain.distances):.2f}"
    )
    if max(plain.distances) <= _NEAR:
        return untouched, False, f"{found}, which is near, so it is the untouched model."
    if plain.steadiness < _LEAST_STEADINESS * _steadiness(untouched, images):
        return untouched, False, f"{found}, but new ones make predictions unsteady, so they stay."
    return plain.model, False, f"{found}, so BatchNorm takes the target's statistics."


def _candidate(model: Any, images: Tensor) -> _Candidate:
    distances = list(reestimate_norms(model, images).values())
    return _Candidate(model, distances, _steadiness(model, images))


def _steadiness(model: Any, images: Tensor) -> float:
    """The mean IoU over classes, between predictions of the images and of their mirror images."""
    pairs = [mask_pair(model, batch) for batch in images[::2].split(4)]
    first, second = map(np.concatenate, zip(*pairs, strict=True))
    return float(jaccard_score(first, second, average="macro"))


def _target_images(plan: Plan, model: Any) -> Tensor:
    area = math.prod(plan.views.crop or plan.views.size or ())
    count = int(np.clip(_PIXELS // area, _LEAST_IMAGES, _MOST_IMAGES))
    stream = build_stream("target", build_config(plan).train_dataloader.target, (), seed=0)
    count = count if plan.views.crop else min(count, 2 * len(stream.dataset))
    return to_batch("target", stream.__getitems__(range(count)), model).images


def _with_inverted_source(plan: Plan) -> Plan:
    """The network now inverts every image, so any source is inverted first to undo that."""
    streams = copy.deepcopy(dict(plan.streams))
    for dataset in streams["source"].datasets if "source" in streams else ():
        dataset["scaling"]["inverts"] = True
    return replace(plan, streams=streams)

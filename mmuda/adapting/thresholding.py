"""Finding, with no label, where a two-class model should draw the line on the target.

A model from another domain often ranks the target's pixels well, and yet calls too many or too few
of them objects. Its false detections come and go when the image is resized, and true ones stay. So
the threshold at which the masks of several sizes agree best tends to be the right one.
"""

import math
from collections.abc import Mapping, Sequence
from statistics import mean
from typing import Any

from torch import Tensor

from mmuda.registry import ADDONS

_THRESHOLDS = range(-5, 6)  # of the second class's logit less the first's
_LEAST_GAIN = 0.5  # points of kappa. A flatter peak can lie on the wrong side of 0.
_MOST_GROWTH = 1.5  # of the masks' area. Fattened lines agree better whether or not they are right.
_LEAST_AGREEMENT = 30  # Empty masks have 0, and would teach the network to find nothing.


def fit_self_training(
    method: dict[str, Any], agreement: Mapping[int, float], name: str
) -> tuple[float, str]:
    """Give a `Combined` config's teacher its threshold, or drop the add-ons that it would teach.

    Returns:
        The kappa at that threshold, and the reason, which calls the second class `name`.
    """
    threshold = steadiest_threshold(agreement)
    reached = agreement[threshold]
    reason = f"The masks at those sizes agree with a kappa of {agreement[0]:.1f}"
    if reached < _LEAST_AGREEMENT:
        for key, addon in method["addons"].items():
            if addon and ADDONS.build(dict(addon)).needs_labels:
                method["addons"][key] = None
        return reached, f"{reason}, which is too little to learn from, so self-training is off."
    if not threshold:
        return reached, f"{reason}, and no other threshold gives a clear peak, so it is kept."
    method["teacher"]["area_offsets"] = (0, -threshold)
    return reached, (
        f"{reason}, and of {reached:.1f} if {name} needs a probability of "
        f"{1 / (1 + math.exp(-threshold)):.0%}. Self-training takes the areas of that threshold."
    )


def agreement_by_threshold(margins: Tensor, others: Sequence[Tensor]) -> dict[int, float]:
    """For each threshold, the mean kappa between the masks of `margins` and of each of `others`.

    Thresholds that would make the masks much larger are left out.
    """
    masks = {threshold: margins > threshold for threshold in _THRESHOLDS}
    largest = _MOST_GROWTH * masks[0].sum()
    return {
        threshold: mean(kappa(mask, other > threshold) for other in others)
        for threshold, mask in masks.items()
        if mask.sum() <= largest
    }


def steadiest_threshold(agreement: Mapping[int, float]) -> int:
    """The peak of `agreement`, or 0 if it is not a clear one."""
    best = max(agreement, key=agreement.__getitem__)
    is_peak = min(agreement) < best < max(agreement)
    return best if is_peak and agreement[best] >= agreement[0] + _LEAST_GAIN else 0


def kappa(first: Tensor, second: Tensor) -> float:
    """Cohen's kappa of two masks, in percent. Unlike IoU, it does not reward filling the image.

    Two empty masks have 0, where scikit-learn's is undefined.
    """
    a, b, both = (int(mask.sum()) / mask.numel() for mask in (first, second, first & second))
    most = (a + b) / 2 - a * b
    return 100 * (both - a * b) / most if most else 0.0

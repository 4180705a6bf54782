"""Finding, with no label, where a two-class model should draw the line on the target.

A model from another domain often ranks the target's pixels well, and yet calls too many or too few
of them objects. Its false detections come and go when the image is resized, and true ones stay. So
the threshold at which the masks of several sizes agree best tends to be the right one.
"""

from collections.abc import Mapping, Sequence
from statistics import mean

from torch import Tensor

_THRESHOLDS = range(-5, 6)  # of the second class's logit less the first's
_LEAST_GAIN = 0.5  # points of kappa. A flatter peak can lie on the wrong side of 0.


def agreement_by_threshold(margins: Tensor, others: Sequence[Tensor]) -> dict[int, float]:
    """For each threshold, the mean kappa between the masks of `margins` and of each of `others`."""
    return {
        threshold: mean(kappa(margins > threshold, other > threshold) for other in others)
        for threshold in _THRESHOLDS
    }


def steadiest_threshold(agreement: Mapping[int, float]) -> int:
    """The peak of `agreement`, or 0 if it is not a clear one."""
    best = max(agreement, key=agreement.__getitem__)
    is_peak = min(agreement) < best < max(agreement)
    return best if is_peak and agreement[best] >= agreement[0] + _LEAST_GAIN else 0


def kappa(first: Tensor, second: Tensor) -> float:
    """Cohen's kappa of two masks, in percent. Unlike IoU, it does not reward filling the image."""
    a, b, both = (int(mask.sum()) / mask.numel() for mask in (first, second, first & second))
    most = (a + b) / 2 - a * b
    return 100 * (both - a * b) / most if most else 0.0

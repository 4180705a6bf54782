"""What a run's images look like to its model, to tell later when an image is like none of them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from mmuda.files import replacing
from mmuda.runs.trained import Trained

FAMILIAR = "familiar.safetensors"
_LEAST_IMAGES = 8  # of a domain. Fewer cannot show how much its images vary.
_LEFT_OUT = 4  # nearest images, which may be frames of the same video or slices of one block
_NEIGHBOURS = 24  # that an image is compared with
_CHANNELS_PER_NEIGHBOUR = 8  # Too many neighbours would combine into any short descriptor.
_MARGIN = 1.05


@dataclass(frozen=True)
class Familiar:
    """For each domain, the descriptors of some images, and how far from them is still near."""

    domains: Sequence[np.ndarray]
    limits: np.ndarray

    @classmethod
    def of_domains(cls, domains: Sequence[np.ndarray]) -> Self | None:
        """A domain with too few images gets the first one's limit. None if that has too few."""
        if len(domains[0]) < _LEAST_IMAGES or not all(np.isfinite(own).all() for own in domains):
            return None
        limits = [_limit(own if len(own) >= _LEAST_IMAGES else domains[0]) for own in domains]
        return cls(domains, np.array(limits))

    @classmethod
    def of(cls, trained: Trained) -> Self | None:
        """What is stored beside the checkpoint, if it was made with that checkpoint."""
        with suppress(OSError, SafetensorError):
            stored = safetensors.numpy.load(trained.path.with_name(FAMILIAR).read_bytes())
            if stored["iteration"] == trained.meta["iteration"]:
                limits = stored["limits"]
                return cls([stored[f"domain{number}"] for number in range(len(limits))], limits)
        return None

    def save(self, trained: Trained) -> None:
        stored = {f"domain{number}": own for number, own in enumerate(self.domains)}
        stored |= {"limits": self.limits, "iteration": np.array([trained.meta["iteration"]])}
        with replacing(trained.path.with_name(FAMILIAR)) as scratch:
            scratch.write_bytes(safetensors.numpy.save(stored))

    def distance(self, descriptor: np.ndarray) -> float:
        """To the nearer domain, as a multiple of its limit."""
        return float(min([_distance(descriptor, own) for own in self.domains] / self.limits))


def _limit(known: np.ndarray) -> float:
    """How far one of them can be from the rest, if it is left out with its nearest neighbours."""
    distances = [_distance(own, known, skipped=1 + _LEFT_OUT) for own in known]
    return max(_MARGIN * float(np.quantile(distances, 0.99, method="higher")), 1e-3)


def _distance(descriptor: np.ndarray, known: np.ndarray, skipped: int = 0) -> float:
    """To the flat through its nearest neighbours, so that the ways in which they vary are free."""
    count = min(_NEIGHBOURS, 1 + len(descriptor) // _CHANNELS_PER_NEIGHBOUR)
    offsets = known - np.nan_to_num(descriptor)
    nearest = offsets[np.argsort(np.linalg.norm(offsets, axis=1))[skipped:][:count]].astype(float)
    directions = (nearest[1:] - nearest[0]).T
    steps = np.linalg.lstsq(directions, nearest[0], rcond=1e-4)[0]
    return float(np.linalg.norm(nearest[0] - directions @ steps))

"""Finding a network's weights in a checkpoint as its user saved it."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor

from mmuda.utils.errors import UserError, some

_WRAPPERS = re.compile(r"(^|(?<=\.))(module|_orig_mod)\.")  # DataParallel and torch.compile
_AVERAGED = re.compile(r"(^|[\W_])(ema|swa|averaged)", re.IGNORECASE)


class Found(NamedTuple):
    weights: dict[str, Tensor]
    place: str  # the start that the keys had, with those of any nested dicts


def all_tensors(content: Mapping[Any, Any], start: str = "") -> Iterator[tuple[str, Tensor]]:
    """Those of nested dicts too, with the keys joined by dots."""
    for key, value in content.items():
        if isinstance(value, Tensor):
            yield f"{start}{key}", value
        elif isinstance(value, Mapping):
            yield from all_tensors(value, f"{start}{key}.")


def find_weights(tensors: Mapping[str, Tensor], wanted: Collection[str], origin: str) -> Found:
    """The group of `tensors` with a common start that has the most of the `wanted` keys."""
    names = {_WRAPPERS.sub("", key): key for key in wanted}
    stored = {_WRAPPERS.sub("", key): value for key, value in tensors.items()}
    counts: dict[str, int] = {}
    for key in stored:
        for cut in [0, *(dot.end() for dot in re.finditer(r"\.", key))]:
            if key[cut:] in names:
                counts[key[:cut]] = counts.get(key[:cut], 0) + 1
    best = [start for start, count in counts.items() if count == max(counts.values())] or [""]
    first, *others = [start for start in best if not _AVERAGED.search(start)] or best

    def under(start: str) -> dict[str, Tensor]:
        own = ((k.removeprefix(start), v) for k, v in stored.items() if k.startswith(start))
        return {names.get(key, key): value for key, value in own}

    weights = under(first)
    if set(wanted) <= set(weights):
        for other in map(under, others):
            if not all(torch.equal(weights[key], other[key]) for key in wanted):
                raise UserError(
                    f"{origin} holds several sets of weights for this network, under "
                    f"{some(start.rstrip('.') for start in (first, *others))}. Save the one that "
                    "you mean alone."
                )
    return Found(weights, first.rstrip("."))

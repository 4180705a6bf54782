"""COCO's run-length codes for the connected parts of a mask."""

from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np
from pycocotools.mask import frPyObjects


def part_codes(mask: np.ndarray) -> Iterator[dict[str, Any]]:
    """A code for each part of a boolean mask.

    The runs of all parts are found in one pass. pycocotools would read the whole image for each.
    """
    count, parts = cv2.connectedComponents(mask.astype(np.uint8))
    flat = parts.ravel("F")
    edges = np.concatenate([[0], np.flatnonzero(flat[1:] != flat[:-1]) + 1, [flat.size]])
    owners = flat[edges[:-1]]
    by_part = np.argsort(owners, kind="stable")
    _, *objects = np.split(by_part, np.searchsorted(owners[by_part], np.arange(1, count)))
    for runs in objects:
        bounds = np.column_stack([edges[runs], edges[runs + 1]]).ravel()
        lengths = np.trim_zeros(np.diff(bounds, prepend=0, append=flat.size), "b")
        yield frPyObjects(dict(size=mask.shape, counts=lengths.tolist()), *mask.shape)

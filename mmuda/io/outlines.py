"""Polygons that give a mask back exactly when they are filled, edges included."""

from collections.abc import Iterator

import cv2
import numpy as np

_Point = tuple[int, int]


def outlines(mask: np.ndarray) -> Iterator[np.ndarray]:
    """N×2 points (x, y) for each connected part of a boolean mask.

    The formats have no holes, so the outline runs to each hole and back along a row of the part.
    """
    contours, tree = cv2.findContours(mask.astype(np.uint8), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_NONE)
    rings = [[(x, y) for x, y in contour[:, 0].tolist()] for contour in contours]
    holes: dict[int, list[list[_Point]]] = {}
    for ring, (*_, parent) in zip(rings, tree[0] if rings else (), strict=True):
        holes.setdefault(parent, []).append(ring)
    for number, ring in enumerate(rings):
        if tree[0, number, 3] < 0:
            yield _corners(_with_holes(ring, holes.get(number, [])))


def _with_holes(outline: list[_Point], holes: list[list[_Point]]) -> list[_Point]:
    """Going left from a hole's leftmost point leads to the outline, or to an earlier hole."""
    visited, detours = set(outline), dict[_Point, list[_Point]]()
    for hole in sorted(holes, key=min):
        (x, y), start = min(hole), hole.index(min(hole))
        while (x, y) not in visited:
            x -= 1
        detours.setdefault((x, y), []).extend([*hole[start:], *hole[: start + 1], (x, y)])
        visited.update(hole)
    path, ahead = [], outline[::-1]
    while ahead:
        path.append(point := ahead.pop())
        ahead += reversed(detours.pop(point, []))
    return path


def _corners(outline: list[_Point]) -> np.ndarray:
    """Without the points that lie on a straight run. A polygon needs three all the same."""
    points = np.array(outline)
    points = points[(points != np.roll(points, 1, 0)).any(1)] if len(points) > 1 else points
    steps = np.sign(np.roll(points, -1, 0) - points)
    corners = points[(steps != np.roll(steps, 1, 0)).any(1)]
    return np.resize(corners if len(corners) else points, (max(len(corners), 3), 2))

"""Drawn street scenes in two looks, for the demo and the tests."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from mmuda.datasets.label_sets import DEMO
from mmuda.io.images import write_png

FOLDER = "demo_streets"
HEIGHT, WIDTH = 64, 96
COUNTS = {("clear", "train"): 200, ("hazy", "train"): 200, ("hazy", "val"): 64}

_PAINTS = {
    "sky": [(120, 175, 235), (150, 195, 240)],
    "building": [(170, 110, 85), (190, 165, 125), (140, 100, 95)],
    "vegetation": [(55, 125, 55), (85, 140, 50)],
    "road": [(75, 75, 82), (62, 62, 66)],
    "sidewalk": [(165, 160, 155), (150, 148, 150)],
    "car": [(200, 40, 40), (35, 70, 190)],
    "person": [(235, 200, 40), (200, 70, 190)],
}
_HAZE = np.array([205, 190, 165])


def write_scenes(data_root: Path, counts: Mapping[tuple[str, str], int] = COUNTS) -> None:
    """Always the same files, and no scene twice. The hazy training scenes get no labels."""
    for number, ((look, split), count) in enumerate(counts.items()):
        folder = data_root / FOLDER / look / split
        (folder / "images").mkdir(parents=True, exist_ok=True)
        for index in range(count):
            rng = np.random.default_rng([number, index])
            image, mask = draw_scene(rng, hazy=look == "hazy")
            Image.fromarray(image).save(folder / "images" / f"{index:04}.png")
            if (look, split) != ("hazy", "train"):
                write_png(folder / "labels" / f"{index:04}.png", mask)


def draw_scene(rng: np.random.Generator, hazy: bool) -> tuple[np.ndarray, np.ndarray]:
    """An RGB image and its class ids."""
    street = _Street(rng)
    image = street.image.astype(float) * rng.uniform(0.9, 1.1)
    if hazy:
        image += (_HAZE - image) * rng.uniform(0.15, 0.65)
    image += rng.normal(0, 4, image.shape)
    return image.clip(0, 255).astype(np.uint8), street.mask


class _Street:
    """Paints one scene from back to front."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self.image = np.zeros((HEIGHT, WIDTH, 3), np.uint8)
        self.mask = np.zeros((HEIGHT, WIDTH), np.uint8)
        self.horizon = rng.uniform(28, 36)
        self.centre = rng.uniform(0.35, 0.65) * WIDTH
        self._fill("sky", _box(0, 0, WIDTH, HEIGHT))
        self._buildings()
        self._ground()
        for _ in range(rng.integers(2, 4)):
            self._tree()
        for nearness in np.sort(rng.uniform(0.3, 0.95, 2)):
            self._car(nearness)
            self._person(nearness)

    def _fill(self, name: str, *outlines: Sequence[Sequence[float]] | np.ndarray) -> None:
        paint = self.rng.choice(_PAINTS[name]) + self.rng.normal(0, 6, 3)
        for outline in outlines:
            points = [np.round(outline).astype(np.int32)]
            cv2.fillPoly(self.image, points, paint.tolist())
            cv2.fillPoly(self.mask, points, (list(DEMO).index(name),))

    def _mark(self, outline: Sequence[Sequence[float]], colour: tuple[int, int, int]) -> None:
        """A detail that belongs to whatever it is painted on."""
        cv2.fillPoly(self.image, [np.round(outline).astype(np.int32)], colour)

    def _buildings(self) -> None:
        left = self.rng.uniform(-8, 0)
        while left < WIDTH:
            right, top = left + self.rng.uniform(13, 24), self.rng.uniform(4, self.horizon - 10)
            self._fill("building", _box(left, top, right, self.horizon))
            for x in np.arange(left + 2, right - 2, 5):
                for y in np.arange(top + 3, self.horizon - 3, 6):
                    self._mark(_box(x, y, x + 1, y + 2), (60, 65, 85))
            left = right + self.rng.uniform(0, 8)

    def _ground(self) -> None:
        x, y = self.centre, self.horizon
        self._fill("sidewalk", _box(0, y, WIDTH, HEIGHT))
        self._fill("road", [(x - 8, y), (x + 8, y), (x + 44, HEIGHT), (x - 44, HEIGHT)])
        for dash in np.arange(y + 3, HEIGHT, 8):
            self._mark(_box(x, dash, x, dash + 3), (230, 230, 220))

    def _tree(self) -> None:
        x = self.centre + self.rng.choice([-1, 1]) * self.rng.uniform(16, 46)
        radius, foot = self.rng.uniform(5, 9), self.horizon + 2
        angles = np.linspace(0, 2 * np.pi, 14, endpoint=False)
        reach = radius * self.rng.uniform(0.85, 1.15, (len(angles), 1))
        crown = (x, foot - radius - 3) + reach * np.stack([np.cos(angles), np.sin(angles)], 1)
        self._fill("vegetation", _box(x - 1, foot - 6, x + 1, foot), crown)

    def _car(self, nearness: float) -> None:
        x = self.centre + self.rng.uniform(-1, 1) * 26 * nearness
        y, size = self._foot(nearness), 5 + 6 * nearness
        body = _box(x - size, y - 0.7 * size, x + size, y)
        self._fill("car", body, _box(x - 0.65 * size, y - 1.2 * size, x + 0.65 * size, y))
        self._mark(_box(x - size / 2, y - size, x + size / 2, y - 0.8 * size), (45, 55, 70))

    def _person(self, nearness: float) -> None:
        x = self.centre + self.rng.choice([-1, 1]) * (14 + 30 * nearness)
        y, height = self._foot(0.8 * nearness), 11 + 9 * nearness
        head = _box(x - 1, y - height, x + 1, y)
        self._fill("person", _box(x - height / 7, y - 0.75 * height, x + height / 7, y), head)

    def _foot(self, nearness: float) -> float:
        return self.horizon + nearness * (HEIGHT - self.horizon)


def _box(left: float, top: float, right: float, bottom: float) -> list[tuple[float, float]]:
    return [(left, top), (right, top), (right, bottom), (left, bottom)]

"""Labels for one image of any size."""

from collections.abc import Iterator

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from mmuda.deploying.preparing import Preparation
from mmuda.deploying.trained import Trained

_TILE = (1024, 1024)  # where the pipeline sets no bound of its own
_STRIP = 2**24  # logits held at once, at the image's size
_OVERLAP = 8  # a tile's edges, of one part in so many, only give context


class Predictor:
    """`tile` is a height and width: each such piece of an image is treated as an image."""

    def __init__(self, trained: Trained, tile: tuple[int, int] | None = None) -> None:
        self.trained, self.preparation = trained, Preparation(trained).to(trained.device)
        self.tile = tile or (None if self.preparation.size_for(1, 1) else _TILE)

    @torch.no_grad()
    def classify(self, image: np.ndarray) -> tuple[int, float]:
        """The class and its probability."""
        confidence, index = self.trained.model(self.inputs(image))[0].max(0)
        return int(index), float(confidence)

    @torch.no_grad()
    def segment(self, image: np.ndarray) -> np.ndarray:
        """H×W class ids."""
        ids: np.ndarray = np.empty(image.shape[:2], np.uint8)
        height, width = self.tile or ids.shape
        for rows, kept_rows in _tiles(ids.shape[0], height):
            for columns, kept_columns in _tiles(ids.shape[1], width):
                piece, kept = image[rows, columns], (kept_rows, kept_columns)
                ids[rows, columns][kept] = _best_classes(self.logits(piece), piece.shape[:2])[kept]
        return ids

    @torch.no_grad()
    def logits(self, image: np.ndarray) -> Tensor:
        """K×h×w, at the size of the network's input."""
        inputs = self.inputs(image)
        sizes = dict.fromkeys(("ori_shape", "img_shape"), inputs.shape[2:])
        return self.trained.model.inference(inputs, [sizes])[0]

    def inputs(self, image: np.ndarray) -> Tensor:
        preparation = self.preparation
        if preparation.antialias and (size := preparation.size_for(*image.shape[:2])):
            # With no float copy of a large image; the width first, as in an exported graph.
            resampling = Image.Resampling[preparation.mode.upper()]
            narrowed = Image.fromarray(image).resize((size[1], len(image)), resampling)
            image = np.array(narrowed.resize(size[::-1], resampling))
        return preparation(torch.from_numpy(image)[None].to(self.trained.device))


def _tiles(length: int, tile: int) -> Iterator[tuple[slice, slice]]:
    """Each tile, and the part of it that is kept. Later tiles write over earlier ones' edges."""
    margin = tile // _OVERLAP
    last = max(length - tile, 0)
    for start in (*range(0, last, tile - 2 * margin), last):
        yield slice(start, start + tile), slice(margin if start else 0, None)


def _best_classes(logits: Tensor, size: tuple[int, ...]) -> np.ndarray:
    """The argmax of bilinearly resized logits, a strip of rows at a time."""
    (classes, rows, _), (height, width) = logits.shape, size
    places = ((torch.arange(height, device=logits.device) + 0.5) * rows / height - 0.5).clamp(0)
    strips = []
    for strip in places.split(max(_STRIP // (classes * width), 1)):
        above = strip.long()
        below = (above + 1).clamp(max=rows - 1)
        mixed = logits[:, above].lerp(logits[:, below], (strip - above)[:, None])
        strips.append(F.interpolate(mixed, width, mode="linear").max(0).indices.byte().cpu())
    return torch.cat(strips).numpy()

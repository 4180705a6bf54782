"""Endless sample orders that can be read at any position without replaying what came before."""

from typing import Any

import numpy as np
from scipy.special import softmax

from mmuda.datasets.class_counts import class_counts
from mmuda.registry import DATA_SAMPLERS
from mmuda.utils.errors import UserError


class SeekableSampler:
    """An order made of equally long blocks, each drawn from the seed and its number alone."""

    def __init__(self, seed: int, block_size: int) -> None:
        self.seed = seed
        self.block_size = block_size
        self._block_number = -1
        self._block = np.empty(0, int)

    def draw_block(self, rng: np.random.Generator) -> np.ndarray:
        raise NotImplementedError

    def index_at(self, position: int) -> int:
        return int(self.drawn_at(position))

    def accepts(self, position: int, sample: dict) -> bool:
        """If not, the sample is augmented afresh, up to ten times."""
        return True

    def drawn_at(self, position: int) -> Any:
        number, offset = divmod(position, self.block_size)
        if number != self._block_number:
            self._block = self.draw_block(np.random.default_rng([self.seed, number]))
            self._block_number = number
        return self._block[offset]


@DATA_SAMPLERS.register_module()
class ShuffleSampler(SeekableSampler):
    """Every sample once per epoch."""

    def __init__(self, dataset: Any, seed: int) -> None:
        super().__init__(seed, len(dataset))

    def draw_block(self, rng: np.random.Generator) -> np.ndarray:
        return rng.permutation(self.block_size)


@DATA_SAMPLERS.register_module()
class ClassBalancedSampler(SeekableSampler):
    """Draws a class, favouring those seen in few of the block's images so far, then an image."""

    def __init__(self, dataset: Any, seed: int, block_size: int = 3000) -> None:
        super().__init__(seed, block_size)
        presence = class_counts(dataset)[:, :-1] > 0
        self.presence = presence[:, presence.any(0)]  # a class with no image cannot be drawn
        if not self.presence.size:
            raise UserError("No mask of the source has a labelled pixel. Check the label files.")

    def draw_block(self, rng: np.random.Generator) -> np.ndarray:
        images_with = [np.flatnonzero(column) for column in self.presence.T]
        queues: list[list[int]] = [[] for _ in images_with]
        counts = np.zeros(len(queues))
        drawn = []
        for _ in range(self.block_size):
            odds = 1 / np.log(1.01 + counts / max(counts.sum(), 1))
            chosen = rng.choice(len(odds), p=odds / odds.sum())
            if not queues[chosen]:
                queues[chosen] = rng.permutation(images_with[chosen]).tolist()
            drawn.append(queues[chosen].pop())
            counts += self.presence[drawn[-1]]
        return rng.permutation(drawn)


@DATA_SAMPLERS.register_module()
class RareClassSampler(SeekableSampler):
    """DAFormer's: a class with probability softmax((1 − its share) / temperature), then an image.

    Args:
        image_share: the class must cover more than this of the image; 3,000 pixels of GTA5's.
            A class that does so in no image is drawn from all the images that have it.
        crop_share: and of the crop; 1,500 pixels of 512 × 512.
    """

    def __init__(
        self,
        dataset: Any,
        seed: int,
        temperature: float = 0.01,
        image_share: float = 3000 / (1914 * 1052),
        crop_share: float = 1500 / 512**2,
    ) -> None:
        super().__init__(seed, block_size=1000)
        if temperature <= 0:
            raise ValueError(f"temperature must be above 0, not {temperature}")
        counts = class_counts(dataset).astype(float)
        enough = counts[:, :-1] > image_share * counts.sum(1, keepdims=True)
        self._is_small = ~enough.any(0)
        enough |= self._is_small & (counts[:, :-1] > 0)
        self.classes = np.flatnonzero(enough.any(0))
        if not self.classes.size:
            raise UserError("No mask of the source has a labelled pixel. Check the label files.")
        self.images = {index: np.flatnonzero(enough[:, index]) for index in self.classes}
        shares = counts.sum(0)[self.classes] / counts[:, :-1].sum()
        self.odds, self.crop_share = softmax((1 - shares) / temperature), crop_share

    def draw_block(self, rng: np.random.Generator) -> np.ndarray:
        classes = rng.choice(self.classes, self.block_size, p=self.odds)
        return np.array([(rng.choice(self.images[index]), index) for index in classes])

    def index_at(self, position: int) -> int:
        return int(self.drawn_at(position)[0])

    def accepts(self, position: int, sample: dict) -> bool:
        if "data_samples" not in sample:
            return True
        drawn = self.drawn_at(position)[1]
        of_class = sample["data_samples"].gt_sem_seg.data == drawn
        least = 0 if self._is_small[drawn] else self.crop_share * of_class.numel()
        return bool(of_class.sum() > least)

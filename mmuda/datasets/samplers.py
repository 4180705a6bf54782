"""Endless sample orders that can be read at any position without replaying what came before."""

from typing import Any

import numpy as np

from mmuda.datasets.class_presence import class_presence
from mmuda.errors import UserError
from mmuda.registry import DATA_SAMPLERS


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
        number, offset = divmod(position, self.block_size)
        if number != self._block_number:
            self._block = self.draw_block(np.random.default_rng([self.seed, number]))
            self._block_number = number
        return int(self._block[offset])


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
        presence = class_presence(dataset)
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

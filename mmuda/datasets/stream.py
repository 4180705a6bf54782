"""One domain's training batches, as a function of the seed and the position."""

import copy
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from mmengine.dataset import default_collate, pseudo_collate
from torch.utils.data import DataLoader, Dataset

from mmuda.datasets.samplers import SeekableSampler, ShuffleSampler
from mmuda.utils import ranks
from mmuda.utils.seeding import derive_seed, seeded
from mmuda.utils.signals import outlive_stop_signals

_RETRIES = 10


class Stream(Dataset):
    """Item n is the n-th sample of a stage, augmented on a seed of its own."""

    def __init__(self, dataset: Any, sampler: SeekableSampler, seed: int) -> None:
        self.dataset = dataset
        self.sampler = sampler
        self.seed = seed
        self.gives_indices = False

    def __getitem__(self, position: int) -> dict:
        with seeded(derive_seed(self.seed, position)):
            for _ in range(1 + _RETRIES):
                sample = self.dataset[self.sampler.index_at(position)]
                if self.sampler.accepts(position, sample):
                    break
        return sample

    def __getitems__(self, positions: Sequence[int]) -> dict:
        """A collated batch."""
        if getattr(self.dataset, "is_ready_made", False):  # per sample, it would outweigh a LeNet
            batch = self.dataset.batch([*map(self.index_at, positions)])
        else:
            samples = [self[position] for position in positions]
            batch = (pseudo_collate if "data_samples" in samples[0] else default_collate)(samples)
        if self.gives_indices:
            batch["indices"] = torch.tensor([*map(self.index_at, positions)])
        return batch

    def index_at(self, position: int) -> int:
        return self.sampler.index_at(position)

    def batches(self, batch_size: int, steps: range, num_workers: int = 0) -> Iterator[dict]:
        """This rank's share of the batches of `steps`. Nothing before them is read."""
        first, stop = steps.start * batch_size, steps.stop * batch_size
        return iter(
            DataLoader(
                self,
                batch_size // ranks.count(),
                sampler=range(first + ranks.index(), stop, ranks.count()),
                worker_init_fn=outlive_stop_signals,
                num_workers=num_workers,
                collate_fn=_as_it_is,
                generator=torch.Generator(),  # making an iterator would draw from the global one
            )
        )


class RecurringStream(Stream):
    """The first `views` samples of a stream, again and again, so their features can be cached.

    Args:
        order_seed: shuffles each round. Streams that share it and `views` stay paired.
    """

    def __init__(self, stream: Stream, views: int, order_seed: int) -> None:
        super().__init__(stream.dataset, stream.sampler, stream.seed)
        self.views, self._order = views, ShuffleSampler(range(views), order_seed)
        self._made: dict[int, dict] = {}

    def __getitem__(self, position: int) -> dict:
        if (view := self._order.index_at(position)) not in self._made:
            self._made[view] = super().__getitem__(view)
        return copy.deepcopy(self._made[view])  # The preprocessor changes samples in place.

    def index_at(self, position: int) -> int:
        return super().index_at(self._order.index_at(position))


def _as_it_is(batch: Any) -> Any:
    return batch

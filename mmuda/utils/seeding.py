"""Random streams named by what they are for, so that none depends on what ran before."""

import hashlib
import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


def derive_seed(*key: int | str) -> int:
    """A 64-bit seed that depends on every part of `key` and on nothing else."""
    return int.from_bytes(hashlib.blake2b(repr(key).encode(), digest_size=8).digest(), "little")


def seed_host(seed: int) -> None:
    """Seed the global generators of Python, NumPy and torch's CPU side."""
    random.seed(seed)
    np.random.seed(divmod(seed, 2**32))
    torch.default_generator.manual_seed(seed)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Run a block on its own seed, and put the global generators back afterwards."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    torch_state = torch.get_rng_state()
    seed_host(seed)
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
        torch.set_rng_state(torch_state)


def seed_all(seed: int) -> None:
    """So that dropout does not depend on validation, on resuming or on the method before."""
    seed_host(seed)
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed(seed)

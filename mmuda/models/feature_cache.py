"""What frozen layers made of each image, found again by the image's content."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor

from mmuda.files import cache_folder, replacing
from mmuda.utils.errors import NoRoomError

_KEPT_BYTES = 4 * 2**30


def digest(tensors: Iterable[Tensor], salt: str = "") -> str:
    hashed = hashlib.sha256(salt.encode())
    for tensor in tensors:
        hashed.update(repr((tensor.shape, tensor.dtype)).encode())
        hashed.update(tensor.detach().contiguous().view(torch.uint8).numpy().data)
    return hashed.hexdigest()[:32]


@dataclass
class _Store:
    held: dict[str, Tensor] = field(default_factory=dict)
    used: int = 0
    folder: Path | None = None


_shared: ContextVar[_Store | None] = ContextVar("shared", default=None)


@contextmanager
def sharing_features(keep: bool = False) -> Iterator[None]:
    """The caches that are made inside it hold one store, and one budget, between them.

    Args:
        keep: also keep the features in the user's cache folder, for later commands.
    """
    token = _shared.set(_shared.get() or _Store(folder=_pruned_folder() if keep else None))
    try:
        yield
    finally:
        _shared.reset(token)


def _pruned_folder() -> Path:
    """The folder of kept features, less the oldest files if it has grown too large."""
    folder = cache_folder() / "features"
    with suppress(OSError):  # Another run may be pruning it too.
        files = [(path.stat(), path) for path in folder.iterdir()]
        total = 0
        for status, path in sorted(files, key=lambda file: -file[0].st_mtime):
            if (total := total + status.st_size) > _KEPT_BYTES:
                path.unlink()
    return folder


class FeatureCache:
    """Gives the same values whether or not it had them: all are rounded to float16.

    Args:
        megabytes: once so much is held, nothing is added. Evicting would miss throughout an epoch.
        folder: also keep what is held there, for other runs.
    """

    def __init__(self, megabytes: float, folder: str | None = None) -> None:
        self.budget = int(megabytes * 2**20)
        self._store = _shared.get() or _Store()
        self.folder = Path(folder).expanduser() if folder else self._store.folder
        self._held = self._store.held

    def __deepcopy__(self, memo: Any) -> Self:
        return self  # a teacher shares its student's

    def features(
        self, images: Tensor, compute: Callable[[Tensor], Tensor], identity: str, chunk: int
    ) -> Tensor:
        """`compute(images)`, where `identity` stands for all else that its result depends on.

        It is always given `chunk` images, since kernels round differently at other batch sizes.
        """
        keys = [digest([image], identity) for image in images]
        found = {key: value for key in keys if (value := self._find(key)) is not None}
        missing = list({key: row for row, key in enumerate(keys) if key not in found}.values())
        for start in range(0, len(missing), chunk):
            rows = missing[start : start + chunk]
            computed = compute(images[rows + rows[:1] * (chunk - len(rows))])
            for row, value in zip(rows, computed, strict=False):
                found[keys[row]] = value.to(torch.float16, copy=True).contiguous()
                if self._hold(keys[row], found[keys[row]]):
                    self._write(keys[row])
        return torch.stack([found[key].to(images.dtype) for key in keys])

    def _find(self, key: str) -> Tensor | None:
        if key in self._held or not self.folder:
            return self._held.get(key)
        try:
            value = safetensors.torch.load((self.folder / key).read_bytes())["features"]
        except (OSError, SafetensorError):
            return None
        with suppress(OSError):  # Pruning spares the newest files.
            os.utime(self.folder / key)
        self._hold(key, value)
        return value

    def _hold(self, key: str, value: Tensor) -> bool:
        if fits := self._store.used + value.nbytes <= self.budget:
            self._held[key] = value
            self._store.used += value.nbytes
        return fits

    def _write(self, key: str) -> None:
        if self.folder:
            path = self.folder / key
            with suppress(OSError, NoRoomError), replacing(path, durable=False) as scratch:
                scratch.write_bytes(safetensors.torch.save({"features": self._held[key]}))

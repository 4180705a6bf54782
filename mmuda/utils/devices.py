"""The device that models run on."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar

import mmengine.device
import torch

from mmuda.utils.errors import UserError

_chosen: ContextVar[str | None] = ContextVar("device", default=None)


def get_device() -> str:
    """The kind of device that `on_device` chose, or else the best that this machine has."""
    return _chosen.get() or mmengine.device.get_device()


@contextmanager
def on_device(device: str | None) -> Iterator[None]:
    """Models that are built inside the block go to `device`. None leaves the choice as it is."""
    kind, _, index = (require_device(device) if device else get_device()).partition(":")
    token = _chosen.set(kind)
    try:
        with torch.cuda.device(int(index)) if index else nullcontext():
            yield
    except torch.OutOfMemoryError as error:
        raise UserError(
            "The GPU ran out of memory. To train, add --cfg-options train_cfg.micro_batch_size=1, "
            "which splits each batch, or lower --batch-size. To predict, add --tile 512x512. "
            f"--device cpu needs neither.\n{error}"
        ) from error
    finally:
        _chosen.reset(token)


def require_device(device: str) -> str:
    """Return `device` as torch spells it, if this machine has it."""
    name, gpus = str(device).lower(), torch.cuda.device_count()
    if not re.fullmatch(r"cpu|mps|cuda(:\d+)?", name):
        raise UserError(f"--device is cpu, cuda, cuda:N or mps, not {device!r}.")
    present = ["cpu", *(f"cuda:{index}" for index in range(gpus))]
    if torch.backends.mps.is_available():
        present.append("mps")
    if name not in present and not (name == "cuda" and gpus):
        raise UserError(f"There is no --device {name} here. PyTorch finds: {', '.join(present)}.")
    return name

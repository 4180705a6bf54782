"""The checkpoint format: plain tensors and values, so it opens with `weights_only=True`."""

import io
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from mmuda.datasets.configs import dataset_configs
from mmuda.files import replacing
from mmuda.models.weights import read_weights_file, tensors_in
from mmuda.utils.errors import DamagedFileError, UserError

FORMAT_VERSION = 2  # the latest that is read; a checkpoint that stands alone is still of version 1
_LEAST_HALVED = 2**16  # values in a tensor


def write_checkpoint(path: Path, content: Mapping[str, Any]) -> None:
    with replacing(path) as scratch:
        save_plain(scratch, {"format_version": 1, **content})


def adopt_checkpoint(
    origin: Path, place: Path, config: Mapping[str, Any], method: str, untrained: Path | None = None
) -> None:
    """Write the checkpoint `origin` of another run at `place`, as the run of `config` would have.

    With `untrained`, it gets the weights of that file, as those of a run with no iteration.
    """
    content = read_checkpoint(origin)
    meta, stages = content["meta"], config["train_cfg"].values()
    meta |= {"config": config, "method": method}
    meta["total_iterations"] = sum(s.get("iters", 0) for s in stages if isinstance(s, Mapping))
    tested = (dataset.get("pipeline") for dataset in dataset_configs(config.get("test_dataloader")))
    meta["preprocessing"]["test_pipeline"] = next(tested, config.get("test_pipeline"))
    content["training"]["guards"] = {}
    if untrained:
        meta |= {"iteration": 0, "total_iterations": 0}
        content |= {"state_dict": read_checkpoint(untrained)["state_dict"], "training": None}
    else:  # The config may prepare the target in another way, and then says how.
        meta["input_spec"] = None
    write_checkpoint(place, content)


def save_plain(path: Path, content: Mapping[str, Any]) -> None:
    buffer = io.BytesIO()  # torch's own writer does not say why a write failed
    torch.save(plain(content), buffer)
    path.write_bytes(buffer.getbuffer())


def compact_weights(model: torch.nn.Module) -> dict[str, torch.Tensor]:
    """Its `state_dict`, with large frozen weights in float16 where that loses nothing."""
    state = model.state_dict()
    for name, weight in model.named_parameters():
        is_large = not weight.requires_grad and weight.numel() >= _LEAST_HALVED
        if is_large and torch.equal(half := weight.detach().half(), weight):
            state[name] = half
    return state


def read_checkpoint(path: Path) -> dict[str, Any]:
    """A checkpoint of ours, or any file of bare weights, as `state_dict` and `meta`."""
    content = read_weights_file(path)
    if "format_version" not in content:
        return {"state_dict": tensors_in(content), "meta": {}}
    if content["format_version"] > FORMAT_VERSION:
        raise UserError(
            f"{path} has format version {content['format_version']}, and this mmuda reads up to "
            f"{FORMAT_VERSION}. Upgrade mmuda."
        )
    if base := content.pop("base", None):
        if not (whole := path.with_name(Path(base).name)).is_file():
            raise DamagedFileError(
                f"{path} is a snapshot that shares weights with {whole.name}. Put that beside it."
            )
        content["state_dict"] = read_weights_file(whole)["state_dict"] | content["state_dict"]
        content["format_version"] = 1
    return content


def checkpoints_in(work_dir: Path) -> list[Path]:
    """A work folder's checkpoints, earliest first."""
    found = (path for path in work_dir.glob("iter_*.pth") if re.fullmatch(r"iter_\d+", path.stem))
    return sorted(found, key=iteration_of)


def iteration_of(checkpoint: Path) -> int:
    return int(checkpoint.stem.removeprefix("iter_"))


def plain(value: Any) -> Any:
    """`value` in built-in types and CPU tensors. Anything else, such as a class, becomes text."""
    if isinstance(value, torch.Tensor):
        return value.detach().cpu().contiguous()
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(plain(item) for item in value)
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return value if value is None or type(value) in (bool, int, float, str) else str(value)

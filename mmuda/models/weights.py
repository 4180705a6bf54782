"""Reading weight files without running them, and loading them only where they fit."""

import re
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from mmuda.utils.compat import only_inert_objects
from mmuda.utils.errors import DamagedFileError, UserError, some


def read_weights_file(path: Path) -> dict[str, Any]:
    """The content of a `.safetensors` file, or the plain values of a `torch.save` file."""
    if not path.is_file():
        raise UserError(f"{path} is not a file. Give the path of a checkpoint.")
    objects: list[str] = []
    try:
        if path.suffix == ".safetensors":
            content = safetensors.torch.load_file(path)
        else:
            _check_sums(path)
            with only_inert_objects(path) as objects:
                content = torch.load(path, map_location="cpu", weights_only=True)
    except PermissionError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    except Exception as error:  # the unpickler raises almost anything on a damaged file
        if objects := re.findall(r"GLOBAL ([\w.]+)", str(error)) or objects:
            raise _holds_object(path, objects[0]) from error
        raise DamagedFileError(
            f"{path} is damaged, or is no file of weights ({type(error).__name__}). "
            "Copy or download it again."
        ) from error
    if objects and not _has_plain_weights(content):
        raise _holds_object(path, objects[0])
    if not isinstance(content, dict):
        raise UserError(f"{path} holds a {type(content).__name__}, not a dict of weights.")
    return content


def _has_plain_weights(content: Any) -> bool:
    """If so, objects beside them are settings. Otherwise the network itself was pickled."""
    if not isinstance(content, Mapping):
        return False
    parts = [content[key] for key in ("state_dict", "model") if key in content] or content.values()
    return any(isinstance(part, Tensor) or _has_plain_weights(part) for part in parts)


def _holds_object(path: Path, name: str) -> UserError:
    return UserError(
        f"{path} holds the Python object {name}, and objects are never unpickled. If you trust "
        "the file, save its state_dict alone."
    )


def _check_sums(path: Path) -> None:
    """torch does not, and would load altered bytes as weights. Its old format has no sums."""
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if any(entry.CRC for entry in archive.infolist()) and (bad := archive.testzip()):
                raise zipfile.BadZipFile(bad)


def tensors_in(content: Mapping[str, Any]) -> dict[str, Tensor]:
    """The weights in another program's file."""
    nested = (content.get(key) for key in ("state_dict", "model"))
    state = next((part for part in nested if isinstance(part, Mapping)), content)
    return {
        str(key).removeprefix("module."): value
        for key, value in state.items()
        if isinstance(value, Tensor)
    }


def load_exactly(module: nn.Module, weights: Mapping[str, Tensor], origin: str) -> None:
    """Load `weights`; any tensor missing, left over or of another shape is an error."""
    wanted = module.state_dict()
    problems = {
        # Files from before PyTorch 0.4.1, torchvision's v1 weights among them, lack the counter.
        "missing": [k for k in wanted if k not in weights and "num_batches_tracked" not in k],
        "left over": [k for k in weights if k not in wanted],
        "of another shape": [
            f"{k} {list(weights[k].shape)} for {list(tensor.shape)}"
            for k, tensor in wanted.items()
            if k in weights and weights[k].shape != tensor.shape
        ],
    }
    lines = [f"\n  {len(keys)} {kind}: {some(keys, 3)}" for kind, keys in problems.items() if keys]
    if lines:
        raise UserError(
            f"The weights in {origin} do not fit this {type(module).__name__}:{''.join(lines)}\n"
            "Use weights and a config of the same network."
        )
    # Some mmseg backbones rename keys when a dict has no version record, so it is kept.
    wanted.update(weights)
    module.load_state_dict(wanted)

"""Reading weight files without running them, and loading them only where they fit."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from mmuda.errors import UserError, some


def read_weights_file(path: Path) -> dict[str, Any]:
    """The content of a `.safetensors` file, or of a `torch.save` file of plain values."""
    if not path.is_file():
        raise UserError(f"{path} is not a file. Give the path of a checkpoint.")
    try:
        if path.suffix == ".safetensors":
            content = safetensors.torch.load_file(path)
        else:
            content = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # the unpickler raises almost anything on a damaged file
        raise UserError(
            f"{path} cannot be read as weights ({type(error).__name__}). It is damaged, or it "
            "holds Python objects, which are never unpickled: save its state_dict alone."
        ) from error
    if not isinstance(content, dict):
        raise UserError(f"{path} holds a {type(content).__name__}, not a dict of weights.")
    return content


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

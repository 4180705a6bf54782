"""An adapted network's weights, under the keys of the user's own class."""

from pathlib import Path
from typing import Any

import safetensors.torch

from mmuda.models.own.wrappers import PREFIX
from mmuda.runs.checkpoints import read_checkpoint, save_plain
from mmuda.runs.input_spec import InputSpec
from mmuda.utils.errors import UserError


def write_state_dict(file: Path, path: Path, ending: str) -> dict[str, Any]:
    """Save the weights of the checkpoint `file` to `path`, in the form that `ending` calls for.

    The network is not built. Returns how images must be prepared, as `input`.
    """
    checkpoint = read_checkpoint(file)
    model = checkpoint["meta"].get("config", {}).get("model", {})
    if "spec" not in model:
        raise UserError(
            "A state_dict file is for a PyTorch network that you gave as --model. For this run, "
            "use --format onnx or mmseg, as in --out model.onnx."
        )
    weights = {key.removeprefix(PREFIX): value for key, value in checkpoint["state_dict"].items()}
    if ending == ".safetensors":  # It refuses tensors that share their memory.
        copies = {key: value.clone() for key, value in weights.items()}
        safetensors.torch.save_file(copies, path, {"format": "pt"})
    else:
        save_plain(path, weights)
    return {"input": _described(InputSpec.from_dict(checkpoint["meta"]["input_spec"]), model)}


def _described(spec: InputSpec, model: dict[str, Any]) -> str:
    mean, std = (
        " ".join(f"{x / 255:.4g}" for x in own[: model["bands"]]) for own in (spec.mean, spec.std)
    )
    steps = ["scaled to 0 to 1"]
    if spec.scaling and not spec.scaling.is_plain:
        limits = zip(spec.scaling.bands, spec.scaling.low, spec.scaling.high, strict=True)
        steps[0] += (
            f" ({', '.join(f'band {b} from {low:g} to {high:g}' for b, low, high in limits)})"
        )
    if spec.size:
        steps.append(f"resized to {spec.size[1]}×{spec.size[0]} with Pillow's {spec.mode} filter")
    if spec.is_bgr:
        steps.append("put in the order blue, green, red")
    steps.append(f"normalised with the mean {mean} and std {std}")
    if spec.windows:
        steps.append(f"predicted in windows of {spec.windows.size[1]}×{spec.windows.size[0]}")
    if (model.get("multiple") or 1) > 1:
        steps.append(
            f"padded with zeros below and to the right to a multiple of {model['multiple']}"
        )
    return f"The run's scores are for images that are {', then '.join(steps)}."

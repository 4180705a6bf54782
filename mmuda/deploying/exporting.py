"""`mmuda export`."""

from pathlib import Path
from typing import Any

from mmuda.deploying.to_state_dict import write_state_dict
from mmuda.errors import UserError
from mmuda.files import StrPath, explaining_full_disk
from mmuda.storage.trained import Trained
from mmuda.storage.work_folder import make_folder


def export(
    run: StrPath,
    out: StrPath,
    *,
    format: str = "onnx",
    size: tuple[int, int] | None = None,
    images: StrPath | None = None,
    int8: bool = False,
) -> dict[str, Any]:
    """Write a model that runs without mmuda.

    Args:
        run: a work folder or a checkpoint.
        out: the file to write, or the folder for mmseg's config and checkpoint.
        format: "onnx", "mmseg", or "state_dict" for a network that was given as `model`.
        size: width and height of a float input, in place of the preprocessing.
        images: a folder to check and calibrate the ONNX file on; the run's target by default.
        int8: quantise the ONNX file's weights and activations to 8 bits.

    Returns:
        The `files` and their `megabytes`. An ONNX file also has its `agreement` with `predict`,
        and its `milliseconds` per image on this CPU.

    Raises:
        UserError: if the format does not fit the run, or the ONNX file fails its check.

    Examples:
        >>> mmuda.export("run", "model.onnx")
    """
    out = Path(out)
    if format not in ("onnx", "mmseg", "state_dict"):
        raise UserError(f"--format is onnx, mmseg or state_dict, not {format!r}.")
    if format != "onnx" and (size or images or int8):
        raise UserError("--size, --images and --int8 are for --format onnx.")
    if size and min(size) < 16:
        raise UserError(f"--size needs 16 pixels a side or more, not {size[0]}x{size[1]}.")
    if format == "onnx" and (out.is_dir() or (out.exists() and out.suffix != ".onnx")):
        raise UserError(f"--out {out} exists and is no ONNX file. Give a name such as model.onnx.")
    with explaining_full_disk(out):
        if format == "state_dict":
            _require_new(out)
            make_folder(out.parent, "--out")
            outcome = {"files": [out], **write_state_dict(Path(run), out)}
        elif format == "mmseg":
            from mmuda.deploying.to_mmseg import write_stock_model

            outcome = {"files": write_stock_model(Trained(run, "cpu"), out)}
        else:
            from mmuda.deploying.to_onnx import write_onnx

            trained, folder = Trained(run, "cpu"), Path(images) if images else None
            make_folder(out.parent, "--out")
            check = write_onnx(trained, out, size and (size[1], size[0]), folder, int8)
            outcome = {"files": [out], **check}
    return outcome | {"megabytes": sum(file.stat().st_size for file in outcome["files"]) / 1e6}


def _require_new(out: Path) -> None:
    """The file might be the user's only copy of the weights that they started from."""
    if out.exists():
        raise UserError(f"--out {out} exists, and weights are never replaced. Give another name.")

"""`mmuda export`."""

from pathlib import Path
from typing import Any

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
) -> dict[str, Any]:
    """Write a model that runs without mmuda, and return its `files` and how it was checked.

    Args:
        out: the ONNX file, or the folder for mmseg's config and checkpoint.
        size: width and height of a float input, in place of the preprocessing.
        images: a folder to check the ONNX file on; the run's target by default.
    """
    out = Path(out)
    if format not in ("onnx", "mmseg"):
        raise UserError(f"--format is onnx or mmseg, not {format!r}.")
    if format == "mmseg" and (size or images):
        raise UserError("--size and --images are for --format onnx.")
    if size and min(size) < 16:
        raise UserError(f"--size needs 16 pixels a side or more, not {size[0]}x{size[1]}.")
    if format == "onnx" and (out.is_dir() or (out.exists() and out.suffix != ".onnx")):
        raise UserError(f"--out {out} exists and is no ONNX file. Give a name such as model.onnx.")
    trained = Trained(run, "cpu")
    with explaining_full_disk(out):
        if format == "mmseg":
            from mmuda.deploying.to_mmseg import write_stock_model

            return {"files": write_stock_model(trained, out)}
        from mmuda.deploying.to_onnx import write_onnx

        make_folder(out.parent, "--out")
        check = write_onnx(
            trained, out, size and (size[1], size[0]), Path(images) if images else None
        )
        return {"files": [out], **check}

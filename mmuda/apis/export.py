"""`mmuda export`."""

from pathlib import Path
from typing import Any

from mmuda.deploy.to_state_dict import write_state_dict
from mmuda.files import StrPath, explaining_full_disk
from mmuda.io.outputs import EXPORTS, Origin, OutputFolder, sha256
from mmuda.runs.checkpoints import save_plain
from mmuda.runs.choice import chosen_model
from mmuda.runs.results import checkpoint_of
from mmuda.runs.trained import Trained
from mmuda.runs.work_folder import make_folder
from mmuda.utils.errors import UserError

_FORMATS = {".onnx": "onnx"} | dict.fromkeys((".pt", ".pth", ".safetensors"), "state_dict")


def export(
    run: StrPath,
    out: StrPath,
    *,
    format: str | None = None,
    size: tuple[int, int] | None = None,
    images: StrPath | None = None,
    int8: bool = False,
) -> dict[str, Any]:
    """Write a model that runs without mmuda.

    Args:
        run: a finished work folder, for its chosen model, or a checkpoint.
        out: the file to write, or the folder for mmseg's config and checkpoint. Only an unchanged
            export of the same run is replaced.
        format: "onnx", "mmseg", or "state_dict" for a network that was given as `model`. By
            default the ending of `out` decides: `.onnx`; `.pt`, `.pth` or `.safetensors`; or none,
            for mmseg's folder.
        size: width and height of a float input, in place of the preprocessing.
        images: a folder to check and calibrate the ONNX file on; the run's target by default.
        int8: quantise the ONNX file's weights and activations to 8 bits.

    Returns:
        The `files`, their `format` and `megabytes`, and the `chosen` model. An ONNX file also has
        its `agreement` with `predict`, and its `milliseconds` per image on this CPU.

    Raises:
        UserError: if the run is unfinished, the format does not fit it, another file is in the
            way, or the ONNX file fails its check.

    Examples:
        >>> mmuda.export("run", "model.onnx")
    """
    out = Path(out)
    format = _format_for(out, format)
    if format != "onnx" and (size or images or int8):
        raise UserError("--size, --images and --int8 are for --format onnx.")
    if size and min(size) < 16:
        raise UserError(f"--size needs 16 pixels a side or more, not {size[0]}x{size[1]}.")
    if format != "mmseg" and out.is_dir():
        raise UserError(f"--out {out} is a folder. Give the name of a file, such as model.onnx.")
    chosen, outcome = chosen_model(Path(run)), dict[str, Any]()
    files = [out / "config.py", out / "model.pth"] if format == "mmseg" else [out]
    origin, names = _origin(Path(run), chosen.checkpoint), [file.name for file in files]
    folder = OutputFolder(files[0].parent, record=EXPORTS)
    # A file with no record may be this very export, which shows only once it is made again.
    for name in filter(folder.recorded, names):
        folder.require_replaceable(name, origin)
    with explaining_full_disk(out):
        if format == "state_dict":
            make_folder(out.parent, "--out")
            with folder.writing(out.name, origin) as scratch:
                outcome = write_state_dict(chosen.checkpoint, scratch, out.suffix.lower())
        elif format == "mmseg":
            from mmuda.deploy.to_mmseg import stock_model

            config, weights = stock_model(Trained(chosen.checkpoint, "cpu"))
            make_folder(out, "--out")
            with folder.writing_all(names, origin) as (config_file, weights_file):
                config_file.write_text(config, encoding="utf-8")
                save_plain(weights_file, weights)
        else:
            from mmuda.deploy.to_onnx import has_same_graph, write_onnx

            trained, samples = Trained(chosen.checkpoint, "cpu"), Path(images) if images else None
            make_folder(out.parent, "--out")
            with folder.writing(out.name, origin) as scratch:
                outcome = write_onnx(trained, scratch, size and (size[1], size[0]), samples, int8)
                if not folder.recorded(out.name) and has_same_graph(out, scratch):
                    folder.note(out.name, origin, sha256(out))
    megabytes = sum(file.stat().st_size for file in files) / 1e6
    return {"files": files, "format": format, **outcome, "megabytes": megabytes, "chosen": chosen}


def _format_for(out: Path, given: str | None) -> str:
    if given not in (None, "onnx", "mmseg", "state_dict"):
        raise UserError(f"--format is onnx, mmseg or state_dict, not {given!r}.")
    implied = _FORMATS.get(out.suffix.lower())
    if given and implied and given != implied:
        raise UserError(
            f"A name like {out.name} is for --format {implied}, not {given}. Change one of the two."
        )
    if format := given or implied or ("" if out.suffix else "mmseg"):
        return format
    raise UserError(f"End --out {out} in one of {', '.join(_FORMATS)}, or give --format.")


def _origin(run: Path, checkpoint: Path) -> Origin:
    """A run is known by its own weights, and not by its path.

    So it stays the same when it moves or chooses again, and a new run in its folder is another.
    """
    return Origin(sha256(checkpoint_of(run)) if run.is_dir() else "", sha256(checkpoint))

"""`mmuda predict`."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path

from tqdm import tqdm

from mmuda.deploying.mask_writing import MaskWriter
from mmuda.deploying.pages import Page, pages_of
from mmuda.deploying.predictor import Predictor
from mmuda.errors import NoRoomError, UserError
from mmuda.files import ALL_IMAGE_ENDINGS, VIDEO_ENDINGS, StrPath, list_files
from mmuda.outputs import RECORD, OutputFolder, write_class_predictions
from mmuda.progress import progress_bar
from mmuda.reading.limits import ValueRange, with_range
from mmuda.reading.raster import Raster
from mmuda.reading.rasters import open_raster
from mmuda.reading.scaling import Scaling
from mmuda.storage.trained import Trained
from mmuda.storage.work_folder import make_folder


@dataclass(frozen=True)
class Predicted:
    done: list[Path]
    failures: dict[Path, str]
    warnings: dict[Path, str] = field(default_factory=dict)


def predict(
    run: StrPath,
    inputs: StrPath | Sequence[StrPath],
    out: StrPath,
    *,
    tile: tuple[int, int] | None = None,
    device: str | None = None,
    mask_values: bool = False,
    value_range: ValueRange | None = None,
) -> Predicted:
    """Write masks and overlays, or `predictions.csv`. A bad file is reported and passed over.

    Args:
        run: a work folder or a checkpoint.
        inputs: images, stacks, videos and folders of them.
        out: the folder to write to. Files there that were changed by hand are never replaced.
        tile: the width and height of windows that are each treated as an image.
        mask_values: write the values or colours of the source's masks instead of class ids.
        value_range: the stored values for black and white, or "auto" to measure them on `inputs`.
            By default they are those of the run's target.

    Returns:
        The files that are `done`, and the `failures` and `warnings` with their reasons.

    Raises:
        UserError: if the run cannot be loaded, or there is no input.

    Examples:
        >>> mmuda.predict("run", "photos", "predicted").failures
    """
    out = Path(out)
    places = [Path(p) for p in ([inputs] if isinstance(inputs, str | PathLike) else inputs)]
    if tile and min(tile) < 32:
        raise UserError(f"--tile needs 32 pixels a side or more, not {tile[0]}x{tile[1]}.")
    trained = Trained(run, device)
    segments, names = trained.task == "segmentation", _names(places, out)
    if (tile or mask_values) and not segments:
        raise UserError("--tile and --mask-values are for segmentation, and this run classifies.")
    rasters, spec = _readable(names), trained.input_spec
    if value_range and rasters:
        spec = replace(spec, scaling=with_range(spec.scaling or Scaling(), value_range, rasters))
    predictor = Predictor(trained, tile and (tile[1], tile[0]), spec)
    make_folder(out, "--out")
    if segments:
        _refuse_a_users_folders(out)

    outcome, rows, written = Predicted([], {}), [], dict[Path, Path]()
    total = sum(raster.pages * predictor.work(raster.size) for raster in rasters)
    with progress_bar("Predicting", total) as bar:
        writer = None
        if segments:
            writer = MaskWriter(predictor, OutputFolder(out), mask_values, bar.update)
        for path, name in names.items():
            try:
                raster = open_raster(path)
                file = writer.file_for(raster, name) if writer else name
                if (
                    other := written.setdefault(file.with_suffix("") if writer else file, path)
                ) != path:
                    raise UserError(f"{path} and {other} would share {file}. Rename one.")
                pages = pages_of(raster, spec.scaling)
                if writer:
                    writer.write(raster, pages, name)
                else:
                    rows += [*_class_rows(predictor, raster, pages, name)]
                    bar.update(raster.pages * predictor.work(raster.size))
            except NoRoomError:
                raise
            except UserError as error:
                outcome.failures[path] = str(error)
                tqdm.write(str(error), sys.stderr)
                continue
            outcome.done.append(path)
            if warning := predictor.size_warning(raster.size):
                if not outcome.warnings:
                    tqdm.write(f"Warning: {path} {warning}", sys.stderr)
                outcome.warnings[path] = warning
    if rows:
        write_class_predictions(out, rows)
    return outcome


def _class_rows(
    predictor: Predictor, raster: Raster, pages: Iterable[Page], name: Path
) -> Iterator[tuple[str, str, float]]:
    for number, page in enumerate(pages, 1):
        index, confidence = predictor.classify(page)
        place = name.as_posix() + (f"#{number}" if raster.pages > 1 else "")
        yield place, predictor.trained.classes[index], round(confidence, 4)


def _readable(paths: Iterable[Path]) -> list[Raster]:
    rasters = []
    for path in paths:
        with suppress(UserError):  # It is reported in its turn.
            rasters.append(open_raster(path))
    return rasters


def _names(inputs: Sequence[Path], out: Path) -> dict[Path, Path]:
    """Each image's path within its input; with several folders, from that folder's name on."""
    names, ours = {}, [(out / folder).resolve() for folder in ("masks", "overlays")]
    several = sum(place.is_dir() for place in inputs) > 1
    for place in inputs:
        if not place.is_dir():
            names[place] = Path(place.name)
            continue
        files = [
            file
            for file in list_files(place, ALL_IMAGE_ENDINGS + VIDEO_ENDINGS)
            if not any(map((place / file).resolve().is_relative_to, ours))
        ]
        if not files:
            raise UserError(f"{place} has no images outside --out. Check both folders.")
        names |= {place / file: Path(place.resolve().name * several, file) for file in files}
    return names


def _refuse_a_users_folders(out: Path) -> None:
    """`masks` is a likely name for a user's labels too."""
    for folder in (out / "masks", out / "overlays"):
        if folder.is_dir() and any(folder.iterdir()) and not (out / RECORD).exists():
            raise UserError(f"{folder} holds files that are no predictions. Give another --out.")
    (out / RECORD).touch()

"""`mmuda predict`."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from tqdm import tqdm

from mmuda.datasets.images import read_image, write_png
from mmuda.datasets.palettes import overlay
from mmuda.deploying.predictor import Predictor
from mmuda.deploying.trained import Trained
from mmuda.engine.work_folder import make_folder
from mmuda.errors import UserError
from mmuda.files import IMAGE_ENDINGS, StrPath, explaining_full_disk, list_files
from mmuda.tables import write_csv

_MARK = ".mmuda-predictions"  # in a folder whose masks the next prediction may replace


@dataclass(frozen=True)
class Predicted:
    done: list[Path]
    failures: dict[Path, str]


def predict(
    run: StrPath,
    inputs: StrPath | Sequence[StrPath],
    out: StrPath,
    *,
    tile: tuple[int, int] | None = None,
    device: str | None = None,
) -> Predicted:
    """Write masks and overlays, or `predictions.csv`. A bad file is reported and passed over.

    Args:
        inputs: images and folders of images.
        tile: width and height of the pieces to cut images into.
    """
    out = Path(out)
    names = _names(
        [Path(p) for p in ([inputs] if isinstance(inputs, str | PathLike) else inputs)], out
    )
    if tile and min(tile) < 32:
        raise UserError(f"--tile needs 32 pixels a side or more, not {tile[0]}x{tile[1]}.")
    trained = Trained(run, device)
    segments = trained.task == "segmentation"
    if tile and not segments:
        raise UserError("--tile is for segmentation, and this run classifies.")
    predictor = Predictor(trained, tile and (tile[1], tile[0]))
    make_folder(out, "--out")
    if segments:
        _claim(out)

    rows, failures, written = [], {}, dict[Path, Path]()
    for path, name in tqdm(names.items(), "Predicting", delay=2):
        file = name.with_suffix(".png") if segments else name
        try:
            if file in written:
                raise UserError(f"{path} and {written[file]} would share {file}. Rename one.")
            image = read_image(path)
        except UserError as error:
            failures[path] = str(error)
            tqdm.write(str(error), sys.stderr)
            continue
        written[file] = path
        if segments:
            ids = predictor.segment(image)
            with explaining_full_disk(out):
                write_png(out / "masks" / file, ids)
                write_png(out / "overlays" / file, overlay(image, ids, trained.palette))
        else:
            index, confidence = predictor.classify(image)
            rows.append((name.as_posix(), trained.classes[index], round(confidence, 4)))
    if rows:
        write_csv(out / "predictions.csv", ("path", "label", "confidence"), rows)
    return Predicted(list(written.values()), failures)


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
            for file in list_files(place, IMAGE_ENDINGS)
            if not any(map((place / file).resolve().is_relative_to, ours))
        ]
        if not files:
            raise UserError(f"{place} has no images outside --out. Check both folders.")
        names |= {place / file: Path(place.resolve().name * several, file) for file in files}
    return names


def _claim(out: Path) -> None:
    """`masks` is a likely name for a user's labels too."""
    for folder in (out / "masks", out / "overlays"):
        if folder.is_dir() and any(folder.iterdir()) and not (out / _MARK).exists():
            raise UserError(f"{folder} holds files that are no predictions. Give another --out.")
    (out / _MARK).touch()

"""`mmuda predict`."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path

from tqdm import tqdm

from mmuda.deploy.base import BasePredictor
from mmuda.deploy.layer_files import LayerWriter
from mmuda.deploy.mask_files import MaskWriter
from mmuda.deploy.objects.files import ObjectWriter
from mmuda.deploy.opening import open_predictor
from mmuda.deploy.pages import pages_of
from mmuda.deploy.tables import SharedTable, page_names
from mmuda.files import PREDICTED, StrPath, list_files
from mmuda.io.limits import ValueRange, with_range
from mmuda.io.listing import first_file, images_in, result_names
from mmuda.io.output_names import InputFolder
from mmuda.io.outputs import OutputFolder
from mmuda.io.prediction_table import Pages, PredictionTable
from mmuda.io.raster import Raster
from mmuda.io.rasters import open_raster
from mmuda.io.scaling import Scaling
from mmuda.io.unread import UNREAD_ENDINGS, note_on_unread, why_unread
from mmuda.io.volume_writing import require_regular
from mmuda.runs.choice import Chosen
from mmuda.runs.guesses import GuessRecord
from mmuda.runs.work_folder import make_folder
from mmuda.utils.devices import require_device
from mmuda.utils.errors import NoRoomError, UserError, some
from mmuda.utils.progress import progress_bar

UNFAMILIAR = "unfamiliar.csv"


@dataclass(frozen=True)
class Predicted:
    """What became of each input file.

    Attributes:
        chosen: the model that predicted.
        renamed: the mask or row of each input whose usual name belongs to another input.
        unfamiliar: the images and pages that are like none of the run's, the farthest first. Each
            has its distance from those, as a multiple of the limit.
    """

    done: list[Path]
    failures: dict[Path, str]
    chosen: Chosen
    warnings: dict[Path, str] = field(default_factory=dict)
    renamed: dict[Path, Path] = field(default_factory=dict)
    unfamiliar: dict[str, float] = field(default_factory=dict)


def predict(
    run: StrPath,
    inputs: StrPath | Sequence[StrPath],
    out: StrPath,
    *,
    tile: tuple[int, int] | None = None,
    device: str | None = None,
    mask_values: bool = False,
    value_range: ValueRange | None = None,
    objects: bool = False,
) -> Predicted:
    """Write masks and overlays, or `predictions.csv`. A bad file is reported and passed over.

    Args:
        run: a finished work folder, for its chosen model, a checkpoint, or an exported ONNX file.
        inputs: images, stacks, videos, volumes and folders of them.
        out: the folder to write to. Only unchanged results of the same inputs are replaced.
        tile: the width and height of windows that are each treated as an image.
        mask_values: write the values or colours of the source's masks instead of class ids.
        value_range: the stored values for black and white, or "auto" to measure them on `inputs`.
            By default they are those of the run's target.
        objects: also number and measure the objects, in `objects/`, `objects.csv` and
            `summary.csv`.

    Returns:
        The files that are `done`, the `failures` and `warnings` with their reasons, the `chosen`
        model, the inputs that were `renamed` to keep another input's results, and those that are
        so `unfamiliar` to the model that it probably fails on them.

    Raises:
        UserError: if the run is unfinished or cannot be loaded, or there is no input.

    Examples:
        >>> mmuda.predict("run", "photos", "predicted").failures
    """
    out = Path(out)
    places = [Path(p) for p in ([inputs] if isinstance(inputs, str | PathLike) else inputs)]
    if tile and min(tile) < 32:
        raise UserError(f"--tile needs 32 pixels a side or more, not {tile[0]}x{tile[1]}.")
    device = device and require_device(device)
    predictor, chosen = open_predictor(Path(run), device, tile)
    outcome, rasters = Predicted([], {}, chosen), dict[Path, Raster]()
    segments, folders = predictor.task == "segmentation", _input_folders(places, out)
    if (tile or mask_values or objects) and not segments:
        raise UserError(
            "--tile, --mask-values and --objects are for segmentation, and this run classifies."
        )
    if mask_values and predictor.layered_classes:
        raise UserError(
            "This model's classes overlap, so each gets a mask of 0 and 1. Leave --mask-values out."
        )
    for file in dict.fromkeys(file for own in folders for file in own.files):
        with _reporting(file, outcome):
            raster = open_raster(file)
            if segments and raster.grid:
                require_regular(raster.grid, file)
            rasters[file] = raster
    for file in (place / file for place in places for file in list_files(place, UNREAD_ENDINGS)):
        with _reporting(file, outcome):
            raise UserError(why_unread(file))
    if value_range and rasters:
        scaling = predictor.spec.scaling or Scaling()
        predictor.read_with(with_range(scaling, value_range, [*rasters.values()]))
    make_folder(out, "--out")
    distances = predictor.watch()
    total = sum(raster.pages * predictor.work(raster.size) for raster in rasters.values())
    with progress_bar("Predicting", total) as bar:
        if segments:
            _refuse_a_users_folders(out)
            folder = OutputFolder(out)
            measured = ObjectWriter(predictor, folder) if objects else None
            kind = LayerWriter if predictor.layered_classes else MaskWriter
            writer = kind(predictor, folder, mask_values, bar.update, measured)
            _segment(writer, _among(folders, rasters), rasters, outcome)
            if measured:
                measured.save_tables()
        else:
            _classify(predictor, PredictionTable(out), folders, rasters, outcome, bar.update)
    for file in outcome.done:
        if warning := predictor.size_warning(rasters[file].size):
            if not outcome.warnings:
                tqdm.write(f"Warning: {file} {warning}", sys.stderr)
            outcome.warnings[file] = warning
    if distances:
        _list_unfamiliar(distances, out, outcome)
    return outcome


def _list_unfamiliar(
    distances: Mapping[Path, Sequence[float]], out: Path, outcome: Predicted
) -> None:
    pages = {
        name: distance
        for file in outcome.done
        for name, distance in zip(
            page_names(str(file), len(distances[file])), distances[file], strict=True
        )
    }
    far = sorted((name for name in pages if pages[name] > 1), key=pages.__getitem__, reverse=True)
    outcome.unfamiliar.update({name: round(pages[name], 2) for name in far})
    if far or (out / UNFAMILIAR).exists():
        rows = [{"path": name, "distance": own} for name, own in outcome.unfamiliar.items()]
        table = SharedTable(OutputFolder(out), UNFAMILIAR, ("path", "distance"))
        table.replace({*map(str, outcome.done)}, rows)
    if far:
        tqdm.write(
            f"Warning: the model probably fails on {len(far)} of {len(pages)} images, which are "
            f"far from all that it was trained on: {some(far, 3)}. {out / UNFAMILIAR} lists them. "
            "Look at their results, or adapt a model to such images.",
            sys.stderr,
        )


def _segment(
    writer: MaskWriter,
    folders: Sequence[InputFolder],
    rasters: Mapping[Path, Raster],
    outcome: Predicted,
) -> None:
    names = writer.names(folders, rasters)
    renamed = _renamed(folders, names)
    for file, raster in rasters.items():
        with _reporting(file, outcome):
            writer.write(raster, names[file])
            outcome.done.append(file)
            if file in renamed:
                outcome.renamed[file] = writer.files_for(raster, names[file])[0]


def _classify(
    predictor: BasePredictor,
    table: PredictionTable,
    folders: Sequence[InputFolder],
    rasters: Mapping[Path, Raster],
    outcome: Predicted,
    advance: Callable[[int], object],
) -> None:
    pages, classes = dict[Path, Pages](), predictor.classes
    for file, raster in rasters.items():
        with _reporting(file, outcome):
            found = map(predictor.classify, pages_of(raster, predictor.spec.scaling))
            pages[file] = {
                page: (classes[index], round(confidence, 4))
                for page, (index, confidence) in enumerate(found)
            }
            outcome.done.append(file)
        advance(raster.pages * predictor.work(raster.size))
    if pages:
        folders, guesses = _among(folders, pages), GuessRecord(table.path.parent)
        outcome.renamed.update(_renamed(folders, table.add(folders, pages)))
        guesses.add_list(table.path)


@contextmanager
def _reporting(file: Path, outcome: Predicted) -> Iterator[None]:
    """A problem with one file does not stop the others."""
    try:
        yield
    except NoRoomError:
        raise
    except UserError as error:
        outcome.failures[file] = str(error)
        tqdm.write(str(error), sys.stderr)


def _input_folders(inputs: Sequence[Path], out: Path) -> list[InputFolder]:
    """With several folders, each image's name begins with its folder's."""
    ours = [(out / folder).resolve() for folder in ("masks", "overlays", "objects")]
    several = sum(place.is_dir() for place in inputs) > 1
    folders, single = [], dict[Path, dict[Path, Path]]()
    for place in inputs:
        if not place.is_dir():
            file = first_file(place) if place.is_file() else place
            single.setdefault(place.parent, {}).update(result_names({file: Path(file.name)}))
            continue
        files = {
            place / file: file
            for file in images_in(place)
            if not any(map((place / file).resolve().is_relative_to, ours))
        }
        if not files:
            cure = note_on_unread(place) or "Check both folders."
            raise UserError(f"{place} has no images outside --out. {cure}")
        folders.append(InputFolder(place, result_names(files), several))
    return [*folders, *(InputFolder(parent, files) for parent, files in single.items())]


def _among(folders: Sequence[InputFolder], kept: Mapping[Path, object]) -> list[InputFolder]:
    return [
        replace(own, files={file: name for file, name in own.files.items() if file in kept})
        for own in folders
    ]


def _renamed(folders: Sequence[InputFolder], names: Mapping[Path, Path]) -> dict[Path, Path]:
    usual = {file: name for own in folders for file, name in own.usual_names.items()}
    return {file: name for file, name in names.items() if name != usual[file]}


def _refuse_a_users_folders(out: Path) -> None:
    """`masks` is a likely name for a user's labels too."""
    for folder in (out / "masks", out / "overlays"):
        if folder.is_dir() and any(folder.iterdir()) and not (out / PREDICTED).exists():
            raise UserError(f"{folder} holds files that are no predictions. Give another --out.")
    (out / PREDICTED).touch()

"""`mmuda suggest`."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
import torch

from mmuda.datasets.configs import dataset_configs
from mmuda.datasets.pieces import Piece, named_files
from mmuda.datasets.scenes import picture_of
from mmuda.engine.config import require_count
from mmuda.evaluation.object_scores import predicted_shapes
from mmuda.evaluation.probe import Probe
from mmuda.evaluation.suggestions import most_useful
from mmuda.files import StrPath
from mmuda.io.guess_formats import BY_STEM, IMAGES, WRITERS, Guesses
from mmuda.io.images import write_png
from mmuda.io.listing import result_names
from mmuda.io.rasters import open_raster
from mmuda.io.shapes import Shapes
from mmuda.io.slice_guesses import NamedSlice, write_slice_masks, write_slices
from mmuda.io.tables import write_csv
from mmuda.io.volume_writing import volume_name
from mmuda.models.feature_cache import sharing_features
from mmuda.planner.first_images import first_images
from mmuda.runs.choice import Chosen, chosen_model
from mmuda.runs.guesses import GuessRecord
from mmuda.runs.places import OWN_FOLDERS, Paths, Places, places_of
from mmuda.runs.trained import Trained
from mmuda.runs.work_folder import make_folder
from mmuda.utils.devices import on_device
from mmuda.utils.errors import UserError, some
from mmuda.utils.progress import tracked

# A classifier trains on the saved image itself, so it needs a format that keeps any values.
_SAVED_AS = {"segmentation": ".png", "classification": ".tif"}
_SHOWN_BY_TOOLS = (".jpg", ".jpeg", ".png", ".bmp")


@dataclass(frozen=True)
class Suggestions:
    """The images, most useful first, and the folder or file with the `chosen` model's guesses.

    With no run there is no model, so all but `images` are None. A volume is listed once for each
    of its slices, which `slices.csv` names.
    """

    images: list[Path]
    labels: Path | None = None
    task: str | None = None
    chosen: Chosen | None = None


def suggest(
    run: StrPath | None = None,
    n: int = 5,
    out: StrPath | None = None,
    *,
    format: str = "masks",
    pretrained: StrPath | None = None,
    device: str | None = None,
    **moved: Paths,
) -> Suggestions:
    """Copy the `n` target images that are most worth labelling, with the model's guesses.

    Args:
        run: a finished work folder of `adapt`, for its chosen model, or a checkpoint. Without
            it, the images are varied ones of `target`, and have no guesses.
        out: a new or empty folder.
        format: of a segmentor's guesses: masks, labelme, coco, yolo, cvat or label-studio.
        pretrained: with no run, the weights of the DINOv2-small that compares the images.
        **moved: `target`, `target_masks` and so on, if they have moved since the run.

    Returns:
        Fewer than `n` images if the others are labelled, scored, blank or near-duplicates.

    Raises:
        UserError: if the run is unfinished, `out` holds files, or no image is left to label.

    Examples:
        >>> mmuda.suggest("run", 5, "round1", format="labelme").labels
        >>> mmuda.suggest(target="photos", n=5, out="first").images
    """
    if out is None:
        raise UserError("Give `out`, a new folder for the images.")
    require_count("-n", n)
    folder = Path(out)
    if format not in WRITERS:
        raise UserError(f"--format is {some(WRITERS, 9)}, not {format!r}.")
    if folder.is_dir() and any(folder.iterdir()):
        raise UserError(f"{folder} is not empty, and may hold your labels. Give another --out.")
    places = places_of(**moved)
    with on_device(device), sharing_features(keep=True):
        if run is not None and pretrained is None:
            return _with_guesses(chosen_model(Path(run)), places, n, folder, format)
        if run is not None or places.keys() != {"target"}:
            raise UserError("Give either a RUN or, to start with no model, --target alone.")
        infos = first_images(places["target"], n, pretrained)
    names, _ = _save_images(infos, [*map(Path, places["target"])], folder, format, "segmentation")
    GuessRecord(folder, suggested=True)  # It keeps the copies from counting as target images.
    return Suggestions([folder / IMAGES / name for name in names.values()])


def _with_guesses(
    chosen: Chosen, places: Places, count: int, folder: Path, format: str
) -> Suggestions:
    trained = Trained(chosen.checkpoint, cached=True)
    trained.relocate(places)
    if trained.task == "classification" and format != "masks":
        raise UserError("--format is for segmentation. A classifier's guesses are a CSV file.")
    layered = trained.label_table.layered if trained.label_table else []
    if layered and format == "cvat":
        raise UserError(
            "This run's classes overlap, and CVAT's masks have one class for each pixel. For CVAT, "
            "give --format coco."
        )
    targets, probe = _targets_of(trained), Probe(trained)
    infos = {index: probe.data.target.get_data_info(index) for index in most_useful(probe, count)}
    names, slices = _save_images(infos, targets, folder, format, trained.task, bool(layered))
    record = GuessRecord(folder, suggested=True)
    found = {index: _guess(probe, index) for index in tracked(names, "Guessing")}
    guesses = {names[index]: own.ids for index, own in found.items() if index not in slices}
    if trained.task == "segmentation":
        for index, own in found.items():
            record.add_mask(slices[index].file if index in slices else names[index], own.summed())
        shapes = {names[index]: own for index, own in found.items()}
        about = trained.classes, trained.palette, trained.meta.get("mask_values")
        labels = WRITERS[format](written := Guesses(folder, guesses, *about, shapes, layered))
        write_slice_masks(written, {own: found[index].ids for index, own in slices.items()})
    else:
        labels = folder / "labels.csv"
        rows = [(Path(IMAGES, i).as_posix(), trained.classes[c]) for i, c in guesses.items()]
        write_csv(labels, ("path", "label"), rows)
        record.add_list(labels)
    images = [folder / IMAGES / name for name in names.values()]
    return Suggestions(images, labels, trained.task, chosen)


def _targets_of(trained: Trained) -> list[Path]:
    datasets = list(dataset_configs(trained.stored("train_dataloader").get("target")))
    if not datasets or any(d.type not in OWN_FOLDERS for d in datasets):
        raise UserError(f"{trained.path} is a run on a benchmark. Give a run of `adapt`.")
    return [Path(d.data_root, d.get("images") or d.domain) for d in datasets]


def _save_images(
    infos: Mapping[int, Any],
    targets: Sequence[Path],
    folder: Path,
    format: str,
    task: str,
    overlaps: bool = False,
) -> tuple[dict[int, Path], dict[int, NamedSlice]]:
    """Each is saved under its path in its target folder.

    Returns these paths, and the images that are saved as slices of their whole volumes.
    """
    folders = [place.parent if place.is_file() else place for place in targets]
    files = {file: name for name, file in named_files(folders).items()}
    pieces = {index: _piece_of(info, task) for index, info in infos.items()}
    copied = {index for index, piece in pieces.items() if _is_copied(piece, format)}
    names = {}
    for index, piece in pieces.items():
        name = piece.name(files.get(piece.file) or Path(f"{index}_{piece.file.name}"))
        names[index] = name if index in copied else name.with_suffix(_SAVED_AS[task])
    _refuse_shared_names(names, pieces, task == "segmentation" and format in BY_STEM)
    fits_volumes = (task, format) == ("segmentation", "masks") and not overlaps
    slices = _slices_among(pieces, files) if fits_volumes else {}
    make_folder(folder / IMAGES, "--out")
    for index in names.keys() - slices.keys():
        _save_image(folder / IMAGES / names[index], infos[index], index in copied)
    write_slices(folder, [*slices.values()])
    return names | {index: own.name for index, own in slices.items()}, slices


def _slices_among(pieces: Mapping[int, Piece], files: Mapping[Path, Path]) -> dict[int, NamedSlice]:
    """The pieces that are whole slices of a volume that can be written."""
    names, slices = result_names(files), {}
    for index, (file, page, window) in pieces.items():
        if (grid := open_raster(file).grid) and grid.is_regular and not window:
            slices[index] = NamedSlice(file, volume_name(file, names[file]), page or 0)
    return slices


@torch.no_grad()
def _guess(probe: Probe, index: int) -> Shapes:
    """A classifier's has one id."""
    (batch,) = probe.batches(probe.data.target, [index])
    (output,) = probe.trained.model.test_step(batch)
    if probe.trained.task == "segmentation":
        return predicted_shapes(output, probe.trained.label_table)
    return Shapes(np.asarray(output["scores"].argmax().cpu()))


def _piece_of(info: Mapping[str, Any], task: str) -> Piece:
    """A volume's only slice is a page too, or its mask would be read in the stored order."""
    raster, window = open_raster(info["img_path"]), info.get("window")
    has_pages = raster.pages > 1 or (raster.grid and task == "segmentation")
    page = (info.get("page") or 0) if has_pages else None
    return Piece(
        Path(info["img_path"]), page, window if window and window[2:] != raster.size else None
    )


def _is_copied(piece: Piece, format: str) -> bool:
    """Whether the file itself will do: it is wanted whole, and the labelling tool can show it."""
    raster = open_raster(piece.file)
    is_shown = piece.file.suffix.lower() in _SHOWN_BY_TOOLS and raster.dtype == np.uint8
    return piece == Piece(piece.file) and (format == "masks" or (is_shown and raster.turn == 1))


def _refuse_shared_names(
    names: Mapping[int, Path], pieces: Mapping[int, Piece], by_stem: bool
) -> None:
    """Labels find their images by name, so another name for one of them would not help."""
    first: dict[Path, int] = {}
    for index, name in names.items():
        if (other := first.setdefault(name.with_suffix("") if by_stem else name, index)) != index:
            raise UserError(
                f"{pieces[other].file} and {pieces[index].file} would share one label, since "
                "their names differ only in the extension. Rename one."
            )


def _save_image(path: Path, info: Mapping[str, Any], is_copied: bool) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if is_copied:
        shutil.copyfile(info["img_path"], path)
    elif path.suffix == ".tif":
        raster = open_raster(info["img_path"])
        layout: Any = dict(photometric="minisblack", planarconfig="contig")
        stored = raster.read(info["page"]).squeeze()
        tifffile.imwrite(path, stored, **(layout if raster.bands > 1 else {}))
    else:
        write_png(path, picture_of(info))

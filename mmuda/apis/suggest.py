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
from mmuda.datasets.scenes import picture_of, read_sample
from mmuda.engine.config import require_count
from mmuda.evaluation.probe import Probe
from mmuda.evaluation.suggestions import Looks, choose, thumbnail
from mmuda.files import StrPath
from mmuda.io.guess_formats import BY_STEM, IMAGES, WRITERS, Guesses
from mmuda.io.images import write_png
from mmuda.io.rasters import open_raster
from mmuda.io.tables import write_csv
from mmuda.losses import entropy
from mmuda.models.feature_cache import sharing_features
from mmuda.models.inference import predict_logits
from mmuda.runs.choice import Chosen, chosen_model
from mmuda.runs.guesses import GuessRecord
from mmuda.runs.places import OWN_FOLDERS, Paths, places_of
from mmuda.runs.run_data import spread
from mmuda.runs.trained import Trained
from mmuda.runs.work_folder import make_folder
from mmuda.utils.devices import on_device
from mmuda.utils.errors import UserError, some
from mmuda.utils.progress import tracked

_CANDIDATES = {"segmentation": 500, "classification": 2000}
# A classifier trains on the saved image itself, so it needs a format that keeps any values.
_SAVED_AS = {"segmentation": ".png", "classification": ".tif"}
_SHOWN_BY_TOOLS = (".jpg", ".jpeg", ".png", ".bmp")


@dataclass(frozen=True)
class Suggestions:
    """The images, most useful first, and the folder or file with the `chosen` model's guesses."""

    images: list[Path]
    labels: Path
    task: str
    chosen: Chosen


def suggest(
    run: StrPath,
    n: int,
    out: StrPath,
    *,
    format: str = "masks",
    device: str | None = None,
    **moved: Paths,
) -> Suggestions:
    """Copy the `n` target images that are most worth labelling, with the model's guesses.

    Args:
        run: a finished work folder of `adapt`, for its chosen model, or a checkpoint.
        out: a new or empty folder.
        format: of a segmentor's guesses: masks, labelme, coco, yolo, cvat or label-studio.
        **moved: `target`, `target_masks` and so on, if they have moved since the run.

    Returns:
        Fewer than `n` images if the others are labelled, scored, blank or near-duplicates.

    Raises:
        UserError: if the run is unfinished, `out` holds files, or no image is left to label.

    Examples:
        >>> mmuda.suggest("run", 5, "round1", format="labelme").labels
    """
    require_count("-n", n)
    folder = Path(out)
    if format not in WRITERS:
        raise UserError(f"--format is {some(WRITERS, 9)}, not {format!r}.")
    if folder.is_dir() and any(folder.iterdir()):
        raise UserError(f"{folder} is not empty, and may hold your labels. Give another --out.")
    chosen = chosen_model(Path(run))
    with on_device(device), sharing_features(keep=True):
        trained = Trained(chosen.checkpoint, cached=True)
        trained.relocate(places_of(**moved))
        if trained.task == "classification" and format != "masks":
            raise UserError("--format is for segmentation. A classifier's guesses are a CSV file.")
        files, probe = _names_of_files(trained), Probe(trained)
        indices = _most_useful(probe, n)
        infos = {index: probe.data.target.get_data_info(index) for index in indices}
        pieces = {index: _piece_of(info) for index, info in infos.items()}
        copied = {index for index in indices if _is_copied(pieces[index], format)}
        names = {}
        for index, piece in pieces.items():
            name = piece.name(files.get(piece.file) or Path(f"{index}_{piece.file.name}"))
            names[index] = name if index in copied else name.with_suffix(_SAVED_AS[trained.task])
        _refuse_shared_names(names, pieces, trained.task == "segmentation" and format in BY_STEM)
        make_folder(folder / IMAGES, "--out")
        guesses, record = {}, GuessRecord(folder, suggested=True)
        for index in tracked(indices, "Writing the guesses"):
            name = names[index]
            _save_image(folder / IMAGES / name, infos[index], index in copied)
            guesses[name] = _guess(probe, index)
    if trained.task == "segmentation":
        for name, mask in guesses.items():
            record.add_mask(name, mask)
        about = trained.classes, trained.palette, trained.meta.get("mask_values")
        labels = WRITERS[format](Guesses(folder, guesses, *about))
    else:
        labels = folder / "labels.csv"
        rows = [(Path(IMAGES, i).as_posix(), trained.classes[c]) for i, c in guesses.items()]
        write_csv(labels, ("path", "label"), rows)
        record.add_list(labels)
    return Suggestions([folder / IMAGES / name for name in guesses], labels, trained.task, chosen)


def _names_of_files(trained: Trained) -> dict[Path, Path]:
    """Each target file's relative path."""
    datasets = list(dataset_configs(trained.stored("train_dataloader").get("target")))
    if not datasets or any(d.type not in OWN_FOLDERS for d in datasets):
        raise UserError(f"{trained.path} is a run on a benchmark. Give a run of `adapt`.")
    places = [Path(d.data_root, d.get("images") or d.domain) for d in datasets]
    folders = [place.parent if place.is_file() else place for place in places]
    return {file: name for name, file in named_files(folders).items()}


def _most_useful(probe: Probe, count: int) -> list[int]:
    data = probe.data
    candidates = spread(len(data.target), max(_CANDIDATES[probe.trained.task], count))
    labelled, scored = (_infos(own or ()) for own in (data.labelled_target, data.val_regions))
    looks = Looks.of(probe.trained, [*_infos(data.target, candidates), *labelled])
    rows = choose(
        looks,
        count,
        labelled=range(len(candidates), len(looks.features)),
        barred=[thumbnail(read_sample(info)[0]) for info in scored],
        doubt=(lambda row: _doubt(probe, candidates[row])) if labelled else None,
    )
    if not rows:
        raise UserError("Every target image is labelled, scored or blank, or is like one that is.")
    return [candidates[row] for row in rows]


def _infos(dataset: Any, indices: Sequence[int] | None = None) -> list[dict[str, Any]]:
    return [dataset.get_data_info(index) for index in indices or range(len(dataset))]


@torch.no_grad()
def _doubt(probe: Probe, index: int) -> float:
    """The mean entropy of an image's prediction."""
    model, (batch,) = probe.trained.model, probe.batches(probe.data.target, [index])
    inputs = model.data_preprocessor(batch, False)["inputs"].flatten(0, -4)
    strips = predict_logits(model, inputs, coarse=True).strips()
    return float(torch.cat([entropy(strip) for strip in strips], 1).mean())


@torch.no_grad()
def _guess(probe: Probe, index: int) -> np.ndarray:
    """A mask of class ids, or one id."""
    (batch,) = probe.batches(probe.data.target, [index])
    (output,) = probe.trained.model.test_step(batch)
    if probe.trained.task == "segmentation":
        return np.asarray(output.pred_sem_seg.data[0].byte().cpu())
    return np.asarray(output["scores"].argmax().cpu())


def _piece_of(info: Mapping[str, Any]) -> Piece:
    raster, window = open_raster(info["img_path"]), info.get("window")
    page = info.get("page") if raster.pages > 1 else None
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

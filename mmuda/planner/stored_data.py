"""Data that `adapt` is given in Python, stored in the work folder as ordinary folders."""

import hashlib
import json
import os
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset, IterableDataset, Subset

from mmuda.files import STORED, StrPath, explaining_full_disk, without_ending, write_json
from mmuda.io import in_memory
from mmuda.io.arrays import ARRAY_ENDINGS
from mmuda.io.dicom import is_dicom
from mmuda.io.fingerprints import is_divided_by_255
from mmuda.io.listing import ENDINGS, images_in
from mmuda.io.nnunet import channel_files
from mmuda.io.pairing import MASK_ENDINGS, pair_up
from mmuda.io.tables import write_csv
from mmuda.planner.data.inputs import with_nnunet_sources
from mmuda.planner.earlier_run import EarlierRun
from mmuda.planner.request import Request
from mmuda.runs.guesses import file_digest
from mmuda.runs.places import as_paths
from mmuda.runs.results import holds_training_run
from mmuda.utils.errors import UserError, some

Data = StrPath | Iterable[Any] | Dataset | None

FOLDER = "stored"
_LABELS = "labels.csv"
_MASK_ENDINGS = (*MASK_ENDINGS, *ARRAY_ENDINGS)


@contextmanager
def storing(request: Request, given: Mapping[str, Data]) -> Iterator[Request]:
    """The request with a place for each of `given`. If the block fails, they are removed again."""
    store = _Store(request, given)
    try:
        with explaining_full_disk(store.root):
            stored = store.store_all()
        yield stored
    except BaseException:
        store.undo()
        raise


class _Store:
    """Each folder is named by its content, so that a refused call changes no run's data."""

    def __init__(self, request: Request, given: Mapping[str, Data]) -> None:
        self.root = request.out.resolve() / FOLDER
        self._request = request
        self._places: dict[str, Any] = {
            option: list(data) if isinstance(data, Iterator) else data
            for option, data in given.items()
        }
        self._made: list[Path] = []
        self._classes: list[str] = []
        self._are_bytes = True  # whether all images so far are bytes that were divided by 255

    def store_all(self) -> Request:
        places, rules = self._places, self._request.rules
        if not (places["classes"] is None or _is_path(places["classes"])):
            self._store_classes(places["classes"])
        for role in ("source", "target", "val"):
            if not _names_places(places[role]):
                self._store_images(role)
            elif places[role]:
                self._are_bytes = False
        for option in ("source_masks", "val_masks", "target_masks", "target_labels"):
            if not _names_places(places[option], self._are_labels(option)):
                self._store_labels(option)
        is_new = not (self._request.from_run or holds_training_run(self._request.out))
        if self._are_bytes and is_new and rules.value_range is None:
            rules = replace(rules, value_range=(0, 1))
        return replace(self._request, places=with_nnunet_sources(places), rules=rules)

    def undo(self) -> None:
        for folder in self._made:
            shutil.rmtree(folder, ignore_errors=True)
        with suppress(OSError):
            self.root.rmdir()

    def _are_labels(self, option: str) -> bool:
        """Class names are text, as paths are. A list of them has one for each image."""
        given = self._places[option]
        return (
            option == "target_labels"
            and isinstance(given, list | tuple)
            and 1 < len(given) == len(_order_of(self._folders("target")) or ())
        )

    def _folders(self, role: str) -> tuple[Path, ...]:
        """A round has its earlier run's target."""
        if role == "target" and not self._places[role] and self._request.from_run:
            return as_paths(EarlierRun(self._request.from_run).run.places(role))
        return as_paths(self._places[role])

    def _store_classes(self, names: Any) -> None:
        is_ordered = isinstance(names, Sequence | np.ndarray)
        if not (is_ordered and all(isinstance(name, str) and name.strip() for name in names)):
            raise UserError("Give `classes` as a list of names in the order of their ids.")
        self._classes = [str(name).strip() for name in names]
        if not 2 <= len(self._classes) == len(set(self._classes)):
            raise UserError(
                f"`classes` is {self._classes}. List two names or more, each once, the background "
                "included."
            )
        folder = self._begin("classes")
        write_json(folder / "classes.json", self._classes)
        self._places["classes"] = self._finish(folder) / "classes.json"

    def _store_images(self, role: str) -> None:
        data, option = self._places[role], f"{role}_masks"
        images, masks = self._begin(role), None
        files: list[Path] = []
        originals: list[Path] = []
        mask_files: list[Path] = []
        labels: list[Any] = []
        for index, item in enumerate(_images(data, role)):
            image, label = in_memory.image_and_label(item, name := f"`{role}[{index}]`")
            if _is_path(image) and (
                role != "target" or label is None
            ):  # A path may tell the class.
                originals.append(Path(image).expanduser().absolute())
            files.append(self._write_image(image, _unnamed(images, index), name))
            if role == "target" or label is None:  # The target's labels go no further than this.
                continue
            if _is_mask(label):
                masks = masks or self._begin(option)
                mask_files.append(_write_mask(label, _unnamed(masks, index), f"The mask of {name}"))
            else:
                labels.append(label)
        has_masks = not (self._places[option] is None or role == "target")
        _require_one_label_each(role, len(files), len(mask_files), len(labels), has_masks)
        names = [Path(f"item-{n:06}{_ending(file, ENDINGS)}") for n, file in enumerate(files)]
        if len(originals) == len(files):
            names = _short_names(originals)
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise UserError(f"`{role}` has {some(repeated)} more than once. List each file once.")
        for file, final in zip(files, names, strict=True):
            _move(file, images / final)
        write_json(images / STORED, [name.as_posix() for name in names])
        if labels:
            self._list_labels(images, role, data, dict(zip(names, labels, strict=True)))
        self._places[role] = self._finish(images) / (_LABELS if labels else "")
        if masks:
            for file, image in zip(mask_files, names, strict=True):
                _name_after(file, image)
            self._places[option] = self._finish(masks)

    def _write_image(self, image: Any, stem: Path, name: str) -> Path:
        if _is_path(image):
            self._are_bytes = False
            return _copy(image, stem, name, ENDINGS)
        pixels = in_memory.image_pixels(image, name)
        self._are_bytes = self._are_bytes and is_divided_by_255(pixels)
        return in_memory.write_losslessly(stem, pixels)

    def _store_labels(self, option: str) -> None:
        """Those that are given apart from their images, by position or by name."""
        data, role = self._places[option], option.partition("_")[0]
        places = self._folders(role)
        if len(places) != 1 or not places[0].is_dir():
            raise UserError(
                f"`{option}` is not a folder, so give its images as `{role}`: one folder, list, "
                "array or data set."
            )
        folder = self._begin(option)
        labels: dict[Path, Any] = {}
        originals: dict[Path, Path] = {}
        for number, (key, image, label) in enumerate(_with_images(data, option, places[0])):
            if image in labels:
                raise UserError(f"`{option}` has two labels for {image}. Keep one.")
            if option == "target_labels":
                labels[image] = label
                continue
            labels[image] = _write_mask(label, _unnamed(folder, number), f"`{option}[{key!r}]`")
            if _is_path(label):
                originals[image] = Path(label).expanduser().absolute()
        if not labels:
            raise UserError(f"`{option}` has no label. Give one or more, or leave it out.")
        if option == "target_labels":
            self._list_labels(folder, option, data, {places[0] / i: labels[i] for i in labels})
            self._places[option] = self._finish(folder) / _LABELS
            return
        _require_same_order(originals, option)
        for image, file in labels.items():
            _name_after(file, image)
        self._places[option] = self._finish(folder)

    def _list_labels(
        self, folder: Path, option: str, data: Any, labels: Mapping[Path, Any]
    ) -> None:
        own = _classes_of(data)
        request = self._request
        is_fresh = not (request.from_run or request.model_run) and request.model.model is None
        if own and option == "source" and is_fresh and self._places["classes"] is None:
            self._store_classes(own)
        # Two data sets may number the same names differently.
        numbered = self._classes if self._classes and {*own}.isdisjoint(self._classes) else own
        # A list file reads the name "03" as an id, and an id as the class of that name, if any.
        ids = {name: n for n, name in enumerate(self._classes) if str(n) not in self._classes}
        rows = []
        for image, label in labels.items():
            name = _class_name(label, numbered, f"In `{option}`, the label of {image.name}")
            rows.append((image.as_posix(), ids.get(name, name)))
        write_csv(folder / _LABELS, ("path", "label"), rows)

    def _begin(self, option: str) -> Path:
        folder = self.root / f".{option}.partial"
        shutil.rmtree(folder, ignore_errors=True)  # A killed process may have left it.
        folder.mkdir(parents=True)
        self._made.append(folder)
        return folder

    def _finish(self, partial: Path) -> Path:
        (partial / STORED).touch()
        digest = _digest(partial)
        folder = self.root / f"{partial.stem[1:]}-{digest}"
        if not folder.exists():
            self._made.append(folder)
        elif _digest(folder) == digest:
            shutil.rmtree(partial)
            return folder
        else:
            raise UserError(f"{folder} has changed since it was stored. Move it away.")
        return partial.rename(folder)


def _is_path(given: Any) -> bool:
    return isinstance(given, str | os.PathLike)


def _names_places(given: Any, are_labels: bool = False) -> bool:
    """Whether these are folders and list files, which need no storing."""
    if given is None or _is_path(given):
        return True
    if are_labels or not isinstance(given, list | tuple | set) or not all(map(_is_path, given)):
        return False
    return not any(
        _ending(p, (*ENDINGS, *ARRAY_ENDINGS)) and not p.is_dir() for p in as_paths([*given])
    )


def _items(data: Any, option: str) -> Iterable[Any]:
    if isinstance(data, DataLoader):
        raise UserError(f"`{option}` is a DataLoader, which gives batches. Give its `.dataset`.")
    if isinstance(data, Dataset) and not isinstance(data, IterableDataset):
        if not hasattr(data, "__len__"):
            raise UserError(f"The data set in `{option}` has no length. Give it a `__len__`.")
        return (data[index] for index in range(len(data)))
    if isinstance(data, Mapping | set) or not np.iterable(data):
        raise UserError(
            f"`{option}` is of the type {type(data).__name__}. Give a folder, a list, an array or "
            "a data set."
        )
    return data


def _images(data: Any, role: str) -> Iterable[Any]:
    if (
        isinstance(data, tuple)
        and len(data) == 2
        and isinstance(data[0], in_memory.InMemory | list)
    ):
        raise UserError(
            f"`{role}` could be two images, or images and their labels. Give a list of images, or "
            "`list(zip(images, labels))`."
        )
    is_stack = isinstance(data, np.ndarray | torch.Tensor) and data.ndim == 3
    if is_stack and min(data.shape[::2]) <= in_memory.USUAL_BANDS:
        raise UserError(
            f"`{role}` has the shape {tuple(data.shape)}, which could be one image or several grey "
            "ones. Give a list of images."
        )
    return _items(data, role)


def _with_images(data: Any, option: str, folder: Path) -> Iterator[tuple[Any, Path, Any]]:
    """Each label that is not None, after its key and its image's path in `folder`."""
    order = _order_of([folder])
    role = option.partition("_")[0]
    if isinstance(data, Mapping):
        known: dict[Any, Path] = dict(enumerate(order or ()))
        for image in images_in(folder):
            known |= {image: image, (folder / image).resolve(): image}
        for key, label in data.items():
            keys = [Path(key), *as_paths(key)] if _is_path(key) else [key]
            if not (found := [known[own] for own in keys if own in known]):
                raise UserError(
                    f"`{option}` has the key {key!r}, which is no image of `{role}`. Give the "
                    f"image's path in {folder}{', or its position' if order else ''}."
                )
            if label is not None:
                yield key, found[0], label
        return
    if order is None:
        raise UserError(
            f"`{role}` is a folder, whose images have no order. Give `{option}` as a dict by the "
            f"images' names, or `{role}` as a list."
        )
    count = 0
    for count, label in enumerate(_items(data, option), 1):
        if count <= len(order) and label is not None:
            yield count - 1, order[count - 1], label
    if count != len(order):
        raise UserError(
            f"`{role}` has {len(order)} images, and `{option}` has {count} items. Give one for "
            f"each, in the same order{', with None for an unlabelled image' * (role == 'target')}."
        )


def _order_of(places: Sequence[Path]) -> list[Path] | None:
    """The images of a stored folder, in the order in which they were given."""
    if len(places) != 1 or not (file := places[0] / STORED).is_file():
        return None
    return [*map(Path, json.loads(file.read_bytes() or b"[]"))]


def _is_mask(label: Any) -> bool:
    if _is_path(label):
        return bool(_ending(Path(label), _MASK_ENDINGS))
    return isinstance(label, in_memory.InMemory) and getattr(label, "ndim", 2) > 1


def _require_one_label_each(role: str, images: int, masks: int, labels: int, apart: bool) -> None:
    """`apart` says whether masks are given in an argument of their own."""
    if not images:
        raise UserError(f"`{role}` is empty. Give it images.")
    if apart and (masks or labels):
        raise UserError(f"`{role}` has labels of its own. Give images alone, or no `{role}_masks`.")
    if role != "target" and not apart and images not in (masks, labels):
        raise UserError(
            f"Of the {images} images in `{role}`, {masks} have a mask and {labels} a class. Give "
            f"(image, mask) pairs, (image, class) pairs, or images and `{role}_masks`."
        )


def _require_same_order(masks: Mapping[Path, Path], option: str) -> None:
    """Two lists from `glob` seldom have one order."""
    names = dict(zip(_short_names([*masks.values()]), masks, strict=True)) if masks else {}
    for image, mask in pair_up(masks, names).masks.items():
        if names[mask] != image:
            raise UserError(
                f"`{option}` has {mask} in the place of the mask of {names[mask]}, but it is named "
                f"as that of {image}. Sort both lists alike."
            )


def _classes_of(data: Any) -> list[str]:
    """The names that torchvision's data sets give their labels."""
    if isinstance(data, Subset):
        return _classes_of(data.dataset)
    names = None if getattr(data, "target_transform", None) else getattr(data, "classes", None)
    return names if isinstance(names, list) and all(isinstance(n, str) for n in names) else []


def _class_name(label: Any, classes: Sequence[str], name: str) -> str:
    if isinstance(label, np.ndarray | np.generic | torch.Tensor) and label.reshape(-1).shape == (
        1,
    ):
        label = label.item()
    if isinstance(label, str) and label.strip():
        return label.strip()
    if not (isinstance(label, Integral) or (isinstance(label, float) and label.is_integer())):
        raise UserError(
            f"{name} is neither a class's name nor its id. Give one of those; of a one-hot label, "
            "give its argmax."
        )
    if (index := int(label)) < 0 or 0 < len(classes) <= index:
        known = f" for {some(classes)}" if classes else ""
        raise UserError(f"{name} is {index}, which is no class. Count from 0{known}.")
    return classes[index] if classes else str(index)


def _unnamed(folder: Path, number: int) -> Path:
    """Where a file waits for its name. No image has a hidden one."""
    return folder / f".{number}"


def _write_mask(mask: Any, stem: Path, name: str) -> Path:
    if _is_path(mask):
        return _copy(mask, stem, name, _MASK_ENDINGS)
    return in_memory.write_losslessly(stem, in_memory.mask_pixels(mask, name))


def _ending(file: Path, endings: Sequence[str]) -> str:
    return next((file.name[-len(e) :] for e in endings if file.name.lower().endswith(e)), "")


def _copy(given: StrPath, stem: Path, name: str, endings: Sequence[str]) -> Path:
    file = Path(given).expanduser()
    if not (file.is_file() and os.access(file, os.R_OK)):
        raise UserError(
            f"{name} is {file}, which is no file that can be read. List either files or folders."
        )
    has_parts = file.suffix.lower() in (".mhd", ".nhdr") or Path(f"{file}.msk").exists()
    if has_parts or is_dicom(file) or len(channel_files(file)) > 1:
        raise UserError(f"{name} is {file}, which needs the files beside it. Give their folder.")
    if not (ending := _ending(file, endings)):
        raise UserError(f"{name} is {file}, whose format is not read here. Give it as an array.")
    return Path(shutil.copyfile(file, f"{stem}{ending}"))


def _short_names(files: Sequence[Path]) -> list[Path]:
    """From the folder that holds them all. A hidden name would be passed over."""
    files = [Path(os.path.normpath(file)) for file in files]
    common = os.path.commonpath([file.parent for file in files])
    parts = (file.relative_to(common).parts for file in files)
    return [Path(*("_" * part.startswith(".") + part for part in own)) for own in parts]


def _move(file: Path, to: Path) -> None:
    to.parent.mkdir(parents=True, exist_ok=True)
    file.rename(to)


def _name_after(mask: Path, image: Path) -> None:
    _move(mask, mask.parent / f"{without_ending(image)}{_ending(mask, _MASK_ENDINGS)}")


def _digest(folder: Path) -> str:
    files = sorted(filter(Path.is_file, folder.rglob("*")))
    listed = [(file.relative_to(folder).as_posix(), file_digest(file)) for file in files]
    return hashlib.sha256(json.dumps(listed).encode()).hexdigest()[:10]

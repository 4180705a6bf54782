"""Data that `adapt` is given in Python, stored in the work folder as ordinary folders."""

import shutil
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from torch.utils.data import Dataset

from mmuda.files import STORED, StrPath, explaining_full_disk, write_json
from mmuda.io import in_memory
from mmuda.io.fingerprints import is_divided_by_255
from mmuda.io.listing import ENDINGS
from mmuda.io.tables import write_csv
from mmuda.planner.data.inputs import with_nnunet_sources
from mmuda.planner.earlier_run import EarlierRun
from mmuda.planner.given_data import (
    class_name,
    classes_of,
    given_images,
    is_mask,
    names_places,
    require_one_label_each,
    require_same_order,
    with_images,
)
from mmuda.planner.request import Request
from mmuda.planner.stored_files import (
    copy_file,
    ending_of,
    folder_digest,
    is_path,
    move_file,
    name_after,
    order_of,
    short_names,
    unnamed,
    write_mask,
)
from mmuda.runs.places import as_paths
from mmuda.runs.results import holds_training_run
from mmuda.utils.errors import UserError, some

Data = StrPath | Iterable[Any] | Dataset | None

FOLDER = "stored"
_LABELS = "labels.csv"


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
        if not (places["classes"] is None or is_path(places["classes"])):
            self._store_classes(places["classes"])
        for role in ("source", "target", "val"):
            if not names_places(places[role]):
                self._store_images(role)
            elif places[role]:
                self._are_bytes = False
        for option in ("source_masks", "val_masks", "target_masks", "target_labels"):
            if not names_places(places[option], self._are_labels(option)):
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
            and 1 < len(given) == len(order_of(self._folders("target")) or ())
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
        for index, item in enumerate(given_images(data, role)):
            image, label = in_memory.image_and_label(item, name := f"`{role}[{index}]`")
            hides_name = role == "target" and label is not None  # A path may tell the class.
            if is_path(image) and not hides_name:
                originals.append(Path(image).expanduser().absolute())
            files.append(self._write_image(image, unnamed(images, index), name))
            if role == "target" or label is None:  # The target's labels go no further than this.
                continue
            if is_mask(label):
                masks = masks or self._begin(option)
                mask_files.append(write_mask(label, unnamed(masks, index), f"The mask of {name}"))
            else:
                labels.append(label)
        has_masks = not (self._places[option] is None or role == "target")
        require_one_label_each(role, len(files), len(mask_files), len(labels), has_masks)
        names = [Path(f"item-{n:06}{ending_of(file, ENDINGS)}") for n, file in enumerate(files)]
        if len(originals) == len(files):
            names = short_names(originals)
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise UserError(f"`{role}` has {some(repeated)} more than once. List each file once.")
        for file, final in zip(files, names, strict=True):
            move_file(file, images / final)
        write_json(images / STORED, [name.as_posix() for name in names])
        if labels:
            self._list_labels(images, role, data, dict(zip(names, labels, strict=True)))
        self._places[role] = self._finish(images) / (_LABELS if labels else "")
        if masks:
            for file, image in zip(mask_files, names, strict=True):
                name_after(file, image)
            self._places[option] = self._finish(masks)

    def _write_image(self, image: Any, stem: Path, name: str) -> Path:
        if is_path(image):
            self._are_bytes = False
            return copy_file(image, stem, name, ENDINGS)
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
        for number, (key, image, label) in enumerate(with_images(data, option, places[0])):
            if image in labels:
                raise UserError(f"`{option}` has two labels for {image}. Keep one.")
            if option == "target_labels":
                labels[image] = label
                continue
            labels[image] = write_mask(label, unnamed(folder, number), f"`{option}[{key!r}]`")
            if is_path(label):
                originals[image] = Path(label).expanduser().absolute()
        if not labels:
            raise UserError(f"`{option}` has no label. Give one or more, or leave it out.")
        if option == "target_labels":
            self._list_labels(folder, option, data, {places[0] / i: labels[i] for i in labels})
            self._places[option] = self._finish(folder) / _LABELS
            return
        require_same_order(originals, option)
        for image, file in labels.items():
            name_after(file, image)
        self._places[option] = self._finish(folder)

    def _list_labels(
        self, folder: Path, option: str, data: Any, labels: Mapping[Path, Any]
    ) -> None:
        own = classes_of(data)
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
            name = class_name(label, numbered, f"In `{option}`, the label of {image.name}")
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
        digest = folder_digest(partial)
        folder = self.root / f"{partial.stem[1:]}-{digest}"
        if not folder.exists():
            self._made.append(folder)
        elif folder_digest(folder) == digest:
            shutil.rmtree(partial)
            return folder
        else:
            raise UserError(f"{folder} has changed since it was stored. Move it away.")
        return partial.rename(folder)

"""A data set of images that have one class each."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, NoReturn

import numpy as np
from mmengine.dataset import Compose
from torch.utils.data import Dataset

from mmuda.datasets.transforms import is_label_loader
from mmuda.io.locating import find_entry, full_domain_name, refuse_layout
from mmuda.io.names import match_names
from mmuda.io.rasters import pages_to_use
from mmuda.io.scaling import Scaling
from mmuda.utils.errors import UserError, some

MAX_IMAGE_CLASSES = 20_000


class Listing(NamedTuple):
    """A split's images; if labels are wanted, also each one's class and all classes, by name."""

    paths: Sequence[str]
    names: Sequence[str] = ()
    classes: Sequence[str] = ()


class ClassDataset(Dataset):
    """Base class. Labels are looked for only if the pipeline has `LoadLabel`.

    Args:
        data_root: the folder that holds this data set's folder, beside the others.
        split: "train" or "test". They are the same images where a benchmark has no test split.
        folder: the data set's folder, if it is not the usual one.
        classes: number the classes as in this list, matching them by name.
        scaling: as for `MaskFolders`.
    """

    FOLDERS: ClassVar[tuple[str, ...]]
    DOMAINS: ClassVar[Mapping[str, tuple[str, ...]]] = {}  # each with its other names
    SIZES: ClassVar[Mapping[str, tuple[int, int]]] = {}  # each domain's train and test images

    def __init__(
        self,
        data_root: str,
        domain: str,
        pipeline: Sequence[dict],
        split: str = "train",
        folder: str | None = None,
        classes: Sequence[str] | None = None,
        scaling: Mapping[str, Any] | None = None,
    ) -> None:
        if split not in ("train", "test"):
            raise UserError(f"{type(self).__name__} has no split {split!r}, only train and test.")
        self.domain = full_domain_name(domain, self.DOMAINS, type(self).__name__)
        self.split = split
        data_folder = Path(data_root).expanduser().absolute()
        self.root = find_entry(data_folder, *([folder] if folder else self.FOLDERS))
        self.pipeline = Compose(pipeline)
        self.labelled = any(map(is_label_loader, self.pipeline.transforms))
        self.scaling = None if scaling is None else Scaling(**scaling)
        self.notes: list[str] = []  # what `check` warns of
        listing = self.read_listing()
        self.paths = listing.paths
        self.metainfo = {"classes": list(classes or listing.classes)}
        if len(listing.classes) > MAX_IMAGE_CLASSES:
            raise UserError(
                f"{self.domain} in {self.root} has {len(listing.classes)} classes, and the limit "
                f"is {MAX_IMAGE_CLASSES}. Check that its labels are classes, and not names."
            )
        if self.labelled:
            self.labels = self._number(listing.names, self.metainfo["classes"])
        if self.scaling:
            pages = [
                (row, page) for row, path in enumerate(self.paths) for page in pages_to_use(path)
            ]
            rows, self._pages = map(list, zip(*pages, strict=True))
            self.paths = [self.paths[row] for row in rows]
            if self.labelled:
                self.labels = self.labels[rows]

    def read_listing(self) -> Listing:
        raise NotImplementedError

    @property
    def is_whole(self) -> bool:
        """Whether this is the edition that published scores were measured on."""
        return len(self) == self.SIZES.get(self.domain, (0, 0))[self.split == "test"]

    @property
    def files(self) -> Sequence[str]:
        """Every file that the images are read from."""
        return self.paths

    def full_init(self) -> None:
        """mmengine's `ConcatDataset` and `RepeatDataset` call this. All is read already."""

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> dict:
        return self.pipeline(self.get_data_info(index))

    def get_data_info(self, index: int) -> dict[str, Any]:
        label = {"listed_label": int(self.labels[index])} if self.labelled else {}
        stored = {"scaling": self.scaling, "page": self._pages[index]} if self.scaling else {}
        return {"img_path": self.paths[index], **label, **stored}

    def refuse(self, problem: str, expected: Sequence[str], sought: Path) -> NoReturn:
        if self.scaling:  # Only a user's own folders have one.
            cure = (
                "To classify, arrange the files as shown. To segment, add --source-masks, and "
                "--val-masks for any --val"
            )
            refuse_layout(f"{self.root / self.domain} {problem}", self.root, expected, sought, cure)
        refuse_layout(
            f"{type(self).__name__} ({self.domain}) {problem}", self.root, expected, sought
        )

    def _number(self, names: Sequence[str], classes: Sequence[str]) -> np.ndarray:
        ids = match_names(names, classes)
        if unknown := sorted(name for name, index in ids.items() if index is None):
            raise UserError(
                f"{self.domain} in {self.root} has the class {some(unknown)}, which the source "
                f"lacks. Classes are matched by name; the source has {some(classes, 12)}."
            )
        return np.array([ids[name] for name in names], np.int64)

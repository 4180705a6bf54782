"""The image classification benchmarks: where each keeps its images and their classes."""

from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

from PIL import Image

from mmuda.datasets.class_base import ClassDataset, Listing
from mmuda.files import (
    IMAGE_ENDINGS,
    as_text,
    list_files,
)
from mmuda.io.list_files import Entry, class_number, read_list
from mmuda.io.listing import ENDINGS, images_in
from mmuda.io.locating import find_entry
from mmuda.io.names import spelling_key
from mmuda.io.unread import note_on_unread
from mmuda.registry import DATASETS
from mmuda.utils.errors import UserError, some


@DATASETS.register_module()
class ClassFolders(ClassDataset):
    """`<folder>/<domain>/<class>/*`. With no labels wanted, any tree of images will do."""

    FOLDERS: ClassVar[tuple[str, ...]] = (".",)
    LAYOUT = "{domain}/<class>/<name>.jpg"

    def domain_folder(self) -> Path:
        return find_entry(self.root, self.domain, *self.DOMAINS.get(self.domain, ()))

    def read_listing(self) -> Listing:
        folder, expected = self.domain_folder(), [self.LAYOUT.format(domain=self.domain)]
        images = images_in(folder, ENDINGS if self.scaling else IMAGE_ENDINGS)
        if not images:
            if unread := note_on_unread(folder):
                raise UserError(f"{folder} has no images: {unread}")
            self.refuse(f"has no images in {folder}", expected, folder)
        paths = [str(folder / image) for image in images]
        if not self.labelled:
            return Listing(paths)
        if loose := [image for image in images if len(image.parts) == 1]:
            self.refuse(f"has images in no class's folder: {some(loose, 3)}", expected, folder)
        names = [as_text(image.parts[0]) for image in images]
        classes = sorted(set(names), key=lambda name: (name.casefold(), name))
        if len(classes) == 1 and all(len(image.parts) > 2 for image in images):
            self.refuse(f"has its classes one level too deep, in {names[0]}", expected, folder)
        return Listing(paths, names, classes)


@DATASETS.register_module()
class Office31(ClassFolders):
    FOLDERS = ("office31",)
    LAYOUT = "{domain}/images/<class>/<name>.jpg"
    DOMAINS = {"amazon": ("a",), "dslr": ("d",), "webcam": ("w",)}
    SIZES = {"amazon": (2817, 2817), "dslr": (498, 498), "webcam": (795, 795)}

    def domain_folder(self) -> Path:
        folder = super().domain_folder()
        return folder / "images" if (folder / "images").is_dir() else folder

    @property
    def is_whole(self) -> bool:
        """False for the downscaled copies of Office-31 that are in circulation."""
        return super().is_whole and any(_width(path) > 224 for path in self.paths[::50])


def _width(path: str) -> int:
    with Image.open(path) as image:
        return image.width


@DATASETS.register_module()
class OfficeHome(ClassFolders):
    FOLDERS = ("office_home", "OfficeHomeDataset_10072016")
    DOMAINS = {"art": ("ar",), "clipart": ("cl",), "product": ("pr",), "real_world": ("rw",)}
    SIZES = {
        "art": (2427, 2427),
        "clipart": (4365, 4365),
        "product": (4439, 4439),
        "real_world": (4357, 4357),
    }


@DATASETS.register_module()
class VisDA2017(ClassFolders):
    FOLDERS = ("visda2017", "visda")
    LAYOUT = "{{train,validation}}/<class>/<name>.{{png,jpg}}"
    DOMAINS = {"synthetic": ("train",), "real": ("validation",)}
    PAIRS = ("synthetic-to-real",)
    SIZES = {"synthetic": (152397, 152397), "real": (55388, 55388)}


def _require_listed_images(paths: Sequence[Path], entries: Sequence[Entry], file: Path) -> None:
    if absent := [(e, path) for e, path in zip(entries, paths, strict=True) if not path.is_file()]:
        entry, path = absent[0]
        raise UserError(
            f"{file}, line {entry.line}: there is no {path}. {len(absent)} of the {len(paths)} "
            "listed images are absent; unpack them, or use the list that belongs to them."
        )


@DATASETS.register_module()
class ImageCLEF(ClassDataset):
    """ImageCLEF-DA: flat folders, whose labels exist only in lists."""

    FOLDERS = ("imageclef", "imageclef_da")
    DOMAINS = {"caltech": ("c",), "imagenet": ("i",), "pascal": ("p",)}
    SIZES = dict.fromkeys(DOMAINS, (600, 600))
    CLASSES = "aeroplane bike bird boat bottle bus car dog horse monitor motorbike people"

    def read_listing(self) -> Listing:
        (letter,) = self.DOMAINS[self.domain]
        folder = find_entry(self.root, letter)
        expected = [f"{letter}/<name>.jpg", f"list/{letter}List.txt"]
        images = list_files(folder, IMAGE_ENDINGS)
        if not images:
            self.refuse(f"has no images in {folder}", expected, self.root)
        if not self.labelled:
            return Listing([str(folder / image) for image in images])

        places = (find_entry(self.root, "list"), self.root)
        files = [find_entry(place, f"{letter}List.txt", f"{letter}.txt") for place in places]
        file = next(filter(Path.is_file, files), None)
        if file is None:
            self.refuse("has no list of labels", expected, self.root)
        entries, classes = read_list(file), self.CLASSES.split()
        if wrong := next((e for e in entries if class_number(e, file) >= len(classes)), None):
            raise UserError(
                f"{file}, line {wrong.line}: classes run from 0 to 11, not {wrong.label}."
            )
        paths = [folder / entry.path.name for entry in entries]  # lists have their author's paths
        _require_listed_images(paths, entries, file)
        names = [classes[class_number(entry, file)] for entry in entries]
        return Listing(list(map(str, paths)), names, classes)


@DATASETS.register_module()
class DomainNet(ClassDataset):
    """The cleaned version. The lists give the splits and the order of the classes."""

    FOLDERS = ("domainnet",)
    DOMAINS = {
        "clipart": ("clp",),
        "infograph": ("inf",),
        "painting": ("pnt",),
        "quickdraw": ("qdr",),
        "real": ("rel",),
        "sketch": ("skt",),
    }
    SIZES = {
        "clipart": (33525, 14604),
        "infograph": (36023, 15582),
        "painting": (50416, 21850),
        "quickdraw": (120750, 51750),
        "real": (120906, 52041),
        "sketch": (48212, 20916),
    }

    def read_listing(self) -> Listing:
        file = self._list(self.domain, self.split)
        if not file.is_file():
            expected = [f"{self.domain}/<class>/<name>.jpg", file.name]
            self.refuse(f"has no {file.name}", expected, self.root)
        entries, folder = read_list(file, self.labelled), find_entry(self.root, self.domain)
        paths = [folder.joinpath(*entry.path.parts[-2:]) for entry in entries]
        _require_listed_images(paths, entries, file)
        if not self.labelled:
            return Listing(list(map(str, paths)))
        names = [entry.path.parent.name for entry in entries]
        return Listing(list(map(str, paths)), names, self._classes(_class_names(entries, file)))

    def _list(self, domain: str, split: str) -> Path:
        return find_entry(self.root, f"{domain}_{split}.txt")

    def _classes(self, names: dict[int, str]) -> list[str]:
        """A domain may have no image of a class; another list then gives the name of that id."""
        for file in (self._list(d, s) for s in ("test", "train") for d in self.DOMAINS):
            if len(names) <= max(names) and file.is_file():
                taken = set(map(spelling_key, names.values()))
                others = _class_names(read_list(file), file)
                names = {i: n for i, n in others.items() if spelling_key(n) not in taken} | names
        return [names[label] for label in sorted(names)]


def _class_names(entries: Sequence[Entry], file: Path) -> dict[int, str]:
    names: dict[int, str] = {}
    labels: dict[str, int] = {}
    for entry in entries:
        name, label = entry.path.parent.name, class_number(entry, file)
        if names.setdefault(label, name) != name or labels.setdefault(name, label) != label:
            raise UserError(
                f"{file}, line {entry.line}: the class {label} and the folder {name} each go with "
                "another on an earlier line. Use the list as downloaded."
            )
    return names

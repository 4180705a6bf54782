"""A user's folders, as data sets of a config."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from mmuda.errors import UserError
from mmuda.files import StrPath


@dataclass(frozen=True)
class Folders:
    """Absolute paths. With `source_masks` the task is segmentation."""

    source: Path
    target: Path
    source_masks: Path | None = None
    classes: Path | None = None
    val: Path | None = None
    val_masks: Path | None = None
    ignore: Sequence[int] = ()

    @classmethod
    def of(cls, ignore: Sequence[int] = (), **given: StrPath | None) -> Self:
        paths = {name: Path(path).expanduser().resolve() for name, path in given.items() if path}
        if not {"source", "target"} <= set(paths):
            raise UserError("Give both --source and --target.")
        return cls(**paths, ignore=ignore)

    def __post_init__(self) -> None:
        lists = () if self.source_masks else (".txt", ".csv", ".tsv", ".lst")
        for name in ("source", "target", "source_masks", "val", "val_masks"):
            path, files = getattr(self, name), (".json",) if "masks" in name else lists
            if path and not (path.is_dir() or (path.is_file() and path.suffix.lower() in files)):
                others = f", nor a {'/'.join(files)} file" if files else ""
                raise UserError(f"--{name.replace('_', '-')} {path} is not a folder{others}.")
        if not self.source_masks:
            if self.val_masks or self.ignore or (self.classes and self.source.is_dir()):
                raise UserError(
                    "--classes, --ignore and --val-masks are for segmentation: add --source-masks. "
                    "To classify, leave them out; the source's sub-folders are the classes."
                )
        elif not (self.classes or self.source_masks.is_file()):
            raise UserError("--source-masks needs --classes, a file with one class a line.")
        elif bool(self.val) != bool(self.val_masks):
            raise UserError("Give --val and --val-masks together.")

    @property
    def task(self) -> str:
        return "segmentation" if self.source_masks else "classification"

    @property
    def roles(self) -> tuple[str, ...]:
        return ("source", "target", "val") if self.val else ("source", "target")

    def dataset(self, role: str, pipeline: list[dict]) -> dict[str, Any]:
        images = getattr(self, role)
        if self.task == "classification":
            place = dict(data_root=str(images.parent), domain=images.name, pipeline=pipeline)
            if images.is_dir():
                return dict(type="ClassFolders", **place)
            return dict(
                type="ListedImages", classes_file=self.classes and str(self.classes), **place
            )
        masks = {"source": self.source_masks, "val": self.val_masks}.get(role)
        return dict(
            type="MaskFolders",
            data_root=str(images.parent),
            images=str(images),
            masks=masks and str(masks),
            classes_from=str(self.classes or self.source_masks),
            ignore=list(self.ignore),
            pipeline=pipeline,
        )

"""A user's folders, as data sets of a config."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmuda.errors import UserError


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

    def __post_init__(self) -> None:
        for name in ("source", "target", "source_masks", "val", "val_masks"):
            if (folder := getattr(self, name)) and not folder.is_dir():
                raise UserError(f"--{name.replace('_', '-')} {folder} is not a folder.")
        if not self.source_masks and (self.classes or self.val_masks or self.ignore):
            raise UserError(
                "--classes, --ignore and --val-masks are for segmentation: add --source-masks. "
                "To classify, leave them out; the source's sub-folders are the classes."
            )
        if self.source_masks and not self.classes:
            raise UserError("--source-masks needs --classes, a file with one class a line.")
        if self.source_masks and bool(self.val) != bool(self.val_masks):
            raise UserError("Give --val and --val-masks together.")

    @property
    def task(self) -> str:
        return "segmentation" if self.source_masks else "classification"

    def dataset(self, role: str, pipeline: list[dict]) -> dict[str, Any]:
        """`role` is source, target or val."""
        images = getattr(self, role)
        if self.task == "classification":
            place = dict(data_root=str(images.parent), domain=images.name)
            return dict(type="ClassFolders", **place, pipeline=pipeline)
        masks = {"source": self.source_masks, "val": self.val_masks}.get(role)
        return dict(
            type="MaskFolders",
            images=str(images),
            **({"masks": str(masks), "ignore": list(self.ignore)} if masks else {}),
            classes_file=str(self.classes),
            pipeline=pipeline,
        )

"""A data set that is read as it was downloaded."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NoReturn

from mmseg.datasets import BaseSegDataset

from mmuda.datasets.transforms import is_label_loader
from mmuda.files import list_files
from mmuda.io.locating import refuse_layout
from mmuda.io.masks import IGNORE, Colour, MaskFormat
from mmuda.utils.errors import UserError, some


def metainfo(colours: Mapping[str, Colour]) -> dict[str, Any]:
    return dict(classes=tuple(colours), palette=[list(colour) for colour in colours.values()])


@dataclass(frozen=True)
class Layout:
    """Where a split's files lie inside the data set's folder.

    An image `<images>/<group>/<name><image ending>` has the mask `<masks>/<group>/<name><mask
    ending>`; the first mask ending that exists is used. `name` only describes it in messages.
    """

    images: str
    image_endings: tuple[str, ...]
    masks: str
    mask_endings: Mapping[str, MaskFormat]
    groups: tuple[str, ...] = ("",)
    name: str = "<name>"


class Benchmark(BaseSegDataset):
    """Base class of our data sets. Masks are looked for only if the pipeline loads them.

    Args:
        data_root: the folder that holds this data set's folder, beside the others.
        folder: that folder's name, if it is not the usual one.
    """

    FOLDER: ClassVar[str]
    SPLITS: ClassVar[tuple[str, ...]] = ("train", "val")
    SIZES: ClassVar[Mapping[str, int]] = {}
    UNLABELLED_SPLITS: ClassVar[tuple[str, ...]] = ()
    MASK_SIZES_MAY_DIFFER: ClassVar[bool] = False

    def __init__(
        self, data_root: str, split: str = "train", folder: str | None = None, **kwargs: Any
    ) -> None:
        title = type(self).__name__
        if split not in self.SPLITS:
            raise UserError(f"{title} has no split {split!r}, only {some(self.SPLITS)}.")
        self.split = split
        self.root = Path(data_root).expanduser().absolute() / (folder or self.FOLDER)
        self.labelled = any(map(is_label_loader, kwargs.get("pipeline", ())))
        if self.labelled and split in self.UNLABELLED_SPLITS:
            raise UserError(f"{title} {split} has no labels; take LoadMask out of its pipeline.")
        kwargs.setdefault("serialize_data", False)  # it costs a full garbage collection
        super().__init__(data_prefix=dict(img_path=str(self.root / self.layout().images)), **kwargs)
        if self.label_map or self.reduce_zero_label:
            raise UserError(f"{title} has fixed classes; remove `metainfo`/`reduce_zero_label`.")

    @property
    def is_whole(self) -> bool:
        """Whether this is the edition that published scores were measured on."""
        return len(self) == self.SIZES.get(self.split)

    def layout(self) -> Layout:
        raise NotImplementedError

    def load_data_list(self) -> list[dict]:
        layout = self.layout()
        samples, unmasked = [], []
        for group in layout.groups:
            folder = self.root / layout.images / group
            images = list_files(folder, layout.image_endings)
            if not images:
                self._refuse(f"has no images in {folder}", folder)
            for image in images:
                sample: dict[str, Any] = dict(img_path=str(folder / image), seg_fields=[])
                if self.labelled:
                    mask = self._find_mask(layout, Path(group, image))
                    sample["seg_map_path"] = mask
                    if mask is None:
                        unmasked.append(Path(layout.images, group, image))
                samples.append(sample)
        if unmasked:
            self._refuse(
                f"has no mask for {len(unmasked)} of {len(samples)} images: {some(unmasked, 3)}",
                self.root / layout.masks,
            )
        return samples

    def get_data_info(self, idx: int) -> dict:
        info = super().get_data_info(idx)
        if self.labelled:
            mask_format = next(
                mask_format
                for ending, mask_format in self.layout().mask_endings.items()
                if info["seg_map_path"].endswith(ending)
            )
            info["mask_format"] = mask_format
            info["mask_size_may_differ"] = self.MASK_SIZES_MAY_DIFFER
            # The same mapping in the form that mmseg's LoadAnnotations reads.
            info["label_map"] = {v: mask_format.values.get(v, IGNORE) for v in range(256)}
            info["reduce_zero_label"] = False
        return info

    def _find_mask(self, layout: Layout, image: Path) -> str | None:
        ending = next(e for e in layout.image_endings if image.name.lower().endswith(e.lower()))
        stem = str(self.root / layout.masks / image)[: -len(ending)]
        return next((stem + e for e in layout.mask_endings if Path(stem + e).is_file()), None)

    def _refuse(self, problem: str, sought: Path) -> NoReturn:
        layout = self.layout()
        kinds = [(layout.images, layout.image_endings[0])]
        if self.labelled:
            kinds.append((layout.masks, next(iter(layout.mask_endings))))
        expected = [
            Path(folder, group, layout.name + ending)
            for folder, ending in kinds
            for group in layout.groups
        ]
        title = f"{type(self).__name__} ({self.split})"
        refuse_layout(f"{title} {problem}", self.root, expected, sought)

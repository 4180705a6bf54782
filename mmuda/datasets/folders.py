"""A user's own folders of images and masks."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from mmuda.datasets.base import Benchmark, Layout
from mmuda.datasets.classes_file import read_classes
from mmuda.errors import UserError
from mmuda.files import IMAGE_ENDINGS
from mmuda.registry import DATASETS


@DATASETS.register_module()
class MaskFolders(Benchmark):
    """Each image's mask is the PNG of the same relative path and name.

    Args:
        images, masks, classes_file: absolute, or relative to `data_root`.
        ignore: mask values that are no class.
    """

    FOLDER = "."

    def __init__(
        self,
        data_root: str,
        images: str,
        classes_file: str,
        masks: str = "",
        ignore: Sequence[int] = (),
        **kwargs: Any,
    ) -> None:
        classes = read_classes(Path(data_root, classes_file).expanduser())
        self._layout = Layout(images, IMAGE_ENDINGS, masks, {".png": classes.mask_format(ignore)})
        super().__init__(data_root, metainfo=dict(classes=tuple(classes.names)), **kwargs)

    def layout(self) -> Layout:
        return self._layout

    def _refuse(self, problem: str, sought: Path) -> NoReturn:
        raise UserError(
            f"The data {problem}. Give a folder of images and, where it has labels, a PNG mask of "
            f"the same name for each in {self.root / self._layout.masks}."
        )

"""Saving predictions while testing."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.dist import collect_results
from mmengine.hooks import Hook

from mmuda.datasets import label_sets
from mmuda.datasets.scenes import picture_of
from mmuda.files import relative_path
from mmuda.io.images import write_png
from mmuda.io.output_names import InputFolder
from mmuda.io.outputs import OutputFolder
from mmuda.io.overlays import outlined
from mmuda.io.prediction_table import PredictionTable
from mmuda.io.rasters import open_raster
from mmuda.registry import HOOKS
from mmuda.utils import ranks
from mmuda.utils.errors import UserError
from mmuda.utils.label_table import LabelTable


@HOOKS.register_module()
class PredictionHook(Hook):
    """Saves test predictions as PNG files under their images' relative paths.

    Args:
        mask_dir: for masks of class ids.
        overlay_dir: for the images with their predictions painted over them.
        mask_format: "ids", or "cityscapes" for the labelIds that its test server takes.
    """

    def __init__(
        self, mask_dir: str | None = None, overlay_dir: str | None = None, mask_format: str = "ids"
    ) -> None:
        if mask_format not in ("ids", "cityscapes"):
            raise UserError(f"--format is `ids` or `cityscapes`, not {mask_format!r}.")
        self.mask_dir = Path(mask_dir) if mask_dir else None
        self.overlay_dir = Path(overlay_dir) if overlay_dir else None
        self.mask_format = mask_format
        if mask_dir and overlay_dir and Path(mask_dir).resolve() == Path(overlay_dir).resolve():
            raise UserError("--out and --show-dir write files of the same names; give two folders.")

    def before_test(self, runner: Any) -> None:
        if self.mask_dir and (table := LabelTable.of(runner.cfg.model)) and table.overlaps:
            raise UserError("This model's classes overlap. `mmuda predict` saves a mask for each.")
        dataset = runner.test_dataloader.dataset
        classes = list(dataset.metainfo["classes"])
        self._palette, self._classes = dataset.metainfo["palette"], classes
        self._values = np.arange(len(classes))
        if self.mask_format == "cityscapes":
            if classes != list(label_sets.CITYSCAPES):
                raise UserError("--format cityscapes needs the 19 Cityscapes classes.")
            self._values = np.array(label_sets.LABEL_ID_OF_CLASS)

        infos = [dataset.get_data_info(index) for index in range(len(dataset))]
        images = [info["img_path"] for info in infos]
        root = getattr(dataset, "data_prefix", {}).get("img_path") or os.path.commonpath(
            [os.path.dirname(image) for image in images]
        )
        self._infos = {(info["img_path"], info.get("page")): info for info in infos}
        self._names = {key: _file_for(info, root) for key, info in self._infos.items()}
        if len(set(self._names.values())) < len(self._names):
            raise UserError(f"Images in {root} differ only in their extension. Keep one of each.")
        self._refuse_writing_into_data(infos)
        places = ((self.mask_dir, "--out"), (self.overlay_dir, "--show-dir"))
        self._folders = {place: OutputFolder(place, option) for place, option in places if place}

    def after_test_iter(
        self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Sequence[Any] = ()
    ) -> None:
        for sample in outputs:
            predicted = sample.pred_sem_seg.data[0].cpu().numpy()
            key = (sample.img_path, sample.get("page"))
            if self.mask_dir:
                self._write(self._folders[self.mask_dir], key, self._values[predicted])
            if self.overlay_dir:
                image = picture_of(self._infos[key])
                painted = outlined(image, predicted, self._palette, self._classes)
                self._write(self._folders[self.overlay_dir], key, painted)

    def _write(self, folder: OutputFolder, key: tuple[str, int | None], pixels: np.ndarray) -> None:
        with folder.writing(self._names[key], folder.origin_of(Path(key[0]))) as scratch:
            write_png(scratch, pixels)

    def _refuse_writing_into_data(self, infos: list[dict]) -> None:
        data_folders = {
            Path(path).parent.resolve()
            for info in infos
            for path in (info["img_path"], info.get("seg_map_path"))
            if path
        }
        for folder in filter(None, (self.mask_dir, self.overlay_dir)):
            if data_folders & {(folder / name).parent.resolve() for name in self._names.values()}:
                raise UserError(
                    f"{folder} holds the data set's own files. Write to another folder."
                )


def _file_for(info: dict[str, Any], root: str) -> Path:
    """The pages of a stack go into a folder of its name."""
    name = Path(os.path.relpath(info["img_path"], root)).with_suffix(".png")
    if "page" in info and open_raster(info["img_path"]).pages > 1:
        return name.with_suffix("") / f"{info['page'] + 1:06}.png"
    return name


@HOOKS.register_module()
class ClassPredictionHook(Hook):
    """Writes `predictions.csv`: each test image's path in the data set, label and confidence."""

    def __init__(self, out_dir: str) -> None:
        self.folder = Path(out_dir)
        self.rows: list[tuple[str, str, float]] = []

    def after_test_iter(
        self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Sequence[Any] = ()
    ) -> None:
        dataset, root = runner.test_dataloader.dataset, _root_of(runner)
        for sample in outputs:
            confidence, index = sample["scores"].max(0)
            path = relative_path(root / sample["img_path"], root)
            self.rows.append(
                (path, dataset.metainfo["classes"][index], round(confidence.item(), 4))
            )

    def after_test(self, runner: Any) -> None:
        rows = collect_results(self.rows, len(runner.test_dataloader.dataset), "gpu")
        ranks.on_first(lambda: self._write(runner, rows))

    def _write(self, runner: Any, rows: Sequence[tuple[str, str, float]]) -> None:
        dataset, root = runner.test_dataloader.dataset, _root_of(runner)
        pages: dict[Path, dict[int, tuple[str, float]]] = {}
        for index, (path, label, confidence) in enumerate(rows):
            page = dataset.get_data_info(index).get("page", 0)
            pages.setdefault(root / path, {})[page] = label, confidence
        inputs = InputFolder(root, {root / path: Path(path) for path, *_ in rows})
        PredictionTable(self.folder).add([inputs], pages)


def _root_of(runner: Any) -> Path:
    dataset = runner.test_dataloader.dataset
    return Path(getattr(dataset, "datasets", [dataset])[0].root)

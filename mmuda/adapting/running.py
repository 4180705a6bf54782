"""Picking the default recipe for the task and the device, and running it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mmengine import Config
from mmengine.device import get_device

from mmuda import engine
from mmuda.adapting.data import Folders
from mmuda.datasets.classes_file import read_classes
from mmuda.errors import UserError
from mmuda.files import StrPath
from mmuda.registry import DATASETS

_METHODS = ("default", "source_only")
_RECIPES = {  # on a CPU, and on anything else
    "segmentation": ("dinov2-s_camvid-day-to-dusk", "dinov2-b_gta5-to-cityscapes"),
    "classification": ("dinov2-s_amazon-to-webcam", "dinov2-b_amazon-to-webcam"),
}


def adapt(
    source: StrPath,
    target: StrPath,
    out: StrPath,
    *,
    source_masks: StrPath | None = None,
    classes: StrPath | None = None,
    ignore: Sequence[int] = (),
    val: StrPath | None = None,
    val_masks: StrPath | None = None,
    method: str = "default",
    cfg_options: Mapping[str, Any] | None = None,
    **train_options: Any,
) -> dict[str, Any]:
    """Train the default recipe on these folders, and return what is written to `results.json`.

    The arguments are the command's options; `train_options` are those of `engine.train`.
    """
    if method not in _METHODS:
        raise UserError(f"--method is {' or '.join(_METHODS)}, not {method!r}.")
    given = dict(
        source=source,
        target=target,
        source_masks=source_masks,
        classes=classes,
        val=val,
        val_masks=val_masks,
    )
    paths = {name: Path(path).expanduser().resolve() for name, path in given.items() if path}
    folders = Folders(**paths, ignore=ignore)
    recipe = _RECIPES[folders.task][get_device() != "cpu"]
    cfg = engine.load_config(f"{method}_{recipe}")
    _use_folders(cfg, folders)
    return engine.train(cfg, work_dir=out, cfg_options=cfg_options, **train_options)


def _use_folders(cfg: Config, folders: Folders) -> None:
    for role in ("source", "target"):
        loader = cfg.train_dataloader[role]
        loader.dataset = folders.dataset(role, loader.dataset.pipeline)
    for key in ("val_dataloader", "test_dataloader"):
        if folders.val:
            cfg[key].dataset = folders.dataset("val", cfg[key].dataset.pipeline)
        else:
            cfg[key] = None
    if folders.classes:
        cfg.model.decode_head.num_classes = len(read_classes(folders.classes).names)
    else:
        source = DATASETS.build(folders.dataset("source", []))
        cfg.model.num_classes = len(source.metainfo["classes"])

"""`mmuda test`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine import Config

from mmuda.datasets.transforms import without_labels
from mmuda.engine.checkpoints import require_same_classes
from mmuda.engine.config import config_name, dataset_configs, load_config, set_data_root
from mmuda.engine.results import WORK_DIRS, holds_training_run, make_folder, write_results
from mmuda.engine.resume import latest_checkpoint
from mmuda.engine.runner import UDARunner
from mmuda.errors import UserError
from mmuda.files import StrPath
from mmuda.registry import DATASETS


def test(
    config: StrPath | Config,
    checkpoint: StrPath,
    *,
    work_dir: StrPath | None = None,
    data_root: StrPath | None = None,
    split: str | None = None,
    out: StrPath | None = None,
    mask_format: str = "ids",
    show_dir: StrPath | None = None,
    tta: bool = False,
    cfg_options: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Score a checkpoint, or a work folder's last one, and return what is in `results.json`.

    The arguments are the command's options; `mask_format` is `--format`.
    """
    cfg = load_config(config, cfg_options)
    if not cfg.get("test_dataloader"):
        raise UserError("The config has no test_dataloader to score.")
    weights = latest_checkpoint(Path(checkpoint)) or Path(checkpoint)
    if not weights.is_file():
        raise UserError(f"{checkpoint} is neither a checkpoint nor a work folder that has one.")
    if mask_format != "ids" and out is None:
        raise UserError(f"--format {mask_format} needs --out, the folder for the masks.")
    if data_root is not None:
        set_data_root(cfg, data_root)
    if tta:
        _use_tta(cfg)
    if not _use_split(cfg, split):
        if out is None and show_dir is None:
            raise UserError("This split has no labels to score. Save predictions with --out.")
        cfg.test_evaluator = []
    if out is not None or show_dir is not None:
        _save_predictions(cfg, out, show_dir, mask_format)

    folder = Path(work_dir or cfg.get("work_dir") or WORK_DIRS / config_name(cfg) / "test")
    while holds_training_run(folder):
        folder /= "test"
    make_folder(folder, "--work-dir")
    cfg.work_dir, cfg.load_from, cfg.resume = str(folder), str(weights), False
    cfg.train_cfg = cfg.train_dataloader = cfg.optim_wrapper = cfg.val_dataloader = None

    runner = UDARunner.from_cfg(cfg)
    runner.load_or_resume()
    meta = runner.checkpoint_meta
    if "classes" in meta:
        classes = runner.test_dataloader.dataset.metainfo["classes"]
        require_same_classes(checkpoint=meta["classes"], data=classes)
    metrics = runner.test()

    is_last = bool(meta) and meta["iteration"] == meta["total_iterations"]
    return write_results(
        runner,
        "test",
        weights,
        metrics,
        dict(data_root=data_root, split=split, tta=tta or None) | dict(cfg_options or {}),
        method=meta.get("method"),
        seed=meta.get("seed"),
        iterations=meta.get("iteration"),
        selected_by="last" if is_last else "user",
        global_batch={"test": runner.test_dataloader.batch_size},
        precision="float32",
    )


test.__test__ = False  # type: ignore[attr-defined]  # or pytest collects it wherever it is imported


def _use_tta(cfg: Config) -> None:
    if "tta_pipeline" not in cfg or "tta_model" not in cfg:
        raise UserError("--tta needs `tta_pipeline` and `tta_model` in the config.")
    for dataset in dataset_configs(cfg.test_dataloader):
        dataset.pipeline = cfg.tta_pipeline
    cfg.model = dict(cfg.tta_model, module=cfg.model)


def _use_split(cfg: Config, split: str | None) -> bool:
    """Point the test data at `split`, and say whether it has labels."""
    labelled = True
    for dataset in dataset_configs(cfg.test_dataloader):
        if split is not None:
            dataset.split = split
        kind = DATASETS.get(dataset.type) if isinstance(dataset.type, str) else dataset.type
        if dataset.get("split") in getattr(kind, "UNLABELLED_SPLITS", ()):
            dataset.pipeline = without_labels(dataset.pipeline)
            labelled = False
    return labelled


def _save_predictions(
    cfg: Config, out: StrPath | None, show_dir: StrPath | None, mask_format: str
) -> None:
    for option, folder in (("--out", out), ("--show-dir", show_dir)):
        if folder is not None:
            make_folder(Path(folder), option)
    hook = dict(
        type="mmuda.PredictionHook",
        mask_dir=out and str(out),
        overlay_dir=show_dir and str(show_dir),
        mask_format=mask_format,
    )
    cfg.custom_hooks = [*(cfg.get("custom_hooks") or ()), hook]

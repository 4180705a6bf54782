"""`mmuda test`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine import Config

from mmuda.datasets.configs import dataset_configs
from mmuda.datasets.transforms import without_labels
from mmuda.engine.config import config_name, dataset_type
from mmuda.engine.launch import explaining_lost_ranks, join_ranks
from mmuda.engine.options import resolve_config
from mmuda.engine.pairs import pair_of
from mmuda.engine.results import write_results
from mmuda.engine.runner import UDARunner
from mmuda.files import StrPath
from mmuda.registry import MODELS
from mmuda.runs.results import WORK_DIRS, checkpoint_of, holds_training_run
from mmuda.runs.work_folder import claimed, make_folder
from mmuda.utils import ranks
from mmuda.utils.devices import on_device
from mmuda.utils.errors import UserError


def test(
    config: StrPath | Config,
    checkpoint: StrPath,
    *,
    work_dir: StrPath | None = None,
    data_root: StrPath | None = None,
    pair: str | None = None,
    split: str | None = None,
    out: StrPath | None = None,
    mask_format: str = "ids",
    show_dir: StrPath | None = None,
    tta: bool = False,
    launcher: str | None = None,
    device: str | None = None,
    cfg_options: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Score a checkpoint on a config's test data, and save its predictions if asked to.

    The arguments that are not listed here are those of `mmuda.train`.

    Args:
        checkpoint: a checkpoint, or a work folder for its own.
        split: another split of the test data set.
        out: a folder for the predicted masks, or for `predictions.csv`.
        mask_format: "ids", or "cityscapes" for that benchmark's test server.
        show_dir: a folder for overlays.
        tta: average over scales and mirror images or, for a classifier, over ten crops.

    Returns:
        What is written to `results.json`.

    Raises:
        UserError: if the checkpoint does not fit the config, or the data cannot be read.

    Examples:
        >>> mmuda.test("bcdm_r18_camvid-day-to-dusk", "run", show_dir="overlays")
    """
    cfg = resolve_config(config, data_root=data_root, pair=pair, cfg_options=cfg_options)
    if not cfg.get("test_dataloader"):
        raise UserError("The config has no test_dataloader to score.")
    join_ranks(cfg, launcher, device)
    weights = ranks.on_first(lambda: checkpoint_of(Path(checkpoint)))
    if mask_format != "ids" and out is None:
        raise UserError(f"--format {mask_format} needs --out, the folder for the masks.")
    classifies = _task(cfg) == "classification"
    if classifies and (show_dir is not None or mask_format != "ids"):
        raise UserError("--show-dir and --format are for masks. A classifier has --out alone.")
    if tta:
        _use_tta(cfg, classifies)
    if not _use_split(cfg, split):
        if out is None and show_dir is None:
            raise UserError("This split has no labels to score. Save predictions with --out.")
        cfg.test_evaluator = []
    if out is not None or show_dir is not None:
        _save_predictions(cfg, classifies, out, show_dir, mask_format)

    scored_pair = pair_of(cfg)  # while the config still has its training data
    name = f"{config_name(cfg)}_{scored_pair}" if pair else config_name(cfg)
    folder = Path(work_dir or cfg.get("work_dir") or WORK_DIRS / name / "test")
    while holds_training_run(folder):
        folder /= "test"
    cfg.work_dir, cfg.load_from, cfg.resume = str(folder), str(weights), False
    cfg.train_cfg = cfg.train_dataloader = cfg.optim_wrapper = cfg.val_dataloader = None

    overrides = dict(data_root=data_root, pair=pair, split=split, tta=tta or None)
    with on_device(device), explaining_lost_ranks(), claimed(folder):
        return _score(
            UDARunner.from_cfg(cfg), weights, scored_pair, overrides | dict(cfg_options or {})
        )


def _score(
    runner: UDARunner, weights: Path, scored_pair: str | None, overrides: Mapping[str, Any]
) -> dict[str, Any]:
    runner.load_or_resume()
    meta = runner.checkpoint_meta
    trained_pair, is_chosen = meta.get("pair"), overrides["pair"] is not None
    if not is_chosen and None not in (trained_pair, scored_pair) and trained_pair != scored_pair:
        raise UserError(
            f"{weights} was trained on {trained_pair}, and the config is for {scored_pair}. "
            "Say which to score with --pair."
        )
    metrics = runner.test()

    is_last = bool(meta) and meta["iteration"] == meta["total_iterations"]
    return write_results(
        runner,
        "test",
        weights,
        metrics,
        overrides,
        method=meta.get("method"),
        pair=scored_pair,
        seed=meta.get("seed"),
        iterations=meta.get("iteration"),
        selected_by="last" if is_last else "user",
        global_batch={"test": runner.test_dataloader.batch_size},
        precision="float32",
    )


test.__test__ = False  # type: ignore[attr-defined]  # or pytest collects it wherever it is imported


def _task(cfg: Config) -> str | None:
    kind = cfg.model.type
    return getattr(MODELS.get(kind) if isinstance(kind, str) else kind, "task", None)


def _use_tta(cfg: Config, classifies: bool) -> None:
    """A classifier averages over crops by itself."""
    if "tta_pipeline" not in cfg or not (classifies or "tta_model" in cfg):
        raise UserError("--tta needs `tta_pipeline` and, for masks, `tta_model` in the config.")
    for dataset in dataset_configs(cfg.test_dataloader):
        dataset.pipeline = cfg.tta_pipeline
    if not classifies:
        cfg.model = dict(cfg.tta_model, module=cfg.model)


def _use_split(cfg: Config, split: str | None) -> bool:
    """Point the test data at `split`, and say whether it has labels."""
    labelled = True
    for dataset in dataset_configs(cfg.test_dataloader):
        if split is not None:
            dataset.split = split
        if dataset.get("split") in getattr(dataset_type(dataset), "UNLABELLED_SPLITS", ()):
            dataset.pipeline = without_labels(dataset.pipeline)
            labelled = False
    return labelled


def _save_predictions(
    cfg: Config, classifies: bool, out: StrPath | None, show_dir: StrPath | None, mask_format: str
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
    if classifies:
        hook = dict(type="mmuda.ClassPredictionHook", out_dir=str(out))
    cfg.custom_hooks = [*(cfg.get("custom_hooks") or ()), hook]

"""`mmuda train`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine import Config

from mmuda.engine.config import (
    config_name,
    load_config,
    require_count,
    rescale_iters,
    set_data_root,
    stage_configs,
)
from mmuda.engine.results import WORK_DIRS, holds_training_run, make_folder, write_results
from mmuda.engine.resume import latest_checkpoint
from mmuda.engine.runner import UDARunner
from mmuda.errors import UserError
from mmuda.files import StrPath
from mmuda.models.segmentor import split_off_pretrained


def train(
    config: StrPath | Config,
    *,
    work_dir: StrPath | None = None,
    data_root: StrPath | None = None,
    iters: int | None = None,
    batch_size: int | None = None,
    seed: int | None = None,
    pretrained: StrPath | None = None,
    amp: bool = False,
    resume: bool = False,
    cfg_options: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Run every stage of a config, and return what is written to `results.json`.

    The arguments are the command's options; `pretrained="none"` means random weights.
    """
    cfg = load_config(config, cfg_options)
    stages = stage_configs(cfg.get("train_cfg") or {})
    if data_root is not None:
        set_data_root(cfg, data_root)
    if iters is not None:
        rescale_iters(cfg, iters)
    if batch_size is not None:
        require_count("--batch-size", batch_size)
        for stage in stages.values():
            stage.batch_size = batch_size
    if seed is not None:
        if not 0 <= seed < 2**32:
            raise UserError(f"--seed must be from 0 to {2**32 - 1}, not {seed}.")
        cfg.merge_from_dict({"randomness.seed": seed})
    if pretrained is not None:
        cfg.model.backbone, _ = split_off_pretrained(cfg.model.backbone)
        cfg.model.pretrained = None if str(pretrained).lower() == "none" else str(pretrained)
    if amp:
        cfg.train_cfg.amp = True
    cfg.resume = resume or cfg.get("resume", False)
    folder = _choose_work_dir(cfg, work_dir)
    cfg.work_dir = str(folder)

    runner = UDARunner.from_cfg(cfg)
    runner.train()

    loop = runner.train_loop
    last = folder / f"iter_{loop.max_iters}.pth"
    if latest_checkpoint(folder) != last:  # the config turned the checkpoint hook off or away
        runner.save_checkpoint(str(folder), last.name)
    overrides = dict(
        data_root=data_root, iters=iters, batch_size=batch_size, seed=seed, pretrained=pretrained
    )
    return write_results(
        runner,
        "train",
        last,
        loop.metrics,
        {**overrides, **(cfg_options or {})},
        method=loop.method_name,
        seed=runner.seed,
        iterations=loop.max_iters,
        selected_by="last",
        global_batch={stage.name: stage.batch_size for stage in loop.stages},
        precision="bfloat16" if loop.amp else "float32",
    )


def _choose_work_dir(cfg: Config, given: StrPath | None) -> Path:
    seed = cfg.get("randomness", {}).get("seed")
    default = WORK_DIRS / (config_name(cfg) + (f"_seed{seed}" if seed else ""))
    folder = Path(given or cfg.get("work_dir") or default)
    if holds_training_run(folder) and not (cfg.resume and latest_checkpoint(folder)):
        raise UserError(
            f"{folder} already holds a run. Add --resume to go on from its last checkpoint, "
            "or give another --work-dir."
        )
    make_folder(folder, "--work-dir")
    return folder

"""`mmuda train`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine import Config

from mmuda.engine.config import config_name
from mmuda.engine.options import resolve_config
from mmuda.engine.pairs import pair_of
from mmuda.engine.results import WORK_DIRS, holds_training_run, make_folder, write_results
from mmuda.engine.resume import latest_checkpoint
from mmuda.engine.runner import UDARunner
from mmuda.errors import UserError
from mmuda.files import StrPath


def train(
    config: StrPath | Config,
    *,
    work_dir: StrPath | None = None,
    data_root: StrPath | None = None,
    pair: str | None = None,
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
    overrides: dict[str, Any] = dict(
        data_root=data_root,
        pair=pair,
        iters=iters,
        batch_size=batch_size,
        seed=seed,
        pretrained=pretrained,
    )
    cfg = resolve_config(config, amp=amp, cfg_options=cfg_options, **overrides)
    cfg.resume = resume or cfg.get("resume", False)
    folder = _choose_work_dir(cfg, work_dir, pair and pair_of(cfg))
    cfg.work_dir = str(folder)

    runner = UDARunner.from_cfg(cfg)
    runner.train()

    loop = runner.train_loop
    last = folder / f"iter_{loop.max_iters}.pth"
    if latest_checkpoint(folder) != last:  # the config turned the checkpoint hook off or away
        runner.save_checkpoint(str(folder), last.name)
    return write_results(
        runner,
        "train",
        last,
        loop.metrics,
        {**overrides, **(cfg_options or {})},
        method=loop.method_name,
        pair=pair_of(cfg),
        seed=runner.seed,
        iterations=loop.max_iters,
        selected_by="last",
        global_batch={stage.name: stage.batch_size for stage in loop.stages},
        precision="bfloat16" if loop.amp else "float32",
        minutes=round(loop.seconds / 60, 2),
        **_scoring(runner),
    )


def _scoring(runner: UDARunner) -> dict[str, Any]:
    """What a table needs to set the score beside others."""
    if runner.val_loop is None:
        return {}
    loop = runner.train_loop
    datasets = [stream.dataset for stage in loop.stages for stream in stage.streams.values()]
    datasets.append(runner.val_dataloader.dataset)
    headline = getattr(runner.val_evaluator.metrics[0], "headline_key", "mIoU")
    scoring = {
        "headline": headline,
        "whole_data": all(getattr(dataset, "is_whole", False) for dataset in datasets),
    }
    scores = {i: metrics[headline] for i, metrics in loop.history.items() if headline in metrics}
    if len(scores) > 1:
        best = max(scores, key=scores.__getitem__)
        scoring["oracle_best"] = {"iteration": best, headline: scores[best]}
    return scoring


def _choose_work_dir(cfg: Config, given: StrPath | None, pair: str | None) -> Path:
    seed = cfg.get("randomness", {}).get("seed")
    default = WORK_DIRS / "_".join(filter(None, (config_name(cfg), pair, seed and f"seed{seed}")))
    folder = Path(given or cfg.get("work_dir") or default)
    if holds_training_run(folder) and not (cfg.resume and latest_checkpoint(folder)):
        raise UserError(
            f"{folder} already holds a run. Add --resume to go on from its last checkpoint, "
            "or give another --work-dir."
        )
    make_folder(folder, "--work-dir")
    return folder

"""`mmuda train`."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from mmengine import Config

from mmuda.engine.config import config_name
from mmuda.engine.dry_run import rehearse
from mmuda.engine.launch import explaining_lost_ranks, join_ranks
from mmuda.engine.options import resolve_config
from mmuda.engine.pairs import pair_of
from mmuda.engine.results import write_results
from mmuda.engine.resume import latest_checkpoint
from mmuda.engine.runner import UDARunner
from mmuda.engine.tracking import add_tracker
from mmuda.files import StrPath
from mmuda.runs.results import RESULTS, WORK_DIRS, holds_training_run
from mmuda.runs.work_folder import claimed
from mmuda.utils import ranks
from mmuda.utils.devices import on_device
from mmuda.utils.errors import UserError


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
    compile: bool = False,
    resume: bool = False,
    dry_run: bool = False,
    launcher: str | None = None,
    device: str | None = None,
    track: str | None = None,
    cfg_options: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Run every stage of a config, and score the last checkpoint.

    Args:
        config: a config file, the name of one that comes with mmuda, or a loaded config.
        work_dir: the folder for checkpoints, logs and results; by default under `work_dirs`.
        data_root: the folder that holds the benchmarks; by default `data`.
        pair: other domains of the config's benchmark, as in "dslr-to-amazon".
        iters: the total number of iterations. Stages and schedules keep their proportions.
        batch_size: the number of images of each domain in an iteration, over all ranks.
        seed: the random seed; by default 0.
        pretrained: the backbone's starting weights: a hub name, a file, or "none".
        amp: run the network in bfloat16, or in float16 on a GPU that lacks it.
        compile: train through `torch.compile`.
        resume: go on from the work folder's last checkpoint.
        dry_run: only print the resolved config and check the data; nothing is written.
        launcher: "slurm", "mpi" or "pytorch", if one of them started several ranks.
        device: "cpu", "cuda", "cuda:N" or "mps"; by default a GPU if there is one.
        track: "mlflow" or "wandb", to log there too.
        cfg_options: changes to the config, by dotted key.

    Returns:
        What is written to `results.json`. A dry run returns the `config`, and the number of
        `images` in each data set.

    Raises:
        UserError: for a mistake in the config or the data, or if `work_dir` holds another run.

    Examples:
        >>> mmuda.train("bcdm_r18_camvid-day-to-dusk", data_root="data")["metrics"]["mIoU"]
    """
    overrides: dict[str, Any] = dict(
        data_root=data_root,
        pair=pair,
        iters=iters,
        batch_size=batch_size,
        seed=seed,
        pretrained=pretrained,
    )
    cfg = resolve_config(config, amp=amp, compile=compile, cfg_options=cfg_options, **overrides)
    cfg.resume = resume or cfg.get("resume", False)
    folder = choose_work_dir(cfg, work_dir, pair and pair_of(cfg))
    if dry_run:
        _refuse_overwriting(folder, cfg.resume)
        with on_device(device):
            return rehearse(cfg)
    with _runner_in(folder, cfg, track, launcher, device) as runner:
        runner.train()
        return _earlier_results(runner) or _new_results(
            runner, {**overrides, **(cfg_options or {})}
        )


def train_up_to_last_stage(cfg: Config, folder: Path, track: str | None = None) -> None:
    """Start or resume a run, and leave it with a checkpoint from which its last stage begins."""
    cfg = resolve_config(cfg, cfg_options={"resume": True})
    with _runner_in(folder, cfg, track) as runner:
        runner.train_loop.pauses_before_last_stage = True
        runner.train()


@contextmanager
def _runner_in(
    folder: Path,
    cfg: Config,
    track: str | None,
    launcher: str | None = None,
    device: str | None = None,
) -> Iterator[UDARunner]:
    cfg.work_dir = str(folder)
    if track:
        add_tracker(cfg, track, folder.name)
    join_ranks(cfg, launcher, device)
    refuse = partial(_refuse_overwriting, folder, cfg.resume)
    with on_device(device), explaining_lost_ranks(), claimed(folder, refuse):
        yield UDARunner.from_cfg(cfg)


def _earlier_results(runner: UDARunner) -> dict[str, Any] | None:
    """A finished run that is resumed, as a requeued job may be, stays as it is."""
    if runner.train_loop.resumed_at != runner.max_iters:
        return None
    path = Path(runner.work_dir, RESULTS)
    return ranks.on_first(lambda: json.loads(path.read_bytes()) if path.exists() else None)


def _new_results(runner: UDARunner, overrides: Mapping[str, Any]) -> dict[str, Any]:
    loop = runner.train_loop
    return write_results(
        runner,
        "train",
        Path(runner.work_dir, f"iter_{loop.max_iters}.pth"),
        loop.metrics,
        overrides,
        method=loop.method_name,
        pair=pair_of(runner.cfg),
        seed=runner.seed,
        iterations=loop.max_iters,
        selected_by="last",
        guard=next((guard.report for guard in reversed(loop.guards.values())), None),
        labelled_target_images=max(map(_labelled_images, loop.stages)),
        global_batch={stage.name: stage.batch_size for stage in loop.stages},
        precision=str(loop.autocast_type or "float32").removeprefix("torch."),
        minutes=round(loop.seconds / 60, 2),
        **_scoring(runner),
    )


def _labelled_images(stage: Any) -> int:
    """A large image counts once, however many regions it is divided into."""
    stream = stage.streams.get("labelled_target")
    return len(getattr(stream.dataset, "labelled_masks", stream.dataset)) if stream else 0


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
    scores = {
        i: metrics[headline]
        for i, metrics in loop.history.items()
        if metrics.get(headline) is not None
    }
    if len(scores) > 1:
        best = max(scores, key=scores.__getitem__)
        scoring["oracle_best"] = {"iteration": best, headline: scores[best]}
    return scoring


def choose_work_dir(cfg: Config, given: StrPath | None, pair: str | None) -> Path:
    seed = cfg.get("randomness", {}).get("seed")
    default = WORK_DIRS / "_".join(filter(None, (config_name(cfg), pair, seed and f"seed{seed}")))
    return Path(given or cfg.get("work_dir") or default)


def _refuse_overwriting(folder: Path, resume: bool) -> None:
    if holds_training_run(folder) and not (resume and latest_checkpoint(folder)):
        raise UserError(
            f"{folder} already holds a run. Add --resume to go on from its last checkpoint, "
            "or give another --work-dir."
        )

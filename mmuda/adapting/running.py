"""`mmuda adapt`."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mmengine import Config
from mmengine.device import get_device

from mmuda import assessing, engine
from mmuda.adapting import fitting
from mmuda.adapting.checking import check_folders
from mmuda.adapting.data import Folders
from mmuda.adapting.estimating import estimate_minutes
from mmuda.adapting.inspecting import Findings
from mmuda.adapting.recipes import baseline_of, named, recipe
from mmuda.adapting.starting import start_from
from mmuda.assessing.probe import Probe
from mmuda.assessing.selecting import SNAPSHOTS, require_score
from mmuda.deploying import Trained
from mmuda.engine.checkpoints import checkpoints_in, read_checkpoint, write_checkpoint
from mmuda.engine.config import stage_configs
from mmuda.engine.launch import require_one_process
from mmuda.engine.options import resolve_config
from mmuda.engine.results import BASELINE, RESULTS, holds_training_run
from mmuda.errors import UserError
from mmuda.files import StrPath, write_json
from mmuda.models.feature_cache import sharing_features

_MUCH_SHRUNK = 4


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
    backbone: str | None = None,
    size: tuple[int, int] | None = None,
    model: StrPath | None = None,
    checkpoint: StrPath | None = None,
    baseline: bool = True,
    select: str = "last",
    resume: bool = False,
    cfg_options: Mapping[str, Any] | None = None,
    **train_options: Any,
) -> dict[str, Any]:
    """Check the data, train on it, judge the result, and return what is in `results.json`.

    The arguments are the command's options; `train_options` are those of `engine.train`.
    """
    require_one_process("adapt")
    require_score(select)
    out, on_cpu = Path(out), get_device() == "cpu"
    places = dict(source_masks=source_masks, classes=classes, val=val, val_masks=val_masks)
    folders = Folders.of(ignore, source=source, target=target, **places)
    if (model or checkpoint) and not (model and checkpoint and source_masks and not backbone):
        raise UserError(
            "--model and --checkpoint go together, for segmentation, with no --backbone."
        )
    if size and min(size) < 32:
        raise UserError(f"--size needs 32 pixels a side or more, not {size[0]}x{size[1]}.")
    if not resume and any(map(holds_training_run, (out, out / BASELINE))):
        raise UserError(f"{out} already holds a run. Add --resume, or give another --out.")
    backbone = backbone or ("r18" if model else "dinov2-s" if on_cpu else "dinov2-b")
    cfg = recipe(folders.task, backbone, method)

    findings = check_folders(folders)
    print(findings.summary(), flush=True)
    findings.refuse_problems()
    usual, multiple = fitting.recipe_size(cfg), 14 if backbone.startswith("dinov2") else 8
    if model and checkpoint:
        usual = start_from(cfg, Path(model), Path(checkpoint), findings.classes) or usual
        backbone, multiple = Path(model).stem, 32
        cfg = named(cfg, f"{method}_{backbone}")
    size = size or fitting.pick_size(findings, folders.task, usual, multiple)
    fitting.set_size(cfg, size, multiple)
    fitting.use_data(cfg, folders, findings)
    if get_device() == "cuda":
        fitting.use_gpu(cfg, folders.task)
    baseline = baseline and method != "source_only"
    cfg.default_hooks.checkpoint.snapshots = SNAPSHOTS
    cfg.default_hooks.logger.interval = 20
    if select == "dev" and not cfg.train_dataloader.source.hold_out:
        raise UserError("--select dev needs 20 source images or more, to hold some out.")

    resolved = resolve_config(cfg, cfg_options=cfg_options, **train_options)
    print(_plan(resolved, findings, f"{method} on {backbone}", size, baseline), flush=True)
    with sharing_features():
        engine.train(cfg, work_dir=out, resume=resume, cfg_options=cfg_options, **train_options)
        if baseline:
            _train_baseline(baseline_of(resolved, f"source_only_{backbone}"), out)
        print("Judging the result on images of both domains.", flush=True)
        results = assessing.select(out, select)
        probes = [Probe(Trained(run, cached=True)) for run in [out, out / BASELINE][: 1 + baseline]]
        verdict = assessing.judge(probes[0], probes[1] if baseline else None, results["guard"])
    results["verdict"] = verdict
    write_json(out / RESULTS, results)
    print("\n".join(["", *assessing.explain(verdict), *verdict.get("to_label", ())]))
    return results


def _plan(cfg: Config, findings: Findings, name: str, size: tuple[int, int], baseline: bool) -> str:
    stages = [stage for stage in stage_configs(cfg.train_cfg).values() if stage.iters]
    images = {role: len(sizes) for role, sizes in findings.sizes.items()}
    minutes = math.ceil(estimate_minutes(cfg, images, baseline))
    lines = [
        f"Training {name} at {size[0]}×{size[1]}, on the {get_device()}: "
        f"{' + '.join(str(stage.iters) for stage in stages)} iterations of "
        f"{stages[-1].batch_size} images a domain"
        + (", and then the equal source-only model." if baseline else "."),
        f"That takes about {minutes} minute{'s' * (minutes > 1)}.",
    ]
    shrinking = math.sqrt(np.median(np.prod(findings.sizes["target"], 1)) / math.prod(size))
    if shrinking > _MUCH_SHRUNK and "decode_head" in cfg.model:
        lines.append(
            f"Warning: images are shrunk {shrinking:.0f} times. If small things matter, raise "
            "--size, or cut the images into tiles."
        )
    return "\n".join(lines)


def _train_baseline(cfg: Config, out: Path) -> None:
    """It goes on from where the last stage began: up to there, the two runs are one."""
    cfg.default_hooks.checkpoint.snapshots = 0
    *shared, _ = stage_configs(cfg.train_cfg).values()
    name, folder = f"iter_{sum(stage.iters for stage in shared)}.pth", out / BASELINE
    if (out / name).is_file() and not checkpoints_in(folder):
        content = read_checkpoint(out / name)
        content["meta"] |= {"config": cfg.to_dict(), "method": "source_only"}
        write_checkpoint(folder / name, content)
    engine.train(cfg, work_dir=folder, resume=True)

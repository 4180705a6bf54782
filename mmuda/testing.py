"""Checking that a method keeps the loop's promises. Call it from your own tests."""

import shutil
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from mmengine import Config
from torch import Tensor, nn

from mmuda import engine
from mmuda.datasets import demo_scenes
from mmuda.engine.config import LOADERS, dataset_configs
from mmuda.engine.stage import Stage
from mmuda.errors import DivergedError, UserError
from mmuda.methods import Network, Update
from mmuda.registry import METHODS

_ITERS = 4


def check_method(method: str | Mapping[str, Any], tasks: Sequence[str] | None = None) -> None:
    """Train a registered method on a tiny network and drawn images; raise AssertionError unless

    - it trains with no target labels on disk and stays finite, also in bfloat16 and micro-batches;
    - each update moves the parts that it names and no other, and no part of its own is left out;
    - a second run with the same seed ends on the same weights and method state;
    - so does a run that is stopped halfway and resumed.

    Args:
        method: its registered name, or its config, as in `dict(type="ALDA", threshold=0.5)`.
        tasks: by default, all that it declares.
    """
    method_cfg = dict(type=method) if isinstance(method, str) else dict(method)
    kind = METHODS.get(method_cfg["type"])
    if kind is None:
        raise UserError(f"No method is registered as {method_cfg['type']}. Import its module.")
    for task in tasks or kind.tasks:
        with TemporaryDirectory() as folder:
            try:
                _check(_tiny_config(task, method_cfg, Path(folder)), Path(folder))
            except (AssertionError, DivergedError) as error:
                raise AssertionError(f"{method_cfg['type']}, {task}: {error}") from error


def _check(cfg: Config, folder: Path) -> None:
    first, again, resumed = (folder / name for name in ("first", "again", "resumed"))
    _check_moves(cfg, first)

    engine.train(cfg, work_dir=again)
    _require_same(first, again, "in a second run. Draw from the global generators only.")

    resumed.mkdir()
    shutil.copy(first / f"iter_{_ITERS // 2}.pth", resumed)
    engine.train(cfg, work_dir=resumed, resume=True)
    _require_same(first, resumed, "after resuming. Keep all state in buffers or parts.")

    split = {"train_cfg.micro_batch_size": 2}
    engine.train(cfg, work_dir=folder / "amp", amp=True, cfg_options=split)


def _check_moves(cfg: Config, work_dir: Path) -> None:
    cfg = engine.load_config(cfg, {"work_dir": str(work_dir)})
    runner = engine.UDARunner.from_cfg(cfg)
    stage: Stage = runner.train_loop.stage
    updates = stage.method.updates
    named: dict[str, set[str]] = defaultdict(set)
    moved: dict[str, set[str]] = defaultdict(set)

    def weights() -> dict[str, Tensor]:
        return {name: _flat(part) for name, part in stage.parts(runner.model).items()}

    def watched(net: Network, progress: float) -> Iterator[Update]:
        for update in updates(net, progress):
            before = weights()
            yield update
            named[update.name] |= set(update.moves)
            moved[update.name] |= {k for k, v in weights().items() if not v.equal(before[k])}

    stage.method.updates = watched  # type: ignore[method-assign]
    runner.train()
    for name, parts in named.items():
        if parts != moved[name]:
            raise AssertionError(f"{name} names {sorted(parts)} but moves {sorted(moved[name])}.")
    for name, part in stage.method.named_children():
        trainable = any(parameter.requires_grad for parameter in part.parameters())
        if trainable and not any(name in parts for parts in named.values()):
            raise AssertionError(f"no update moves {name}. Name it in `moves`, or freeze it.")


def _flat(part: nn.Module) -> Tensor:
    return torch.cat([parameter.detach().flatten() for parameter in part.parameters()])


def _require_same(first: Path, second: Path, problem: str) -> None:
    ours, theirs = (
        checkpoint["state_dict"] | checkpoint["training"]["method"]
        for run in (first, second)
        for checkpoint in [torch.load(run / f"iter_{_ITERS}.pth", weights_only=True)]
    )
    for key, value in ours.items():
        if not (value.equal(theirs[key]) if isinstance(value, Tensor) else value == theirs[key]):
            raise AssertionError(f"{key} differs {problem}")


def _tiny_config(task: str, method: dict[str, Any], data_root: Path) -> Config:
    demo_scenes.write_scenes(data_root, {("clear", "train"): 6, ("hazy", "train"): 6})
    cfg = engine.load_config("source_only_tiny_demo-clear-to-hazy")
    if task == "classification":
        backbone = cfg.model.backbone
        cfg = engine.load_config("source_only_r18_amazon-to-webcam")
        cfg.model.update(backbone=backbone, pretrained=None, num_classes=3)
        cfg.model.backbone.update(norm_eval=False)
        scenes = data_root / demo_scenes.FOLDER
        for number, image in enumerate(sorted(scenes.glob("clear/train/images/*"))):
            (scenes / "amazon" / str(number % 3)).mkdir(parents=True, exist_ok=True)
            image.rename(scenes / "amazon" / str(number % 3) / image.name)
        (scenes / "hazy").rename(scenes / "webcam")
        for dataset in (d for key in LOADERS for d in dataset_configs(cfg[key])):
            dataset.update(type="ClassFolders", folder=demo_scenes.FOLDER)
    cfg.update(data_root=str(data_root), val_dataloader=None, log_level="ERROR")
    cfg.optim_wrapper = dict(optimizer=dict(type="Adam", lr=1e-3))
    stage = dict(method=method, iters=_ITERS, batch_size=4)
    cfg.train_cfg = dict(type="StagedLoop", stage1=stage)
    cfg.default_hooks.checkpoint.interval = _ITERS // 2
    cfg.visualizer.vis_backends = [dict(type="LocalVisBackend")]
    return cfg

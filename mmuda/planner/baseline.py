"""The baseline of `adapt`: the same network and labels, with no adaptation."""

import re
from pathlib import Path

from mmengine import Config

from mmuda import engine
from mmuda.datasets.configs import dataset_configs
from mmuda.engine.config import LOADERS, config_name, stage_configs
from mmuda.planner.config import named_config, with_target_size
from mmuda.planner.plan import without_adaptation
from mmuda.planner.recipes import SOURCE_FREE, methods_for
from mmuda.planner.rounds import ROUND
from mmuda.runs.checkpoints import checkpoints_in, read_checkpoint, write_checkpoint
from mmuda.runs.results import BASELINE


def train_baseline(adapted: Config, out: Path, track: str | None) -> None:
    """It goes on from where the last stage began: up to there, the two runs are one."""
    settings = adapted.to_dict()
    if search := settings.pop("zoom_search", None):  # The target's images chose their size.
        settings = with_target_size(settings, search["size"])
    if ROUND in settings:
        settings["load_from"] = settings[ROUND]["baseline_from"]
    named = (name for task, free in SOURCE_FREE.items() for name in (*methods_for(task), *free))
    methods = "|".join(["default", *named])
    backbone = re.sub(f"^({methods})_", "", config_name(adapted))
    cfg = named_config(settings | without_adaptation(settings), f"source_only_{backbone}")
    cfg.default_hooks.checkpoint.snapshots = 0
    for dataset in (dataset for key in LOADERS for dataset in dataset_configs(cfg.get(key))):
        if (dataset.get("scaling") or {}).get("inverts"):  # The target's images chose that look.
            dataset.scaling.inverts = False
    *shared, _ = stage_configs(cfg.train_cfg).values()
    name, folder = f"iter_{sum(stage.iters for stage in shared)}.pth", out / BASELINE
    if (out / name).is_file() and not checkpoints_in(folder):
        content = read_checkpoint(out / name)
        content["meta"] |= {"config": cfg.to_dict(), "method": "source_only", "input_spec": None}
        content["meta"]["preprocessing"]["test_pipeline"] = cfg.get("test_pipeline")
        write_checkpoint(folder / name, content)
    engine.train(cfg, work_dir=folder, resume=True, track=track)

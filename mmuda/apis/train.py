"""`mmuda train --select`. Plain training is `mmuda.engine.train`, which sweeps call too."""

from typing import Any

from mmuda.engine.launch import require_one_process
from mmuda.engine.options import resolve_config
from mmuda.engine.pairs import pair_of
from mmuda.engine.training import choose_work_dir, train
from mmuda.evaluation.selection import SNAPSHOTS, require_score, select
from mmuda.files import StrPath
from mmuda.models.feature_cache import sharing_features
from mmuda.utils.devices import on_device


def train_and_select(score: str, config: StrPath, **options: Any) -> dict[str, Any]:
    """`engine.train`, keeping snapshots to `select` among. It is for one process."""
    require_score(score)
    require_one_process("train --select")
    cfg = resolve_config(
        config,
        pair=options.get("pair"),
        seed=options.get("seed"),
        cfg_options=options.get("cfg_options"),
    )
    options["work_dir"] = choose_work_dir(
        cfg, options.get("work_dir"), options.get("pair") and pair_of(cfg)
    )
    snapshots = cfg.default_hooks.checkpoint.get("snapshots") or SNAPSHOTS
    options["cfg_options"] = {
        **(options.get("cfg_options") or {}),
        "default_hooks.checkpoint.snapshots": snapshots,
    }
    with on_device(options.get("device")), sharing_features():
        results = train(config, **options)
        return results if options.get("dry_run") else select(options["work_dir"], score)

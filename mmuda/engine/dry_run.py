"""`mmuda train --dry-run`."""

import copy
from tempfile import TemporaryDirectory
from typing import Any

from mmengine import Config

from mmuda.engine.runner import UDARunner
from mmuda.runs.run_data import spread
from mmuda.utils.errors import blame_config

_READ = 100  # images of each data set


def rehearse(cfg: Config) -> dict[str, Any]:
    """Print the config, build all that a run builds, and read some images of each data set.

    What follows the config is printed as comments, so that the whole is a config too.
    """
    print(cfg.pretty_text, flush=True)
    counts = {}
    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        quiet = copy.deepcopy(cfg)
        quiet.update(work_dir=scratch, log_level="WARNING", resume=False)
        quiet.merge_from_dict({"visualizer.vis_backends": [dict(type="LocalVisBackend")]})
        for key, dataset in _datasets(UDARunner.from_cfg(quiet)).items():
            indices, counts[key] = spread(len(dataset), _READ), len(dataset)
            with blame_config(key):
                for index in indices:
                    dataset[index]
            print(f"# {key} has {len(dataset)} images, of which {len(indices)} were read.")
    print("# The dry run found no fault. Nothing was trained.")
    return {"config": cfg.to_dict(), "images": counts}


def _datasets(runner: UDARunner) -> dict[str, Any]:
    """By their keys in the config. Building the loop checks every stage against the model."""
    datasets = {
        f"train_dataloader.{role}": stream.dataset
        for stage in runner.train_loop.stages
        for role, stream in stage.streams.items()
    }
    if runner.val_loop is not None:
        datasets["val_dataloader"] = runner.val_dataloader.dataset
    return datasets

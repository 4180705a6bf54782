"""Training on two CPU ranks, which must end with the same weights and state."""

import importlib
import os
import pickle
import subprocess
import sys
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

import torch
import torch.distributed as dist
from mmengine import Config

from mmuda import engine
from mmuda.utils import ranks


class Case(NamedTuple):
    title: str
    module: str  # registers the method
    cfg: Config


def check_two_ranks(cases: Sequence[Case], folder: Path) -> None:
    """In a new process: one that has used threads or a GPU cannot safely fork."""
    if any(case.module == "__main__" for case in cases):
        raise AssertionError(
            "Other ranks cannot import a method from a script or notebook. Move it to a module, "
            "or pass ranks=False."
        )
    code = (
        "import pickle, sys; sys.path[:] = pickle.load(sys.stdin.buffer); "
        f"from {__name__} import _fork; _fork(*pickle.load(sys.stdin.buffer))"
    )
    done = subprocess.run(
        [sys.executable, "-c", code],
        input=pickle.dumps(sys.path) + pickle.dumps((cases, folder)),
        env=os.environ | {"CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"},
        capture_output=True,
    )
    if done.returncode:
        raise AssertionError(f"On two ranks:\n{done.stderr.decode(errors='replace')}")


def _fork(cases: Sequence[Case], folder: Path) -> None:
    start = (
        "fork" if sys.platform == "linux" else "spawn"
    )  # Windows has no fork; macOS's is unsafe.
    torch.multiprocessing.start_processes(_rank, (cases, folder), nprocs=2, start_method=start)


def _rank(rank: int, cases: Sequence[Case], folder: Path) -> None:
    meeting = (folder / "meeting").as_uri()
    dist.init_process_group("gloo", meeting, timedelta(minutes=2), world_size=2, rank=rank)
    for title, module, cfg in cases:
        importlib.import_module(module)
        print(f"Training {title}", file=sys.stderr, flush=True)
        cfg.work_dir = str(Path(cfg.data_root, "two_ranks"))
        runner = engine.UDARunner.from_cfg(cfg)
        runner.train()
        state = runner.model.state_dict() | runner.train_loop.stage.method.state_dict()
        first, second = ranks.gathered(state)
        for key, value in first.items():
            if not (value.equal(second[key]) if torch.is_tensor(value) else value == second[key]):
                raise AssertionError(
                    f"{title}: {key} differs between the ranks. Change weights only by updates; "
                    "each rank draws its own random numbers."
                )

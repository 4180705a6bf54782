"""Joining the ranks that torchrun, Slurm or MPI started."""

import atexit
import os
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from mmuda.utils import ranks
from mmuda.utils.errors import RankLostError, UserError, some

# Each launcher's command, and its variables for the rank, their number and the rank on its node.
_LAUNCHERS = {
    "pytorch": ("torchrun", "RANK", "WORLD_SIZE", "LOCAL_RANK"),
    "slurm": ("srun", "SLURM_PROCID", "SLURM_NTASKS", "SLURM_LOCALID"),
    "mpi": ("mpirun", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK"),
}


def join_ranks(
    cfg: Mapping[str, Any], launcher: str | None = None, device: str | None = None
) -> None:
    """Set up torch.distributed for the rest of the process's life, if there are other ranks.

    torchrun is recognised unasked. mmengine's own set-up fails on a machine without a GPU.
    """
    launcher = launcher or cfg.get("launcher", "none")
    if launcher == "none" and _under_torchrun():
        launcher = "pytorch"
    if launcher == "none" or dist.is_initialized():
        return
    if launcher not in _LAUNCHERS:
        raise UserError(f"The launcher is none, {some(_LAUNCHERS)}, not {launcher!r}.")
    command, *variables = _LAUNCHERS[launcher]
    rank, count, local_rank = (int(_variable(name, command)) for name in variables)
    if count == 1:
        return
    settings = cfg.get("env_cfg", {}).get("dist_cfg", {})
    _set_meeting_point(launcher, command, settings.get("port"))
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(local_rank))  # mmengine and messages read them

    backend = "gloo"
    if device and ":" in device:
        raise UserError(f"Each rank takes a GPU of its own. Give --device cuda, not {device}.")
    if device != "cpu" and (gpus := torch.cuda.device_count()):
        backend = settings.get("backend", "nccl")
        if launcher == "pytorch" and backend == "nccl" and local_rank >= gpus:
            raise UserError(f"This node has more ranks than its {gpus} GPUs. Start fewer.")
        torch.cuda.set_device(local_rank % gpus)  # Slurm can show each task only its own
    timeout = timedelta(seconds=settings.get("timeout", 1800))
    dist.init_process_group(backend, rank=rank, world_size=count, timeout=timeout)
    if backend == "gloo":  # NCCL's would wait for ranks that a failed one has left waiting
        atexit.register(_leave)


def require_one_process(command: str) -> None:
    if _under_torchrun():
        raise UserError(f"mmuda {command} runs in one process: start it without torchrun.")


@contextmanager
def explaining_lost_ranks() -> Iterator[None]:
    """So that the error of the rank that failed is not buried under the others' tracebacks."""
    try:
        yield
    except RuntimeError as error:
        if ranks.count() == 1 or "gloo/transport" not in str(error):
            raise
        raise RankLostError("Another rank has ended or does not answer; see its error.") from error


def _under_torchrun() -> bool:
    return int(os.environ.get("WORLD_SIZE", 1)) > 1


def _variable(name: str, command: str) -> str:
    if name not in os.environ:
        raise UserError(f"{name} is not set. Start the ranks with {command}, or drop --launcher.")
    return os.environ[name]


def _set_meeting_point(launcher: str, command: str, port: int | None) -> None:
    if launcher == "slurm":
        port = port or 20000 + int(os.environ.get("SLURM_JOB_ID", 0)) % 10000  # jobs share nodes
        if "MASTER_ADDR" not in os.environ:
            nodes = os.environ.get("SLURM_STEP_NODELIST") or _variable("SLURM_NODELIST", command)
            names = subprocess.check_output(["scontrol", "show", "hostnames", nodes], text=True)
            os.environ["MASTER_ADDR"] = names.split()[0]
    os.environ.setdefault("MASTER_PORT", str(port or 29500))
    if "MASTER_ADDR" not in os.environ:
        raise UserError("Set MASTER_ADDR to the name of the first rank's machine.")


def _leave() -> None:
    if dist.is_initialized():
        dist.destroy_process_group()

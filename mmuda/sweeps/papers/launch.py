"""Dividing a table's runs among several devices, or among Slurm jobs."""

import shlex
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from mmuda.sweeps.table_files import TableFiles
from mmuda.utils.errors import Stopped, UserError
from mmuda.utils.signals import StopRequest

_MOST_JOBS = 1000  # Slurm's usual limit for an array is 1,001.
_SCRIPT = """#!/usr/bin/env bash
#SBATCH --job-name={name}
#SBATCH --array=0-{last}
#SBATCH --gres=gpu:1
#SBATCH --cpus-per-task=8
#SBATCH --signal=TERM@300
#SBATCH --requeue
#SBATCH --open-mode=append

cd {folder}
# In Slurm 22.05 and 23.02, srun does not take this from sbatch.
export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK
srun {command} --shard "$SLURM_ARRAY_TASK_ID/{jobs}"
status=$?

# 143 is a stop by SIGTERM, five minutes before the time limit. The run has saved, and goes on.
if [ "$status" -eq 143 ]; then
  # One task's SLURM_JOB_ID is the array's own, which would requeue every task.
  scontrol requeue "${{SLURM_ARRAY_JOB_ID}}_$SLURM_ARRAY_TASK_ID"
fi
exit "$status"
"""


def run_on_devices(arguments: Sequence[str], devices: Sequence[str]) -> None:
    """Run `mmuda` with `arguments` once for each device, each on its own shard."""
    with StopRequest() as stop, ExitStack() as started:
        shards = [
            started.enter_context(
                subprocess.Popen(
                    _mmuda(*arguments, "--shard", f"{n}/{len(devices)}", "--device", d)
                )
            )
            for n, d in enumerate(devices)
        ]
        while any(shard.poll() is None for shard in shards) and not stop.signal:
            time.sleep(0.2)
        for shard in shards:
            shard.terminate()
    if stop.signal:
        raise Stopped(stop.signal, "The same command goes on from each run's last checkpoint.")


def submit(
    files: TableFiles, name: str, arguments: Sequence[str], runs: int, sbatch_options: str
) -> str:
    """Write a job array with a job for each run, submit it, and return what `sbatch` says."""
    jobs, command = min(runs, _MOST_JOBS), shlex.join(_mmuda(*arguments))
    fields = dict(name=name, folder=shlex.quote(str(Path.cwd())), command=command)
    script = files.folder / f"{name}.sbatch"
    files.claim([script.name])
    files.write_text(script.name, _SCRIPT.format(last=jobs - 1, jobs=jobs, **fields))
    try:
        done = subprocess.run(
            ["sbatch", *shlex.split(sbatch_options), str(script)], capture_output=True, text=True
        )
    except FileNotFoundError as error:
        raise UserError(f"There is no sbatch here. Submit {script} on your cluster.") from error
    if done.returncode:
        raise UserError(f"sbatch refused {script}: {done.stderr.strip()}")
    return done.stdout.strip()


def _mmuda(*arguments: str) -> list[str]:
    return [sys.executable, "-m", "mmuda", *arguments]

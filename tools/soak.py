"""Long checks of the training loop, for Linux. Options that are not listed go to `mmuda train`."""

import argparse
import os
import random
import re
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median

import torch

from mmuda.engine.resume import latest_checkpoint
from mmuda.process import tune_process


@contextmanager
def training(arguments: Sequence[str], folder: Path, *options: str) -> Iterator[subprocess.Popen]:
    """A run that logs every iteration. It is killed, with its workers, when the block ends."""
    command = [sys.executable, "-u", "-m", "mmuda", "train", *arguments, "--work-dir", str(folder)]
    command += ["--resume", "--cfg-options", "default_hooks.logger.interval=1", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, process_group=0) as run:
        try:
            yield run
        finally:
            with suppress(ProcessLookupError):
                os.killpg(run.pid, signal.SIGKILL)


def iterations(run: subprocess.Popen) -> Iterator[int]:
    """Each as it is done."""
    for line in run.stdout or ():
        if found := re.search(r"Iter\(train\) \[ *(\d+)/", line):
            yield int(found[1])
    if run.wait():
        sys.exit(f"The run failed with status {run.returncode}.")


def kills(arguments: Sequence[str], folder: Path, count: int, seed: int) -> bool:
    with training(arguments, folder / "unbroken") as run:
        ends = {iteration: time.monotonic() for iteration in iterations(run)}
    if len(ends) < count + 4:
        sys.exit(f"{count} kills need --iters {count + 4} or more.")
    saving = "default_hooks.checkpoint.interval=2"
    rng, killed = random.Random(seed), folder / "killed"
    for number, after in enumerate(sorted(rng.sample(range(1, len(ends) - 3), count)), 1):
        with training(arguments, killed, saving) as run:
            reached = next((done for done in iterations(run) if done >= after), None)
            time.sleep(rng.uniform(0, ends[after + 1] - ends[after]))
        if run.returncode != -signal.SIGKILL:
            sys.exit("The run ended before it could be killed. Give more --iters.")
        moment = "during a save" if list(killed.glob(".*.partial")) else "while training"
        print(f"kill {number}: after iteration {reached}, {moment}", flush=True)
    with training(arguments, killed, saving) as run:
        list(iterations(run))

    ours, theirs = last_weights(killed), last_weights(folder / "unbroken")
    differing = sum(not ours[key].equal(theirs[key]) for key in theirs)
    print(f"{differing} of {len(theirs)} tensors differ from the unbroken run's.")
    return not differing


def last_weights(folder: Path) -> dict[str, torch.Tensor]:
    return torch.load(str(latest_checkpoint(folder)), weights_only=True)["state_dict"]


def memory(arguments: Sequence[str], folder: Path, allowed_mb: float) -> bool:
    with training(arguments, folder / "memory") as run:
        statm = Path(f"/proc/{run.pid}/statm")
        pages = [int(statm.read_text().split()[1]) for _ in iterations(run)]
    tenth = max(len(pages) // 10, 1)
    levels = [
        median(pages[start : start + tenth]) * os.sysconf("SC_PAGE_SIZE") / 2**20
        for start in range(0, len(pages), tenth)
    ]
    print("Resident MB in each tenth of the run:", *(f"{level:.0f}" for level in levels))
    growth = levels[-1] - levels[min(1, len(levels) - 1)]  # the first tenth fills the allocator
    print(f"Growth after the first tenth: {growth:.1f} MB over {len(pages)} iterations.")
    return growth <= allowed_mb


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("check", choices=["kills", "memory"])
    add("config", metavar="CONFIG")
    add("--work-dir", type=Path, default=Path("work_dirs/soak"), help="default: %(default)s")
    add("--kills", type=int, default=20, help="default: %(default)s")
    add("--kill-seed", type=int, default=0, help="of the moments; default: %(default)s")
    add("--allowed-mb", type=float, default=20, help="growth of memory; default: %(default)s")
    options, rest = parser.parse_known_args()
    arguments, folder = [options.config, *rest], options.work_dir
    if any(folder.glob("*")):
        parser.error(f"{folder} is not empty. Remove it, or give another --work-dir.")
    if options.check == "kills":
        return 0 if kills(arguments, folder, options.kills, options.kill_seed) else 1
    return 0 if memory(arguments, folder, options.allowed_mb) else 1


if __name__ == "__main__":
    tune_process()
    sys.exit(main())

"""Running what a sweep has not done yet."""

import pickle
import re
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryFile

from mmuda.sweeps.fingerprint import Fingerprints
from mmuda.sweeps.first_stages import shared_first_stages
from mmuda.sweeps.folders import RunFolder, finished_seeds
from mmuda.sweeps.plan import Run
from mmuda.sweeps.summary import Outcome
from mmuda.utils.errors import Stopped, UserError
from mmuda.utils.signals import StopRequest

# With some versions of torch, a compiled dependency prints this as Python exits.
_LEAK_REPORT = re.compile(r"^nanobind: leaked.*?refleaks\.html$", re.DOTALL | re.MULTILINE)
_OUTPUT = "output.log"


def run_all(
    runs: Sequence[Run],
    sweep_dir: Path,
    shard: tuple[int, int],
    table_only: bool,
    device: str | None,
) -> tuple[list[Outcome], dict[Path, str]]:
    """Bring this shard's runs up to date. Returns every run's outcome, and what failed here.

    Other seeds of these runs have outcomes too, if they have finished and are up to date.
    """
    index, shards = shard
    if shards < 1 or not 0 <= index <= shards:
        raise UserError(f"--shard i/n needs n from 1 and i from 0 to n, not {index}/{shards}.")
    fingerprints, folders, unreadable = Fingerprints(), {}, {}
    for run in runs:
        try:
            folders[run.folder] = RunFolder(sweep_dir, run.folder, fingerprints.of(run.cfg))
        except UserError as error:
            unreadable[run.folder] = str(error)
    if not folders:
        raise UserError(unreadable[runs[0].folder])

    failures, firsts = (
        {},
        shared_first_stages([run for run in runs if run.folder in folders], fingerprints),
    )
    own = [] if table_only else runs[index % shards :: shards]
    for number, run in enumerate(own, 1):
        print(f"[{number}/{len(own)}] {sweep_dir / run.folder}: ", end="", flush=True)
        if problem := unreadable.get(run.folder) or _bring_up_to_date(
            run, folders[run.folder], device, firsts.get(run.folder)
        ):
            failures[sweep_dir / run.folder] = problem
            print(f"failed: {problem}", flush=True)
    outcomes = [
        Outcome(run, folder.results, failed=folder.error is not None)
        if (folder := folders.get(run.folder))
        else Outcome(run, None, failed=True)
        for run in runs
    ]
    readable = [run for run in runs if run.folder in folders]
    return [*outcomes, *_other_seeds(readable, sweep_dir, fingerprints)], failures


def _other_seeds(
    runs: Sequence[Run], sweep_dir: Path, fingerprints: Fingerprints
) -> Iterator[Outcome]:
    seeds = {run.seed for run in runs}
    for cell, run in {run.folder.parent: run for run in runs}.items():
        for other in map(run.with_seed, sorted(finished_seeds(sweep_dir / cell).keys() - seeds)):
            if results := RunFolder(sweep_dir, other.folder, fingerprints.of(other.cfg)).results:
                yield Outcome(other, results)


def _bring_up_to_date(
    run: Run, folder: RunFolder, device: str | None, first: str | None
) -> str | None:
    """Returns what went wrong, if anything did. `first` names a first stage that it shares."""
    if folder.results:
        print("done before", flush=True)
        return None
    changes = folder.changes
    try:
        place = folder.set_aside()
    except UserError as in_use:
        return str(in_use)
    if place:
        print(f"other {' and '.join(changes)}, old run moved to {place}; ", end="", flush=True)
    folder.record()
    arguments, log = (
        run.arguments | {"work_dir": folder.path, "device": device},
        folder.path / _OUTPUT,
    )
    if first:
        arguments["first_stage"] = folder.sweep_dir / "first_stages" / first
    status = _run_worker(pickle.dumps(sys.path) + pickle.dumps(arguments), log)
    if results := folder.results:
        print(f"done in {results['minutes']:.1f} min", flush=True)
        return None
    printed = _LEAK_REPORT.sub("", log.read_text(errors="replace"))
    last_line = printed.strip().rpartition("\n")[2]
    error = f"exit status {status}; {log} ends: {last_line}"
    folder.record(error)
    return error


def _run_worker(job: bytes, log: Path) -> int:
    """Its exit status. A stop signal is passed on, and ends the sweep once the run has saved."""
    command = [sys.executable, "-m", "mmuda.sweeps.worker"]
    with StopRequest() as stop, log.open("ab") as output, TemporaryFile() as message:
        message.write(job)
        message.seek(0)
        with subprocess.Popen(command, stdin=message, stdout=output, stderr=output) as worker:
            while worker.poll() is None and not stop.signal:
                time.sleep(0.05)
            # On Windows this kills at once, and the console has passed Ctrl-C on already.
            if sys.platform != "win32":
                worker.terminate()
    if stop.signal:
        raise Stopped(stop.signal, "The same command goes on from the run's last checkpoint.")
    return worker.returncode

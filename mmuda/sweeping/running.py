"""Running what a sweep has not done yet."""

import pickle
import re
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from mmuda.assessing.selecting import require_score
from mmuda.devices import on_device, require_device
from mmuda.engine.launch import require_one_process
from mmuda.errors import Stopped, UserError
from mmuda.files import StrPath
from mmuda.signals import StopRequest
from mmuda.storage.results import WORK_DIRS
from mmuda.sweeping.fingerprint import Fingerprints
from mmuda.sweeping.first_stages import shared_first_stages
from mmuda.sweeping.folders import RunFolder, finished_seeds
from mmuda.sweeping.plan import Run, plan
from mmuda.sweeping.selecting import SELECTION, select_runs
from mmuda.sweeping.summary import Outcome, Row, summarise
from mmuda.sweeping.table import TABLE_FILES, write_tables
from mmuda.sweeping.table_files import TableFiles

# With some versions of torch, a compiled dependency prints this as Python exits.
_LEAK_REPORT = re.compile(r"^nanobind: leaked.*?refleaks\.html$", re.DOTALL | re.MULTILINE)
_OUTPUT = "output.log"


@dataclass(frozen=True)
class SweepOutcome:
    rows: list[Row]
    markdown: str
    failures: dict[Path, str]  # of this call's runs
    selected: dict[str, Path]  # by pair and seed


def sweep(
    configs: Sequence[StrPath],
    *,
    seeds: Sequence[int] = (0, 1, 2),
    work_dir: StrPath = WORK_DIRS / "sweep",
    pairs: Sequence[str] = (),
    grid: Mapping[str, Sequence[Any]] | None = None,
    shard: tuple[int, int] = (0, 1),
    oracle_best: bool = False,
    table_only: bool = False,
    device: str | None = None,
    select: str | None = None,
    cfg_options: Mapping[str, Any] | None = None,
    **train_options: Any,
) -> SweepOutcome:
    """Run every combination of configs, pairs, grid and seeds, and write one table.

    Args:
        configs: config files, or names of those that come with mmuda.
        seeds: each is run for every combination.
        work_dir: gets the runs, `table.md` and `table.csv`. Finished runs are not repeated,
            and the table keeps the rows of earlier sweeps.
        pairs: domains as in "dslr-to-amazon", or `["all"]`; by default each config's own.
        grid: for each dotted key of the config, the values to try.
        shard: with (i, n), only every n-th run from the i-th is run here.
        oracle_best: also report the best score during each run, which needs target labels.
        table_only: run nothing, and write the table of what is done.
        device: by default a GPU if there is one.
        select: a label-free score that names the best run of each pair and seed.
        cfg_options: changes to every config, by dotted key.
        **train_options: `data_root`, `iters` and the other options of `mmuda.train`.

    Returns:
        This sweep's `rows`, the whole table's `markdown`, the `failures`, and any `selected` runs.

    Raises:
        UserError: for a mistake in an option. A run that fails is reported, and the others go on.

    Examples:
        >>> print(mmuda.sweep(["alda_lenet_usps-to-mnist"], seeds=[0]).markdown)
    """
    require_one_process("sweep")
    require_score(select or "last")
    if device:
        require_device(device)
    if not (configs and seeds):
        raise UserError("A sweep needs at least one config and one seed.")
    runs = plan(configs, seeds, pairs, grid or {}, oracle_best, cfg_options or {}, **train_options)
    files, score = TableFiles(Path(work_dir)), None if select == "last" else select
    files.claim([*TABLE_FILES, SELECTION] if score else TABLE_FILES)
    outcomes, failures = run_all(runs, files.folder, shard, table_only, device)
    rows = summarise(outcomes)
    table = write_tables(files, rows, oracle_best)
    finished = [
        outcome.run for outcome in outcomes if outcome.results and outcome.run.seed in seeds
    ]
    with on_device(device):
        selected = select_runs(files, finished, score) if score else {}
    return SweepOutcome(rows, table, failures, selected)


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
    command = [sys.executable, "-m", "mmuda.sweeping.worker"]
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

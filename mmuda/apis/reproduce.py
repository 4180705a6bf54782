"""`mmuda reproduce`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mmuda.engine.launch import require_one_process
from mmuda.files import StrPath
from mmuda.io.tables import markdown_table
from mmuda.runs.results import WORK_DIRS
from mmuda.sweeps.papers.earlier import results_to_show
from mmuda.sweeps.papers.launch import run_on_devices, submit
from mmuda.sweeps.papers.layouts import files_of, write_table
from mmuda.sweeps.papers.readiness import estimate_hours, require_data
from mmuda.sweeps.papers.tables import Table, definitions, plan_table
from mmuda.sweeps.runner import run_all
from mmuda.sweeps.table_files import TableFiles
from mmuda.utils.devices import get_device, on_device, require_device
from mmuda.utils.errors import UserError, counted


@dataclass(frozen=True)
class Reproduced:
    """`text` is what the command prints, and `failures` has the reason for each failed run."""

    text: str
    failures: Mapping[Path, str] = field(default_factory=dict)


def reproduce(
    table: str | None = None,
    *,
    seeds: Sequence[int] = (0, 1, 2),
    methods: Sequence[str] = (),
    pairs: Sequence[str] = (),
    work_dir: StrPath = WORK_DIRS / "tables",
    dry_run: bool = False,
    table_only: bool = False,
    shard: tuple[int, int] = (0, 1),
    device: str | Sequence[str] | None = None,
    slurm: str | None = None,
    cfg_options: Mapping[str, Any] | None = None,
    **train_options: Any,
) -> Reproduced:
    """Run or resume a table of the BCDM or ALDA paper, and write it beside the quoted figures.

    Args:
        table: from "bcdm-1" to "bcdm-5", or from "alda-1" to "alda-5". None lists them.
        methods: run only these rows. The table keeps the other rows that have finished.
        pairs: run only these columns.
        work_dir: gets the runs, and `<table>.md`, `.csv` and `.tex`. Tables can share it.
        dry_run: only list the runs and estimate their time, which needs no data.
        table_only: run nothing, and write the table as far as it is done.
        device: one device, or several that share the runs.
        slurm: submit the runs as a job array, with these options of `sbatch`.
        **train_options: `data_root`, `iters` and the other options of `mmuda.train`.

    Returns:
        The `text` that the command prints, and the `failures`.

    Raises:
        UserError: if data is missing. The message says where it comes from.

    Examples:
        >>> print(mmuda.reproduce("alda-4", dry_run=True).text)
    """
    require_one_process("reproduce")
    if table is None:
        rows = ([name, own["title"]] for name, own in definitions()["tables"].items())
        return Reproduced(markdown_table(["Table", "Content"], rows))
    if not seeds:
        raise UserError("Give at least one of --seeds.")
    devices = [device] if isinstance(device, str) else list(device or ())
    for name in devices if slurm is None else ():
        require_device(name)
    first, folder = next(iter(devices), None), Path(work_dir)
    planned = plan_table(table, seeds, methods, pairs, cfg_options or {}, **train_options)
    if not planned.runs:
        raise UserError("Those rows are only quoted, so there is nothing to run.")
    if dry_run:
        with on_device(first):
            return Reproduced(_listing(planned))
    require_data(planned.runs)
    files = TableFiles(folder)
    files.claim(files_of(planned))
    if not table_only and (slurm is not None or len(devices) > 1):
        options = dict(train_options, seeds=seeds, methods=methods, pairs=pairs, work_dir=folder)
        arguments = ["reproduce", table, *_flags(options, cfg_options or {})]
        if slurm is not None:
            answer = submit(files, table, arguments, len(planned.runs), slurm)
            return Reproduced(f"{answer}\nTo see the table, repeat this with --table-only.")
        run_on_devices(arguments, devices)
        table_only = True
    outcomes, failures = run_all(planned.runs, folder, shard, table_only, first)
    for path in (folder / outcome.run.folder for outcome in outcomes if outcome.failed):
        failures.setdefault(path, f"See {path / 'output.log'}.")
    with files.locked():
        text = write_table(planned, results_to_show(planned, outcomes, files), files)
    return Reproduced(f"{text}\nThe table is in {folder / table}.md, .csv and .tex.", failures)


def _listing(table: Table) -> str:
    hours = estimate_hours(table.runs)
    rows = (
        [run.folder.as_posix(), f"{own:.1f}"] for run, own in zip(table.runs, hours, strict=True)
    )
    return (
        f"{markdown_table(['Run', 'Hours'], rows)}\n\nThat is about "
        f"{counted(round(sum(hours)), 'hour')} for {counted(len(hours), 'run')} on this "
        f"{get_device()} device, less any shared first stages. The estimate rests on timing small "
        "blank images, so it may be off several times over."
    )


def _flags(options: Mapping[str, Any], cfg_options: Mapping[str, Any]) -> list[str]:
    """The command's options that give these arguments."""
    words = []
    for name, value in options.items():
        values = value if isinstance(value, list | tuple) else [value]
        if values and value is not None and value is not False:
            words += [f"--{name.replace('_', '-')}", *(str(v) for v in values if v is not True)]
    pairs = [f"{key}={value}" for key, value in cfg_options.items()]
    return [*words, *["--cfg-options"] * bool(pairs), *pairs]

"""`mmuda sweep`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmuda.engine.launch import require_one_process
from mmuda.evaluation.selection import require_score
from mmuda.files import StrPath
from mmuda.runs.results import WORK_DIRS
from mmuda.sweeps.plan import plan
from mmuda.sweeps.runner import run_all
from mmuda.sweeps.selection import SELECTION, select_runs
from mmuda.sweeps.summary import Row, summarise
from mmuda.sweeps.table import TABLE_FILES, write_tables
from mmuda.sweeps.table_files import TableFiles
from mmuda.utils.devices import on_device, require_device
from mmuda.utils.errors import UserError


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

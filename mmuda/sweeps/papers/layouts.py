"""A paper's table with our scores in it, as Markdown, CSV and LaTeX."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import mean, stdev
from typing import Any, NamedTuple

from mmuda.io.tables import markdown_table, write_csv
from mmuda.sweeps.papers.tables import Row, Table
from mmuda.sweeps.table_files import TableFiles

_MEAN = "mean"
_LATEX = {"→": r"$\rightarrow$", "±": r"$\pm$", "δ": r"$\delta$", "−": "$-$"}
Results = Mapping[Path, Mapping[str, Any]]  # by the run's folder


class Cell(NamedTuple):
    ours: Sequence[float]  # one for each seed that has finished
    quoted: float | None

    @property
    def gap(self) -> float | None:
        return mean(self.ours) - self.quoted if self.ours and self.quoted is not None else None

    def __str__(self) -> str:
        if not self.ours:
            return "" if self.quoted is None else f"({self.quoted:.1f})"
        spread = f" ± {stdev(self.ours):.1f}" if len(self.ours) > 1 else ""
        beside = "" if self.gap is None else f" ({self.quoted:.1f}, {self.gap:+.1f})"
        return f"{mean(self.ours):.1f}{spread}{beside}"


class Grid(NamedTuple):
    caption: str
    header: list[str]
    lines: list[list[str]]


def files_of(table: Table) -> list[str]:
    return [f"{table.name}.{ending}" for ending in ("md", "tex", "csv")]


def write_table(table: Table, results: Results, files: TableFiles) -> str:
    """Write `<name>.md`, `.csv` and `.tex`, and return the first."""
    cells = [(row, _cells(table, row, results)) for row in table.rows]
    grids, notes = list(_grids(table, cells)), _notes(table, results)
    blocks = (f"{grid.caption}\n\n{markdown_table(grid.header, grid.lines)}" for grid in grids)
    texts = {
        "md": "\n\n".join([*blocks, notes]),
        "tex": "\n\n".join(_latex(g, notes) for g in grids),
    }
    for ending, text in texts.items():
        files.write_text(f"{table.name}.{ending}", f"{text}\n")
    records = (
        [row.part, row.method, column, len(cell.ours), *map(_rounded, _figures(cell))]
        for row, own in cells
        for column, cell in own.items()
    )
    header = ["benchmark", "method", "column", "runs", "ours", "sd", "quoted", "gap"]
    with files.writing(f"{table.name}.csv") as scratch:
        write_csv(scratch, header, records)
    return texts["md"]


def _figures(cell: Cell) -> list[float | None]:
    spread = stdev(cell.ours) if len(cell.ours) > 1 else None
    return [mean(cell.ours) if cell.ours else None, spread, cell.quoted, cell.gap]


def _rounded(figure: float | None) -> float | None:
    return None if figure is None else round(figure, 2)


def _cells(table: Table, row: Row, results: Results) -> dict[str, Cell]:
    """By pair or class. A seed counts toward the mean only if it has finished on every pair."""
    done = {
        pair: {run.name: own for run, own in results.items() if run.parent == cell}
        for pair, cell in row.folders.items()
    }
    by_pair = {
        pair: {seed: own["metrics"][own["headline"]] for seed, own in seeds.items()}
        for pair, seeds in done.items()
    }
    seeds = sorted(set.intersection(*map(set, by_pair.values()))) if by_pair else []
    means = [mean(scores[seed] for scores in by_pair.values()) for seed in seeds]
    ours = {pair: list(scores.values()) for pair, scores in by_pair.items()}
    if table.layout == "classes":
        ours = {}
        for own in (own for seeds_done in done.values() for own in seeds_done.values()):
            for name, score in own["metrics"]["per_class"].items():
                ours.setdefault(name, []).extend([] if score is None else [score])
    columns = dict.fromkeys([*ours, *row.scores])
    cells = {column: Cell(ours.get(column, ()), row.scores.get(column)) for column in columns}
    return cells | {_MEAN: Cell(means, row.mean)}


def _grids(table: Table, cells: Sequence[tuple[Row, dict[str, Cell]]]) -> Iterator[Grid]:
    if table.layout == "matrix":
        yield from (_matrix(f"{table.title}: {row.method}", own) for row, own in cells)
        return
    for part in dict.fromkeys(row.part for row in table.rows):
        rows = [(row, own) for row, own in cells if row.part == part]
        columns = [*dict.fromkeys(name for _, own in rows for name in own if name != _MEAN), _MEAN]
        lines = [
            [row.method + " (quoted)" * (not row.runs), *(str(own.get(c, "")) for c in columns)]
            for row, own in rows
        ]
        header = ["Method", *(column.replace("-to-", "→") for column in columns)]
        yield Grid(table.title + f": {part}" * bool(part), header, lines)


def _matrix(caption: str, cells: Mapping[str, Cell]) -> Grid:
    domains = list(dict.fromkeys(pair.partition("-to-")[0] for pair in cells if pair != _MEAN))
    lines = [[s, *(str(cells.get(f"{s}-to-{t}", "")) for t in domains)] for s in domains]
    return Grid(f"{caption}. The mean is {cells[_MEAN]}.", ["Source→target", *domains], lines)


def _notes(table: Table, results: Results) -> str:
    planned = results.keys() | {run.folder for run in table.runs}
    notes = [
        "A cell has our last checkpoint's score, as mean ± sd over seeds. In brackets are the "
        f"paper's quoted figure and our gap to it. {len(results)} of {len(planned)} runs have "
        "finished."
    ]
    if not all(own.get("whole_data") for own in results.values()):
        notes.append("Some ran on other data than the paper's, so their gaps say little.")
    changed = ("iters", "batch_size", "pretrained")
    if any(key in own["overrides"] for own in results.values() for key in changed):
        notes.append(
            "Some ran with another schedule or other starting weights than their config's."
        )
    return " ".join(notes)


def _latex(grid: Grid, notes: str) -> str:
    def escaped(text: str) -> str:
        text = re.sub(r"[&%$#_{}]", r"\\\g<0>", text.replace("\\", "/"))
        return text.translate(str.maketrans(_LATEX))

    header, *lines = (
        " & ".join(map(escaped, line)) + r" \\" for line in [grid.header, *grid.lines]
    )
    tabular = [
        rf"\begin{{tabular}}{{l{'c' * (len(grid.header) - 1)}}}",
        r"\hline",
        header,
        r"\hline",
    ]
    caption = rf"\caption{{{escaped(grid.caption.rstrip('.'))}. {escaped(notes)}}}"
    return "\n".join(
        [r"\begin{table}", caption, *tabular, *lines, r"\hline", r"\end{tabular}", r"\end{table}"]
    )

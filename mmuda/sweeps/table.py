"""A sweep's table, as Markdown for people and as CSV for programs."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from mmuda.io.tables import markdown_table, read_csv, write_csv
from mmuda.sweeps.summary import Row
from mmuda.sweeps.table_files import TableFiles

TABLE_FILES = _CSV, _MARKDOWN = ("table.csv", "table.md")
_NAMING = ("config", "pair", "setting")  # the columns that say which row it is
_Record = dict[str, Any]
_NOTES = {
    "†": "That source-only config differs in more than the method.",
    "‡": "The published run has a longer schedule.",
}


def write_tables(files: TableFiles, rows: Sequence[Row], oracle_best: bool) -> str:
    """Add `rows` to `table.csv` and `table.md`, and return the latter."""
    with files.locked():
        own = [_record(row, oracle_best) for row in rows]
        earlier = _earlier_rows(files.folder / _CSV, own[0].keys() - {"oracle_best"})
        titles = list(dict.fromkeys(title for row in (*own, *earlier.values()) for title in row))
        current, kept = _merged(own, earlier)
        records = [dict.fromkeys(titles) | record for record in (*current, *kept)]
        with files.writing(_CSV) as scratch:
            write_csv(scratch, titles, [list(record.values()) for record in records])
        text = _as_markdown(records, len(kept))
        files.write_text(_MARKDOWN, text)
    return text


def _earlier_rows(path: Path, titles: set[str]) -> dict[tuple, _Record]:
    with suppress(FileNotFoundError, ValueError):  # `TableFiles` has a copy of any edited table.
        return {_key(row): _parsed(row) for row in read_csv(path) if titles <= row.keys()}
    return {}


def _merged(
    records: Sequence[_Record], earlier: dict[tuple, _Record]
) -> tuple[list[_Record], list[_Record]]:
    """This sweep's rows, and the earlier rows with finished runs that it has no news of."""
    current, kept = [], {key: record for key, record in earlier.items() if record["runs"]}
    for record in records:
        if _key(record) in kept and not (record["runs"] or record["failures"]):
            continue
        before = kept.pop(_key(record), {})
        if all(before.get(title) == record[title] for title in ("mean", "runs", "minutes")):
            # The gain of these same runs stays when their baseline is not part of this sweep.
            extras = before.keys() & {"gain", "baseline_is_equal", "oracle_best"}
            record = record | {t: before[t] for t in extras if record.get(t) is None}
        current.append(record)
    return current, list(kept.values())


def _key(record: _Record) -> tuple:
    return tuple(record[title] for title in _NAMING)


def _parsed(row: dict[str, str]) -> _Record:
    return {
        title: cell if title in (*_NAMING, "metric") else _value(cell)
        for title, cell in row.items()
    }


def _value(cell: str) -> float | None:
    words = {"": None, "True": True, "False": False}
    return words[cell] if cell in words else int(cell) if cell.isdecimal() else float(cell)


def _as_markdown(records: Sequence[_Record], kept: int) -> str:
    """Columns that would be empty are left out. The last `kept` rows are from earlier sweeps."""
    cells = [_cells(record) for record in records]
    header = [title for title in cells[0] if any(line[title] for line in cells)]
    table = markdown_table(header, [[line[title] for title in header] for line in cells])
    notes = [f"{mark} {note}" for mark, note in _NOTES.items() if mark in table]
    if kept:
        rows = "row is" if kept == 1 else f"{kept} rows are"
        notes.append(f"The last {rows} from an earlier sweep, whose options may have differed.")
    return "\n\n".join([table, *notes]) + "\n"


def _cells(record: _Record) -> dict[str, str]:
    def shown(title: str, form: str = "{:.1f}") -> str:
        return "" if record.get(title) is None else form.format(record[title])

    runs, planned = record["runs"], record["planned"]
    is_longer = record["published_schedule_is_longer"]
    return {
        "Config": record["config"],
        "Pair": "" if record["pair"] in record["config"] else record["pair"],
        "Setting": record["setting"],
        "Metric": record["metric"] or "",
        "Mean ± sd": shown("mean") + shown("sd", " ± {:.1f}"),
        "Runs": str(runs) if runs == planned else f"{runs} of {planned}",
        "Failures": str(record["failures"]),
        "Fallbacks": str(record["fallbacks"] or ""),
        "Gain": shown("gain", "{:+.1f}" if record["baseline_is_equal"] else "{:+.1f} †"),
        "Minutes": shown("minutes"),
        "oracle-best": shown("oracle_best"),
        "Published (quoted)": shown("published", "{:.1f} ‡" if is_longer else "{:.1f}"),
    }


def _record(row: Row, oracle_best: bool) -> _Record:
    record = {
        "config": row.config,
        "pair": row.pair,
        "setting": row.setting,
        "metric": row.metric,
        "mean": row.mean,
        "sd": row.sd,
        "runs": row.runs,
        "failures": row.failures,
        "fallbacks": row.fallbacks,
        "planned": row.planned,
        "gain": row.gain,
        "baseline_is_equal": None if row.gain is None else row.baseline_is_equal,
        "minutes": row.minutes,
        **({"oracle_best": row.oracle_best} if oracle_best else {}),
        "published": row.published and row.published.score,
        "published_schedule_is_longer": row.published and row.published.is_longer,
    }
    return {key: round(v, 4) if isinstance(v, float) else v for key, v in record.items()}

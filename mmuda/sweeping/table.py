"""A sweep's table, as Markdown for people and as CSV for programs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmuda.files import replacing
from mmuda.sweeping.summary import Row
from mmuda.tables import markdown_table, write_csv

_NOTES = {
    "†": "That source-only config differs in more than the method.",
    "‡": "The published run has a longer schedule.",
}


def write_tables(folder: Path, rows: Sequence[Row], oracle_best: bool) -> str:
    """Write `table.csv` and `table.md`, and return the latter."""
    records = [_record(row, oracle_best) for row in rows]
    write_csv(folder / "table.csv", list(records[0]), [list(r.values()) for r in records])
    text = as_markdown(rows, oracle_best)
    with replacing(folder / "table.md") as scratch:
        scratch.write_text(text, encoding="utf-8")
    return text


def as_markdown(rows: Sequence[Row], oracle_best: bool = False) -> str:
    """Columns that would be empty are left out."""
    cells = [_cells(row, oracle_best) for row in rows]
    header = [title for title in cells[0] if any(line[title] for line in cells)]
    table = markdown_table(header, [[line[title] for title in header] for line in cells])
    notes = [f"{mark} {note}" for mark, note in _NOTES.items() if mark in table]
    return "\n\n".join([table, *notes]) + "\n"


def _cells(row: Row, oracle_best: bool) -> dict[str, str]:
    def shown(value: float | None, form: str = "{:.1f}") -> str:
        return "" if value is None else form.format(value)

    score, is_longer = row.published or (None, False)
    return {
        "Config": row.config,
        "Pair": "" if row.pair in row.config else row.pair,
        "Setting": row.setting,
        "Metric": row.metric or "",
        "Mean ± sd": shown(row.mean) + shown(row.sd, " ± {:.1f}"),
        "Runs": str(row.runs) if row.runs == row.planned else f"{row.runs} of {row.planned}",
        "Failures": str(row.failures),
        "Fallbacks": str(row.fallbacks or ""),
        "Gain": shown(row.gain, "{:+.1f}" if row.baseline_is_equal else "{:+.1f} †"),
        "Minutes": shown(row.minutes),
        "oracle-best": shown(row.oracle_best) if oracle_best else "",
        "Published (quoted)": shown(score, "{:.1f} ‡" if is_longer else "{:.1f}"),
    }


def _record(row: Row, oracle_best: bool) -> dict[str, Any]:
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

"""Scores per class, as text."""

from collections.abc import Mapping
from typing import Any


def score_table(metrics: Mapping[str, Any], title: str = "IoU") -> str:
    columns = {title: metrics["per_class"]}
    if "per_class_dice" in metrics:
        columns["Dice"] = metrics["per_class_dice"]
    means = {name: value for name, value in metrics.items() if not name.startswith("per_class")}
    width = max(map(len, [*metrics["per_class"], *means, "class"]))

    def row(name: str, *cells: float | str | None) -> str:
        texts = ("-" if x is None else x if isinstance(x, str) else f"{x:.2f}" for x in cells)
        return f"{name:<{width}}" + "".join(f"{text:>8}" for text in texts)

    rule = "-" * (width + 8 * len(columns))
    rows = [row(name, *(scores[name] for scores in columns.values())) for name in columns[title]]
    return "\n".join([row("class", *columns), rule, *rows, rule, *(row(*m) for m in means.items())])

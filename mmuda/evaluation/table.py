"""Scores per class, as text."""

from collections.abc import Mapping
from typing import Any


def score_table(metrics: Mapping[str, Any], title: str = "IoU") -> str:
    means = {name: value for name, value in metrics.items() if name != "per_class"}
    width = max(map(len, [*metrics["per_class"], *means, "class"]))

    def rows(scores: Mapping[str, float | None]) -> list[str]:
        return [
            f"{name:<{width}}  {'-' if score is None else f'{score:.2f}':>6}"
            for name, score in scores.items()
        ]

    rule = "-" * (width + 8)
    header = f"{'class':<{width}}  {title:>6}"
    return "\n".join([header, rule, *rows(metrics["per_class"]), rule, *rows(means)])

"""A classifier's accuracy, for mmengine's validation and test loops."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from mmengine import print_log
from mmengine.evaluator import BaseMetric

from mmuda.registry import METRICS
from mmuda.utils.errors import UserError
from mmuda.utils.score_table import score_table


@METRICS.register_module()
class ClassAccuracy(BaseMetric):
    """`accuracy`, `mean_class_accuracy` and `per_class` (None with no image), in percent.

    Args:
        headline: which of the first two the benchmark reports.
    """

    default_prefix = ""

    def __init__(self, headline: str = "accuracy", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if headline not in ("accuracy", "mean_class_accuracy"):
            raise UserError(f"headline is accuracy or mean_class_accuracy, not {headline!r}.")
        self.headline_key = headline

    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        self.results += [(int(s["labels"]), int(s["scores"].argmax())) for s in data_samples]

    def compute_metrics(self, results: list[tuple[int, int]]) -> dict[str, Any]:
        labels, predicted = np.array(results).T
        right = labels == predicted
        per_class = {
            name: 100 * float(right[labels == index].mean()) if index in labels else None
            for index, name in enumerate(self.dataset_meta["classes"])
        }
        metrics = {
            "accuracy": 100 * float(right.mean()),
            "mean_class_accuracy": float(np.mean([a for a in per_class.values() if a is not None])),
            "per_class": per_class,
        }
        print_log("\n" + score_table(metrics, "right"), "current")
        return metrics

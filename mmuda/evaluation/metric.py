"""mIoU for mmengine's validation and test loops."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from mmengine import print_log
from mmengine.evaluator import BaseMetric

from mmuda.datasets.scenes import volume_of
from mmuda.evaluation.confusion import (
    confusion_matrix,
    headline_for,
    iou_scores,
    layer_counts,
    mean_iou,
    volume_scores,
)
from mmuda.io.masks import IGNORE
from mmuda.registry import METRICS
from mmuda.utils import ranks
from mmuda.utils.errors import UserError, some
from mmuda.utils.score_table import score_table


@METRICS.register_module()
class MeanIoU(BaseMetric):
    """Unlike mmseg's `IoUMetric`, counts in integers and refuses labels that are out of range.

    Args:
        leave_out: further means, each by the classes that it leaves out.
        headline: the one of these to report as `mIoU`.
    """

    default_prefix = ""
    headline_key = "mIoU"  # until the classes are known

    def __init__(
        self,
        leave_out: Mapping[str, Sequence[str]] | None = None,
        headline: str = "mIoU",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.leave_out = dict(leave_out or {})
        self.headline = headline
        if headline not in ("mIoU", *self.leave_out):
            raise UserError(f"The evaluator's headline {headline!r} is not a key of `leave_out`.")

    @BaseMetric.dataset_meta.setter
    def dataset_meta(self, dataset_meta: dict) -> None:
        named = {name for names in self.leave_out.values() for name in names}
        if unknown := named - set(dataset_meta["classes"]):
            raise UserError(f"The evaluator's `leave_out` has no such class: {some(unknown)}.")
        self._dataset_meta = dataset_meta
        if self.headline == "mIoU":
            self.headline_key = headline_for(dataset_meta["classes"])

    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        num_classes = len(self._dataset_meta["classes"])
        for sample in data_samples:
            predicted, labels = (
                sample[key]["data"][0].cpu().numpy() for key in ("pred_sem_seg", "gt_sem_seg")
            )
            origin = sample.get("seg_map_path", "a validation sample")
            counts = confusion_matrix(predicted, labels, num_classes, origin)
            if "gt_layers" in sample:
                layers = sample["pred_layers"]["data"].cpu().numpy(), sample["gt_layers"]
                counts = layer_counts(*(own[:, labels != IGNORE] for own in layers))
            self.results[:] = self.results or [{}]
            sums, volume = self.results[0], volume_of(sample)
            sums[volume] = sums.get(volume, 0) + counts

    def evaluate(self, size: int) -> dict[str, Any]:
        """Each rank has running sums, by volume or None, and not `size` results between them."""
        self.results[:] = self.results or [{}]
        return super().evaluate(ranks.count())

    def compute_metrics(self, results: list[dict[str | None, np.ndarray]]) -> dict[str, Any]:
        classes = self._dataset_meta["classes"]
        sums: dict[str | None, Any] = {}
        for volume, counts in (pair for of_rank in results for pair in of_rank.items()):
            sums[volume] = sums.get(volume, 0) + counts
        metrics = iou_scores(np.sum([*sums.values()], 0), classes)
        metrics |= volume_scores({path: own for path, own in sums.items() if path}, classes)
        for name, left_out in self.leave_out.items():
            metrics[name] = mean_iou(
                metrics["per_class"], [c for c in classes if c not in left_out]
            )
        metrics["mIoU"] = metrics[self.headline]
        print_log("\n" + score_table(metrics), "current")
        return metrics

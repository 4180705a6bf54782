"""How well a segmentor finds and counts objects, where the true masks number them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mmuda.deploy.objects.numbering import number_objects
from mmuda.io.masks import IGNORE
from mmuda.io.shapes import Shapes
from mmuda.utils.label_table import LabelTable


class ObjectScores:
    """Sums over images, for the classes `counted`. Those in `rimmed` are split by their rims."""

    def __init__(self, counted: Sequence[int], rimmed: Sequence[int]) -> None:
        self._counted, self._rimmed = counted, rimmed
        self._numbered = set[int]()
        self._sums: dict[tuple[str, int], Any] = defaultdict(int)

    def add(self, sample: Any, true: Shapes) -> None:
        """`sample` is what the model's `test_step` gives."""
        is_labelled = sample.gt_sem_seg.data[0].cpu().numpy() != IGNORE
        for index in self._counted:
            numbers = true.of_class(index) * is_labelled
            if "pred_layers" not in sample:
                numbers = numbers * (true.ids == index)
            if not (numbers.any() or _pixels(sample, index).any()):
                continue
            if index not in true.numbers:
                numbers = number_objects(numbers, [1])
            elif true.tells_objects_apart(len(np.unique(numbers[numbers > 0]))):
                self._numbered.add(index)
            found = {"object": _objects(sample, index, index in self._rimmed)}
            if self._rimmed:
                found["components"] = _objects(sample, index, splits=False)
            for kind, objects in found.items():
                self._sums[kind, index] += _matched(objects, numbers, is_labelled)

    def metrics(self) -> dict[str, float]:
        """In percent. There are none unless some class's objects are numbered."""
        metrics = {}
        for kind in ("object", "components")[: 1 + bool(self._rimmed)] if self._numbered else ():
            hits, found, true, miscounted = np.sum([self._sums[kind, i] for i in self._numbered], 0)
            metrics[f"{kind}_F1"] = float(200 * hits / (found + true))
            metrics[f"{kind}_count_error"] = float(100 * miscounted / true)
        return metrics


def object_sentence(metrics: Mapping[str, Any]) -> str | None:
    def scores(kind: str) -> str:
        return f"F1 {metrics[f'{kind}_F1']:.1f}, count off by {metrics[f'{kind}_count_error']:.1f}%"

    if "object_F1" not in metrics:
        return None
    others = (
        f" As connected components: {scores('components')}." if "components_F1" in metrics else ""
    )
    return f"Objects, at an IoU of 0.5: {scores('object')}.{others}"


def predicted_shapes(sample: Any, table: LabelTable | None) -> Shapes:
    """What a model's `test_step` gives, with numbers for the objects that have rims."""
    numbers = {}
    if table:
        numbers = {index: _pixels(sample, index) for index in table.layered}
        numbers |= {index: _objects(sample, index, splits=True) for index in table.rimmed}
    return Shapes(sample.pred_sem_seg.data[0].byte().cpu().numpy(), numbers)


def _objects(sample: Any, index: int, splits: bool) -> np.ndarray:
    rims = sample.pred_rims.data[index].cpu().numpy() if splits else None
    return number_objects(_pixels(sample, index), [1], rims)


def _pixels(sample: Any, index: int) -> np.ndarray:
    layers = sample.get("pred_layers")
    mask = sample.pred_sem_seg.data[0] == index if layers is None else layers.data[index]
    return np.asarray(mask.byte().cpu())


def _matched(found: np.ndarray, true: np.ndarray, is_labelled: np.ndarray) -> np.ndarray:
    """The pairs with an IoU over 0.5, the found objects, the true ones, and their difference.

    A found object that lies mostly on unlabelled pixels does not count.
    """
    whole = np.bincount(found.ravel())
    found = found * is_labelled
    areas = np.bincount(found.ravel(), minlength=len(whole))
    found = found * (2 * areas > whole)[found]
    numbers, true_areas = np.unique(true[true > 0], return_counts=True)
    both = (found > 0) & (true > 0)
    codes = np.searchsorted(numbers, true[both]) * len(areas) + found[both]
    pairs, shared = np.unique(codes, return_counts=True)
    unions = true_areas[pairs // len(areas)] + areas[pairs % len(areas)] - shared
    count = np.count_nonzero((2 * areas > whole)[1:])
    return np.array([(2 * shared > unions).sum(), count, len(numbers), abs(count - len(numbers))])

"""Keeping the classes of the model, the source and the scored data the same."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

from mmuda.utils.errors import UserError, some


def classes_of(dataset: Any) -> list[str]:
    return list(dataset.metainfo["classes"])


def require_same_classes(**named: Sequence[str]) -> None:
    """Ids mean nothing between two class lists that differ, even in order alone."""
    if len({tuple(classes) for classes in named.values()}) > 1:
        lists = "".join(f"\n  {name}: {some(classes, 30)}" for name, classes in named.items())
        rows = enumerate(zip_longest(*named.values()))
        index, names = next((index, row) for index, row in rows if len(set(row)) > 1)
        raise UserError(
            f"These must have the same classes in the same order:{lists}\n"
            f"They first differ at class {index}: {' against '.join(map(str, names))}."
        )


def require_model_classes(model: Any, classes: Sequence[str], role: str) -> None:
    layer = getattr(model, "label_layer", None)
    own = model.num_classes if layer is None else layer.table.classes
    if (count := len(classes)) != own:
        key = getattr(model, "num_classes_key", "the model's num_classes")
        raise UserError(
            f"The model has {own} classes and {role} {count}. "
            f"If no class is missing from the data, set {key}={count}."
        )

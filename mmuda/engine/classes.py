"""Keeping the classes of the model, the source and the scored data the same."""

from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import Any

from mmuda.engine.config import dataset_configs
from mmuda.errors import UserError, some


def classes_of(dataset: Any) -> list[str]:
    return list(dataset.metainfo["classes"])


def share_classes(model: Any, loader_cfg: Mapping[str, Any], classes: Sequence[str]) -> None:
    """Make a classifier's scored data number its classes, by name, as the model does."""
    if model.task == "classification":
        for dataset in dataset_configs(loader_cfg):
            dataset["classes"] = list(classes)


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


def require_model_classes(model: Any, dataset: Any, role: str) -> None:
    if (count := len(classes_of(dataset))) != model.num_classes:
        raise UserError(
            f"The model has {model.num_classes} classes and {role} {count}. "
            f"If no class is missing from the data, set {model.num_classes_key}={count}."
        )

"""Finding and changing the data sets in a loader's config."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

STREAMS = ("source", "target", "labelled_target", "taught")


def dataset_configs(node: Any) -> Iterator[Any]:
    """The data sets under a loader's config, through domains and wrappers like ConcatDataset."""
    if not isinstance(node, Mapping):
        return
    inner = [node[key] for key in (*STREAMS, "dataset") if key in node]
    inner += node.get("datasets", [])
    if not inner and "type" in node:
        yield node
    for child in inner:
        yield from dataset_configs(child)


def share_classes(model: Any, loader_cfg: Mapping[str, Any], classes: Sequence[str]) -> None:
    """Make data sets that match their labels by name number the classes as the model does."""
    for dataset in dataset_configs(loader_cfg):
        if model.task == "classification" or dataset["type"] in ("MaskFolders", "LabelledTarget"):
            dataset["classes"] = list(classes)


def scoring_loader(dataset: Mapping[str, Any], task: str) -> dict[str, Any]:
    """The config of a loader that goes through `dataset` once, in order."""
    loader = dict(
        dataset=dataset, num_workers=0, sampler=dict(type="DefaultSampler", shuffle=False)
    )
    if task == "segmentation":
        return loader | dict(batch_size=1)
    return loader | dict(batch_size=16, collate_fn=dict(type="default_collate"))

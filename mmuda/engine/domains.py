"""From a domain's config to the batches that a method is given."""

import copy
import re
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from mmuda.datasets.configs import dataset_configs
from mmuda.datasets.holding_out import without_held_out
from mmuda.datasets.samplers import SeekableSampler
from mmuda.datasets.stream import Stream
from mmuda.datasets.transforms import is_label_loader
from mmuda.engine.config import require_count
from mmuda.engine.pinning import to_device
from mmuda.methods import Batch, LabelledBatch
from mmuda.registry import DATA_SAMPLERS, DATASETS
from mmuda.utils import ranks
from mmuda.utils.errors import UserError, blame_config, some
from mmuda.utils.seeding import derive_seed

_NO_TARGET_LABELS = (
    "The pipeline of train_dataloader.target loads labels, which training may not see. "
    "Take that step out."
)


def build_stream(domain: str, cfg: Mapping[str, Any], augment: Sequence[dict], seed: int) -> Stream:
    """`augment` goes in before the last step of the pipeline, which packs the sample."""
    with blame_config(f"train_dataloader.{domain}"):
        if unknown := set(cfg) - {"dataset", "sampler", "hold_out"}:
            raise ValueError(f"it takes `dataset`, `sampler` and `hold_out`, not {some(unknown)}")
        dataset_cfg = copy.deepcopy(cfg["dataset"])
        for leaf in dataset_configs(dataset_cfg):
            *steps, pack = leaf["pipeline"]
            leaf["pipeline"] = [*steps, *augment, pack]
            if domain == "target" and any(map(is_label_loader, leaf["pipeline"])):
                raise UserError(_NO_TARGET_LABELS)
        dataset = DATASETS.build(dataset_cfg)
        if cfg.get("hold_out"):
            if domain == "target":
                raise ValueError("only the source can have `hold_out`")
            require_count("train_dataloader.source.hold_out", cfg["hold_out"])
            dataset = without_held_out(dataset, cfg["hold_out"])
        sampler_cfg = cfg.get("sampler") or dict(type="ShuffleSampler")
        if domain == "target" and re.search("ClassBalanced|RareClass", str(sampler_cfg["type"])):
            raise UserError("The target has no labels to balance. Use ShuffleSampler for it.")
        sampler = DATA_SAMPLERS.build(
            sampler_cfg, default_args=dict(dataset=dataset, seed=derive_seed(seed, "order"))
        )
        if not isinstance(sampler, SeekableSampler):
            raise ValueError("the sampler must be ShuffleSampler, ClassBalancedSampler or alike")
    stream = Stream(dataset, sampler, derive_seed(seed, "augment"))

    # One sample now, so that a pipeline of a later stage does not fail hours into the run.
    with blame_config(f"train_dataloader.{domain}.dataset.pipeline"):
        sample = stream[0]
        labelled = "labels" in sample or "gt_sem_seg" in sample.get("data_samples", ())
        if domain == "source" and not labelled:
            raise ValueError("it loads no labels; add LoadMask or LoadLabel")
    if domain == "target" and labelled:
        raise UserError(_NO_TARGET_LABELS)
    return stream


def to_batch(domain: str, data: dict, model: Any) -> Batch:
    """Normalise and stack collated samples with the model's own preprocessor."""
    weight = next(model.parameters())
    data = model.data_preprocessor(to_device(data, weight.device), training=True)
    images = data["inputs"].to(weight.dtype)
    samples = data.get("data_samples", ())  # mmseg's; a classifier's batch has none
    valid = None
    if samples and _needs_mask(images, samples):
        valid = torch.zeros_like(images[:, 0], dtype=torch.bool)
        for mask, sample in zip(valid, samples, strict=True):
            height, width = sample.img_shape
            mask[:height, :width] = True
    if domain == "target":
        return Batch(images=images, valid=valid, indices=data.get("indices"))
    labels = torch.cat([s.gt_sem_seg.data for s in samples]) if samples else data["labels"]
    return LabelledBatch(images=images, valid=valid, labels=labels)


def _needs_mask(images: torch.Tensor, samples: Sequence[Any]) -> bool:
    """Without one, every image of the global batch counts as the same number of pixels."""
    padded = any(any(sample.padding_size) for sample in samples)
    return set(ranks.gathered((images.shape, padded))) != {(images.shape, False)}

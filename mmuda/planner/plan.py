"""Everything that is decided about a run before it starts, and why."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from mmuda.engine.config import stage_configs
from mmuda.methods.source_only import supervised_arguments
from mmuda.runs.input_spec import InputSpec

PLAN = "plan.json"


@dataclass(frozen=True)
class Views:
    """How training sees an image. Sizes are a height and width.

    Attributes:
        size: what it is resized to. With None, it is resized as for testing, if at all.
        regions: larger images are divided into regions of at most this size, which are the samples.
        crop: the size of a random crop.
        crop_area: a classifier's crop is resized from this range of fractions of the image's area.
        pad: whether crops of small images are padded, so that all are equal.
        source_size: with it, the source has this `size`, and both domains' crops are zoomed.
    """

    size: tuple[int, int] | None = None
    regions: tuple[int, int] | None = None
    crop: tuple[int, int] | None = None
    crop_area: tuple[float, float] | None = None
    pad: bool = False
    source_size: tuple[int, int] | None = None


@dataclass(frozen=True)
class Stream:
    """The folders of the source, the target or `val`, as data sets with no pipeline."""

    datasets: Sequence[dict[str, Any]]
    sampler: str = "ShuffleSampler"
    hold_out: int = 0


@dataclass(frozen=True)
class Baseline:
    """The model that a run is compared with.

    Attributes:
        is_untouched: whether it is the weights in `start` as they are, and is not trained.
        start: the weights that it starts from, if they are not the run's own.
        size: what it resizes the target to, if that is not the run's size.
    """

    is_untouched: bool = False
    start: str | None = None
    size: Sequence[int] | None = None


@dataclass(frozen=True)
class Plan:
    """`model`, `optim_wrapper` and `train_cfg` are those parts of the run's config.

    Attributes:
        streams: the data, by role. Without any, the data is that of `inherited`.
        extras: further keys of the config, such as `load_from`.
        inherited: the config of another run. Its pipelines stand in for `views`, so that a
            network goes on seeing images as it has learnt them.
        taught: the folder of a teacher's labels of the target.
        options: the user's `iters`, `seed`, `cfg_options` and so on, which have the last word.
        select: the score that chooses among the `snapshots` of the last stage.
        round: 1, or more for a run that goes on from another with new labels.
        reasons: a sentence for each decision, by its subject.
    """

    task: str
    method: str
    backbone: str
    classes: Sequence[str]
    input_spec: InputSpec
    views: Views
    streams: Mapping[str, Stream]
    model: Mapping[str, Any]
    optim_wrapper: Mapping[str, Any]
    train_cfg: Mapping[str, Any]
    workers: int = 0
    extras: Mapping[str, Any] = field(default_factory=dict)
    inherited: Mapping[str, Any] | None = None
    taught: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    select: str = "last"
    snapshots: int = 0
    round: int = 1
    baseline: Baseline | None = None
    reasons: Mapping[str, str] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return f"{self.method}_{self.backbone}"

    def source_only(self) -> Self:
        """The same network, augmentation, source batches and iterations, with no target image."""
        train_cfg = copy.deepcopy(self.train_cfg)
        stage = last_stage(train_cfg)
        stage["method"] = dict(type="SourceOnly", **supervised_arguments(stage["method"]))
        stage["guard"] = None
        parts = self.optim_wrapper.get("parts", {})
        kept = {name: parts[name] for name in ("backbone", "heads") if name in parts}
        optimiser = {**self.optim_wrapper, "parts": kept}
        return replace(
            self, method="source_only", train_cfg=train_cfg, optim_wrapper=optimiser, baseline=None
        )

    def with_inversion(self, inverts: bool) -> Self:
        """Whether the target, and every image that the model is given later, is inverted."""
        streams = copy.deepcopy(dict(self.streams))
        for dataset in (d for role in streams.keys() - {"source"} for d in streams[role].datasets):
            dataset["scaling"]["inverts"] = inverts
        scaling = self.input_spec.scaling and replace(self.input_spec.scaling, inverts=inverts)
        return replace(self, streams=streams, input_spec=replace(self.input_spec, scaling=scaling))

    def explain(self) -> str:
        return "\n".join(f"  {subject}: {reason}" for subject, reason in self.reasons.items())


def training_parts(config: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of the parts of a config that a plan has under the same names."""
    return {key: copy.deepcopy(config[key]) for key in ("model", "optim_wrapper", "train_cfg")}


def stop_inverting(datasets: Iterable[Any]) -> None:
    for dataset in datasets:
        if (dataset.get("scaling") or {}).get("inverts"):
            dataset["scaling"]["inverts"] = False


def last_stage(train_cfg: Mapping[str, Any]) -> Any:
    return list(stage_configs(train_cfg).values())[-1]

"""Everything that is decided about a run before it starts, and why."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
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

    datasets: Sequence[Mapping[str, Any]]
    sampler: str = "ShuffleSampler"
    hold_out: int = 0


@dataclass(frozen=True)
class Plan:
    """`model`, `optim_wrapper` and `train_cfg` are those parts of the run's config.

    Attributes:
        starting: `load_from` and `custom_imports`, for a run that starts from a user's model.
        keeps_untouched: whether the baseline is the user's model as it was given.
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
    starting: Mapping[str, Any] = field(default_factory=dict)
    reasons: Mapping[str, str] = field(default_factory=dict)
    keeps_untouched: bool = False

    @property
    def name(self) -> str:
        return f"{self.method}_{self.backbone}"

    def baseline(self) -> Self:
        """The same network, augmentation, source batches and iterations, with no target image."""
        plan = self.with_inversion(False)
        return replace(plan, method="source_only", **without_adaptation(vars(self)))

    def with_inversion(self, inverts: bool) -> Self:
        """Whether the target, and every image that the model is given later, is inverted."""
        streams = copy.deepcopy(dict(self.streams))
        for dataset in (d for role in streams.keys() - {"source"} for d in streams[role].datasets):
            dataset["scaling"]["inverts"] = inverts
        scaling = self.input_spec.scaling and replace(self.input_spec.scaling, inverts=inverts)
        return replace(self, streams=streams, input_spec=replace(self.input_spec, scaling=scaling))

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def explain(self) -> str:
        return "\n".join(f"  {subject}: {reason}" for subject, reason in self.reasons.items())


def without_adaptation(settings: Mapping[str, Any]) -> dict[str, Any]:
    """A plan's or config's `train_cfg` and `optim_wrapper`, with a source-only last stage."""
    train_cfg, optimiser = (copy.deepcopy(settings[key]) for key in ("train_cfg", "optim_wrapper"))
    stage = last_stage(train_cfg)
    stage.update(
        method=dict(type="SourceOnly", **supervised_arguments(stage["method"])), guard=None
    )
    parts = optimiser.get("parts", {})
    optimiser["parts"] = {name: parts[name] for name in ("backbone", "heads") if name in parts}
    return {"train_cfg": train_cfg, "optim_wrapper": optimiser}


def last_stage(train_cfg: Mapping[str, Any]) -> Any:
    return list(stage_configs(train_cfg).values())[-1]

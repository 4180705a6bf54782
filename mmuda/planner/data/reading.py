"""Deciding whether a run learns its objects' rims and its classes' overlaps, and saying so."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations

from mmuda.io.drawn import background_id
from mmuda.io.masks import MAX_CLASSES
from mmuda.io.overlays import object_classes
from mmuda.planner.data.shape_counts import ShapeCounts
from mmuda.utils.errors import some
from mmuda.utils.label_table import Label, LabelTable

_INCIDENTAL = 0.1  # of a class's pixels. Outlines that are drawn side by side share fewer.
_LEAST_TOUCHING = 0.02  # of a class's objects
_STRAY = 0.002  # of its smallest class's pixels. A rarer combination is not learnt.
_FORMATS = "COCO, LabelMe, Label Studio, YOLO, run-length codes or a folder for each class"
_ONE_ON_TOP = "each pixel counts only for the shape on top"


@dataclass(frozen=True)
class Outputs:
    """What is settled of a network's outputs before the data is read.

    Attributes:
        settled_by: "run" for an earlier run's network, "model" for the user's own, "option" for
            `--flat-masks`, or None.
        table: that run's.
    """

    settled_by: str | None = "run"
    table: LabelTable | None = None


@dataclass
class Reading:
    """How a run reads its masks. `reasons` has a sentence for the overlaps and for the objects."""

    table: LabelTable | None = None
    reasons: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    @property
    def overlaps(self) -> bool:
        return bool(self.table and self.table.overlaps)


def reading_of(
    counts: Mapping[str, ShapeCounts], classes: Sequence[str], outputs: Outputs
) -> Reading:
    """`counts` are by role. The validation masks never decide."""
    training = counts.get("source") or counts.get("labelled_target") or ShapeCounts()
    reading = Reading(outputs.table if outputs.settled_by else _table(training, classes))
    if training.shared:
        reading.reasons["overlap"] = _why_overlap(training, classes, outputs, reading)
    if touching := _touching(training, classes):
        reading.reasons["objects"] = _why_rims(training, classes, touching, reading.table)
    if outputs.settled_by == "model" and _overlap_much(training):
        reading.problems.append(
            f"{_overlap(training, classes)}, and --model is trained with one class for each pixel. "
            f"Leave --model out to learn the overlap, or pass --flat-masks, so that {_ONE_ON_TOP}."
        )
    for role, own in counts.items():
        place = f"the {role.replace('_', ' ')}"
        if reading.overlaps and own.flat:
            reading.problems.append(
                f"This run's classes overlap, but {own.flat} masks of {place} have one class for "
                f"each pixel, and so lack the others. Give them as {_FORMATS}. To train a run "
                "with one class for each pixel, pass --flat-masks."
            )
        is_flat = not (reading.overlaps or outputs.settled_by == "option")
        if own is not training and is_flat:
            reading.warnings += filter(None, [warning_of_overlap(own, classes, place)])
        rimmed = reading.table.rimmed if reading.table and role != "val" else ()
        if rimmed and not any(own.numbered[index] for index in rimmed):
            reading.warnings.append(
                f"The masks of {place} do not number their objects, so those that touch there are "
                "learnt as one. To keep them apart, give each a shape or a number of its own."
            )
    return reading


def warning_of_overlap(counts: ShapeCounts, classes: Sequence[str], place: str) -> str | None:
    """For masks that a model with one class for each pixel learns from, or is scored on."""
    if not _overlap_much(counts):
        return None
    found = f"{_overlap(counts, classes)}, in {place}"
    return f"{found}. The model gives each pixel one class, so {_ONE_ON_TOP}."


def _overlap_much(counts: ShapeCounts) -> bool:
    return max(counts.shared.values(), default=0) >= _INCIDENTAL


def _touching(counts: ShapeCounts, classes: Sequence[str]) -> list[int]:
    return [
        index
        for index in object_classes(classes)
        if counts.numbered[index]
        and counts.touching[index] >= _LEAST_TOUCHING * counts.objects[index]
    ]


def _table(counts: ShapeCounts, classes: Sequence[str]) -> LabelTable | None:
    """Where bytes have no room for all labels, the overlaps come first, and the rarest go."""
    room = MAX_CLASSES - len(classes)
    mixtures = [
        tuple(sorted(own, key=lambda index: (counts.area(index), index)))
        for own, pixels in (counts.overlaps.items() if _overlap_much(counts) else ())
        if pixels >= _STRAY * min(map(counts.area, own))
    ][:room]
    rimmed = _touching(counts, classes)
    further = [
        *mixtures,
        *_with_rims([*((index,) for index in rimmed), *mixtures], rimmed, len(classes)),
    ]
    if len(further) > room:
        further = mixtures
    if not further:
        return None
    background = background_id(classes, ())
    is_drawn = any(background in own for own in mixtures) or counts.objects[background]
    return LabelTable(len(classes), further, None if is_drawn else background)


def _with_rims(mixtures: Sequence[Label], rimmed: Sequence[int], classes: int) -> Iterator[Label]:
    for own in mixtures:
        planes = [classes + index for index in own if index in rimmed]
        for count in range(1, len(planes) + 1):
            yield from ((*own, *rims) for rims in combinations(planes, count))


def _overlap(counts: ShapeCounts, classes: Sequence[str]) -> str:
    shared = sorted(counts.shared.items(), key=lambda item: -item[1])
    parts = some((f"{share:.1%} of {classes[index]}" for index, share in shared), 4)
    return f"Shapes of different classes overlap, on {parts}"


def _why_overlap(
    counts: ShapeCounts, classes: Sequence[str], outputs: Outputs, reading: Reading
) -> str:
    found = _overlap(counts, classes)
    if reading.overlaps:
        return (
            f"{found}. So each class gets a sigmoid and a mask of its own, and keeps all its "
            "pixels. If the shapes on top are meant to hide the others, pass --flat-masks."
        )
    because = {
        None: "That is incidental",
        "option": "--flat-masks is given",
        "model": "--model has one class for each pixel",
        "run": "The run has one class for each pixel",
    }
    return f"{found}. {because[outputs.settled_by]}, so {_ONE_ON_TOP}."


def _why_rims(
    counts: ShapeCounts, classes: Sequence[str], touching: Sequence[int], table: LabelTable | None
) -> str:
    parts = (f"{counts.touching[i] / counts.objects[i]:.0%} of {classes[i]}" for i in touching)
    found = f"The masks number their objects, and some touch another: {some(parts, 4)}."
    if table and table.rimmed:
        return f"{found} So the model also learns each object's rim, by which it tells them apart."
    return f"{found} This model learns no rims, so it counts objects that touch as one."

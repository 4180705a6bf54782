"""The checks on labels that have come back from a labelling tool."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from mmuda.datasets.folders import ListedImages
from mmuda.io.masks import IGNORE, MaskFormat
from mmuda.planner.data.survey import Seen
from mmuda.runs.guesses import Label, file_digest, list_digest, untouched_among
from mmuda.runs.record import Sample
from mmuda.utils.errors import some

ROLE = "labelled_target"

_CURE = "If you have looked and found them right, pass --trust-guesses."


def untouched_guesses(
    datasets: Mapping[str, Sequence[Any]],
    seen: Mapping[str, Sequence[Sequence[Seen]]],
    trained: Sequence[Sample],
) -> Iterator[str]:
    """A problem for each set of labels that has any. Those that trained before were confirmed."""
    confirmed = {sample.content for sample in trained}
    for role in (role for role in datasets if role != "target"):
        harm = "score a model" if role == "val" else "teach a model anything new"
        for dataset, own in zip(datasets[role], seen[role], strict=True):
            new = [s for s in own if s.sample and s.sample.content not in confirmed]
            masks = [(s.path, s.mask) for s in new if s.mask]
            untouched = untouched_among([mask for _, mask in masks]) if masks else []
            if guesses := [pair for pair, is_so in zip(masks, untouched, strict=True) if is_so]:
                names = (f"{Path(image).name} in {mask.file}" for image, mask in guesses)
                yield (
                    f"Of {len(own)} masks, {len(guesses)} came back untouched from `suggest` or "
                    f"`predict`: that of {some(names, 3)}. A model's own guesses cannot {harm}. "
                    f"Correct them or remove them. {_CURE}"
                )
            if new and isinstance(dataset, ListedImages) and dataset.labelled:
                file = dataset.root / dataset.domain
                if any(untouched_among([Label(file, [list_digest(file), file_digest(file)])])):
                    yield (
                        f"{file} came back untouched from `suggest` or `predict`. A model's own "
                        f"guesses cannot {harm}. Correct its labels. {_CURE}"
                    )


def ambiguous_white(datasets: Mapping[str, Sequence[Any]]) -> Iterator[str]:
    """255 is the foreground in masks of only 0 and 255, but a partial mask can look the same."""
    if not {"source", ROLE} <= datasets.keys():
        return
    source = datasets["source"][0].get_data_info(0).get("mask_format")
    if not (isinstance(source, MaskFormat) and source.values.get(IGNORE) == IGNORE):
        return
    for mask in getattr(datasets[ROLE][0], "labelled_masks", ()):
        if isinstance(mask.format, MaskFormat) and mask.format.values.get(IGNORE) == 1:
            yield (
                f"Target masks such as {mask.path} hold only 0 and 255, where the source's hold 0 "
                "and 1. If 255 means unlabelled, pass --ignore 255; if it is the second class, "
                "save it as 1."
            )
            return

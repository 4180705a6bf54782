"""The checks on labelled target images that are to train a model."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from mmuda.adapting.findings import Findings
from mmuda.adapting.profile import DataProfile
from mmuda.adapting.surveying import Seen
from mmuda.errors import some
from mmuda.reading.masks import IGNORE, MaskFormat
from mmuda.storage.guesses import file_digest, known_guesses

ROLE = "labelled_target"
TRAINED = "labelled_digests"  # In a run's config: of every labelled target image that trained it.


def inspect_labels(
    places: Sequence[Path],
    seen: Sequence[Seen],
    datasets: Mapping[str, Sequence[Any]],
    findings: Findings,
) -> None:
    findings.problems += scored_and_trained(findings.profile, findings.profile.domains[ROLE].files)
    findings.problems += _ambiguous_white(datasets)
    guesses = known_guesses(places)
    if untouched := [sample.path for sample in seen if sample.guess in guesses]:
        findings.warnings.append(
            f"Of the {len(seen)} target masks, {len(untouched)} came back untouched from `suggest` "
            f"({some(untouched, 3)}). Such a mask is the model's own guess, and teaches it nothing "
            "new. Correct it or remove it, unless you have found it right."
        )
    findings.warnings += [
        f"{place} came back untouched from `suggest`, so its labels are the model's own guesses. "
        "Correct them, unless you have found them right."
        for place in places
        if place.is_file() and file_digest(place) in guesses
    ]


def scored_and_trained(profile: DataProfile, trained: Collection[str]) -> list[str]:
    """A problem for each validation image whose digest is among those that train."""
    val = profile.domains.get("val")
    return [
        f"The validation image {path} is also a labelled target image that trains the model. "
        "Labels that score a run must not train it: remove the image from one of the two."
        for digest, path in (val.files.items() if val else ())
        if digest in trained
    ]


def _ambiguous_white(datasets: Mapping[str, Sequence[Any]]) -> Iterator[str]:
    """255 is the foreground in masks of only 0 and 255, but a partial mask can look the same."""
    if "source" not in datasets:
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

"""Reading all of a run's data once, to profile it and find its problems."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from mmengine.registry import init_default_scope

from mmuda.datasets.class_base import ClassDataset
from mmuda.datasets.folders import MaskFolders
from mmuda.datasets.labelled_target import LabelledTarget
from mmuda.engine.config import dataset_type
from mmuda.files import SHEET, StrPath, write_json
from mmuda.io.classes_file import doubt_of_spellings, doubt_of_title
from mmuda.io.names import label_key
from mmuda.io.scaling import Scaling
from mmuda.planner.data.contact_sheet import Predict, save_contact_sheet
from mmuda.planner.data.findings import Findings
from mmuda.planner.data.inputs import Inputs, ReadingRules
from mmuda.planner.data.inspection import (
    doubt_of_fourth_band,
    doubt_of_masks_as_images,
    inspect,
    wrong_folder,
)
from mmuda.planner.data.leaks import scored_and_trained
from mmuda.planner.data.profile import PROFILE, DataProfile, DomainProfile
from mmuda.planner.data.reading import Outputs, Reading, reading_of
from mmuda.planner.data.shape_counts import ShapeCounts
from mmuda.planner.data.survey import Seen, survey
from mmuda.planner.data.target_labels import ROLE, ambiguous_white, untouched_guesses
from mmuda.planner.data.values import scaling_for, stored_bands
from mmuda.registry import DATASETS
from mmuda.runs.record import Sample
from mmuda.runs.work_folder import make_folder
from mmuda.utils.errors import UserError, blame_config

_Configs = Mapping[str, Sequence[dict[str, Any]]]  # each role's data sets
_Surveys = Mapping[str, Sequence[Sequence[Seen]]]


def check_inputs(
    inputs: Inputs,
    out: StrPath | None = None,
    predictions: Callable[[Findings], Predict | None] | None = None,
    trained: Sequence[Sample] = (),
    trust_guesses: bool = False,
) -> Findings:
    load = [dict(type="LoadMask" if inputs.task == "segmentation" else "LoadLabel")]
    configs = {
        role: [c | {"pipeline": [] if role == "target" else load} for c in inputs.datasets(role)]
        for role in inputs.roles
    }
    known = (inputs.rules, inputs.model_classes, predictions, trained, trust_guesses)
    outputs = inputs.outputs or Outputs(None)
    if inputs.rules.flat_masks and not outputs.table:
        outputs = Outputs("option")
    return check_datasets(inputs.task, configs, out, *known, outputs)


def check_datasets(
    task: str,
    configs: _Configs,
    out: StrPath | None,
    rules: ReadingRules | None = None,
    classes: Sequence[str] = (),
    predictions: Callable[[Findings], Predict | None] | None = None,
    trained: Sequence[Sample] = (),
    trust_guesses: bool = False,
    outputs: Outputs | None = None,
) -> Findings:
    """With `rules`, the scalings are chosen here. Without, they are the configs' own.

    `trained` is what has trained the model already.
    """
    init_default_scope("mmuda")
    problems, warnings = list[str](), list[str]()
    classes, datasets = _built(configs, classes, problems)
    is_readable = ("source" if "source" in configs else "target") in datasets
    seen = {
        role: [survey(role, d, (rules or _own_scaling(d)).nodata) for d in own]
        for role, own in datasets.items()
    }
    scalings: Mapping[str, Sequence[Scaling]] = {}
    if rules is None:
        scalings = {role: [*map(_own_scaling, own)] for role, own in datasets.items()}
    elif is_readable:
        try:
            scalings = _scalings(seen, rules, warnings)
        except UserError as error:
            problems.append(str(error))
        for role, own in scalings.items():
            for index, scaling in enumerate(own):
                declared = {s.raster.nodata for s in seen[role][index] if s.raster}
                if role != "target" and scaling.nodata not in {None, rules.nodata, *declared}:
                    # The labels were counted before this value was known to mark gaps.
                    seen[role][index] = survey(role, datasets[role][index], scaling.nodata)
    domains = {r: DomainProfile.of(seen[r], scalings.get(r, ()), classes) for r in datasets}
    reading = _read_shapes(seen, domains, classes, outputs or Outputs())
    findings = Findings(DataProfile(task, classes, domains), problems, warnings, reading=reading)
    findings.problems += reading.problems
    findings.warnings += reading.warnings
    findings.samples = [s.sample for own in seen.values() for d in own for s in d if s.sample]
    doubts = list[str]()
    for dataset in (dataset for own in datasets.values() for dataset in own):
        doubts += getattr(dataset, "doubts", [])
        findings.problems += getattr(dataset, "problems", [])
        findings.warnings += getattr(dataset, "notes", [])
    shares = findings.shares.get("source")
    if shares and any(getattr(source, "may_have_title", False) for source in datasets["source"]):
        doubts += filter(None, [doubt_of_title(classes, [shares[name] for name in classes])])
    if task == "segmentation":
        doubts += filter(None, [doubt_of_spellings(classes)])
    doubts += doubt_of_masks_as_images(seen.get("target", ()))
    if not (rules and rules.bands):
        doubts += doubt_of_fourth_band(seen, findings)
    # A stored run goes on reading its data as it did.
    (findings.problems if rules else findings.warnings).extend(doubts)
    inspect(seen, findings)
    findings.problems += [*scored_and_trained(findings, trained), *ambiguous_white(datasets)]
    if not trust_guesses:
        findings.problems += untouched_guesses(datasets, seen, trained)
    predict = predictions(findings) if predictions and is_readable else None
    if out and is_readable:
        make_folder(Path(out), "--out")
        write_json(Path(out, PROFILE), findings.profile.to_dict())
        findings.sheet = Path(out, SHEET)
        save_contact_sheet(findings.sheet, datasets, scalings, predict)
    return findings


def _read_shapes(
    seen: _Surveys, domains: dict[str, DomainProfile], classes: Sequence[str], outputs: Outputs
) -> Reading:
    """Where the run learns more than flat masks, its shares and its record count that too."""
    labelled = {r: [s for own in seen[r] for s in own] for r in seen if r != "target"}
    counts = {role: ShapeCounts.total(s.shapes for s in own) for role, own in labelled.items()}
    reading = reading_of(counts, classes, outputs)
    for role, samples in labelled.items() if reading.table else ():
        for own in samples:
            if own.sample and own.shapes_digest:
                own.sample = replace(own.sample, label=own.shapes_digest)
        if reading.overlaps:
            shares = {**(domains[role].shares or {}), **counts[role].shares(classes)}
            domains[role] = replace(domains[role], shares=shares)
    return reading


def _own_scaling(dataset: Any) -> Scaling:
    return dataset.get_data_info(0).get("scaling", Scaling())


def _built(
    configs: _Configs, given: Sequence[str], problems: list[str]
) -> tuple[list[str], dict[str, list[Any]]]:
    """The run's classes, by default those of all sources, and the data sets that can be built."""

    def build(role: str, classes: Sequence[str] = ()) -> list[Any]:
        built = []
        for cfg in configs[role]:
            if cfg["type"] == "MaskFolders":
                cfg = cfg | {"lenient": True}
            try:
                if classes and issubclass(
                    dataset_type(cfg), MaskFolders | LabelledTarget | ClassDataset
                ):
                    cfg = cfg | {"classes": list(classes)}
                with blame_config(role):
                    built.append(DATASETS.build(cfg))
            except UserError as error:
                problems.append(str(error))
        return built if len(built) == len(configs[role]) else []

    if given:
        return list(given), {role: own for role in configs if (own := build(role, given))}
    sources = build("source") if "source" in configs else []
    lists = [list(source.metainfo["classes"]) for source in sources]
    classes = lists[0] if lists else []
    if any(own != classes for own in lists):
        for own in lists[1:]:
            known = set(map(label_key, classes))
            classes = classes + [name for name in own if label_key(name) not in known]
        sources = build("source", classes)
    for cfg, own in zip(configs.get("source", ()), lists, strict=False):
        if cfg["type"] == "ClassFolders":
            problems += filter(None, [wrong_folder(Path(cfg["data_root"], cfg["domain"]), own)])
    datasets = {
        r: sources if r == "source" else build(r, classes) for r in configs if classes or r != ROLE
    }
    return classes, {role: own for role, own in datasets.items() if own}


def _scalings(seen: _Surveys, rules: ReadingRules, warnings: list[str]) -> dict[str, list[Scaling]]:
    """Each source folder is a domain. All targets are one, whose scaling validation shares."""
    domains = [
        *seen.get("source", ()),
        [sample for own in seen.get("target", ()) for sample in own],
    ]
    if not all(any(sample.raster for sample in domain) for domain in domains):
        return {}
    chosen = []
    for domain, count in zip(domains, stored_bands(domains, rules), strict=True):
        scaling, notes = scaling_for(domain, count, rules)
        chosen.append(scaling)
        warnings += notes
    *sources, target = chosen
    counts = [len(scaling.bands) for scaling in chosen]
    if len(set(counts)) > 1 and set(counts) != {1, 3}:
        other = next(index for index, count in enumerate(counts) if count != counts[-1])
        raise UserError(
            f"{domains[other][0].path} has {counts[other]} bands, and {domains[-1][0].path} has "
            f"{counts[-1]}. Choose those that both have, as in --bands 1,2,3."
        )
    for sample in (sample for own in seen.get("val", ()) for sample in own):
        if sample.raster and sample.pixels is not None:
            target(sample.pixels, sample.raster)  # It refuses what it cannot scale.
    shared = {role: [target] * len(seen[role]) for role in seen.keys() - {"source"}}
    return {"source": sources, **shared}

"""`mmuda check`."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from mmengine import Config
from mmengine.registry import init_default_scope
from torch import nn

from mmuda.adapting.contact_sheet import Predict, save_contact_sheet
from mmuda.adapting.findings import Findings
from mmuda.adapting.inputs import Inputs, ReadingRules
from mmuda.adapting.inspecting import inspect, wrong_folder
from mmuda.adapting.leaks import scored_and_trained
from mmuda.adapting.model_options import ModelOptions
from mmuda.adapting.planner import Choices, Hardware, make_plan
from mmuda.adapting.profile import PROFILE, DataProfile, DomainProfile
from mmuda.adapting.starting import StartingModel
from mmuda.adapting.surveying import Seen, survey
from mmuda.adapting.target_labels import ROLE, ambiguous_white, untouched_guesses
from mmuda.adapting.untouched import untouched_predictions
from mmuda.adapting.values import scaling_for, stored_bands
from mmuda.datasets.class_base import ClassDataset
from mmuda.datasets.configs import dataset_configs
from mmuda.datasets.folders import MaskFolders
from mmuda.datasets.labelled_target import LabelledTarget
from mmuda.engine.config import dataset_type
from mmuda.engine.options import resolve_config
from mmuda.errors import UserError, blame_config
from mmuda.files import SHEET, StrPath, write_json
from mmuda.reading.limits import ValueRange
from mmuda.reading.names import label_key
from mmuda.reading.scaling import Scaling
from mmuda.registry import DATASETS
from mmuda.storage.places import Paths
from mmuda.storage.record import Sample
from mmuda.storage.work_folder import make_folder

_Configs = Mapping[str, Sequence[dict[str, Any]]]  # each role's data sets
_Surveys = Mapping[str, Sequence[Sequence[Seen]]]


def check(
    config: StrPath | Config | None = None,
    *,
    out: StrPath | None = None,
    data_root: StrPath | None = None,
    pair: str | None = None,
    cfg_options: Mapping[str, Any] | None = None,
    ignore: Sequence[int] = (),
    bands: Sequence[int] | None = None,
    value_range: ValueRange | None = None,
    nodata: float | None = None,
    mask_pattern: str | None = None,
    mask_threshold: float | None = None,
    model: StrPath | nn.Module | None = None,
    checkpoint: StrPath | None = None,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
    size: tuple[int, int] | None = None,
    undrawn_is_empty: bool = False,
    trust_guesses: bool = False,
    **places: Paths,
) -> Findings:
    """Read every file of a config's data, or of the folders that `adapt` takes.

    The arguments that are not listed here are those of `mmuda.adapt` and `mmuda.train`.

    Args:
        config: a config whose data to check, in place of folders.
        out: the folder for the contact sheet and `profile.json`.
        model: your own network. The contact sheet then shows its predictions.
        **places: `source`, `target`, `classes` and the other folders and files.

    Returns:
        The `problems`, the `warnings` and the data's `profile`.

    Raises:
        UserError: if the options do not fit together. Problems in the files are returned instead.

    Examples:
        >>> mmuda.check(source="photos", target="new photos").problems
    """
    for_masks = (mask_pattern, mask_threshold, undrawn_is_empty)
    rules = ReadingRules(tuple(ignore), bands, value_range, nodata, *for_masks)
    if config is None:
        if data_root or pair or cfg_options:
            raise UserError("--data-root, --pair and --cfg-options go with a CONFIG.")
        given = ModelOptions(model, checkpoint, mean, std, size and (size[1], size[0]))
        inputs, start = given.with_inputs(rules, **places)
        predictions = partial(_predictions, given, start, inputs)
        return check_inputs(inputs, out, predictions, trust_guesses=trust_guesses)
    if model is not None or rules != ReadingRules() or any(places.values()):
        raise UserError("Give either a CONFIG or --source and --target.")
    cfg = resolve_config(config, data_root=data_root, pair=pair, cfg_options=cfg_options)
    loaders = {role: cfg.train_dataloader.get(role) for role in ("source", "target")}
    root = {"data_root": cfg.get("data_root", "data")}
    configs = {
        role: [{**root, **dataset} for dataset in dataset_configs(loader)]
        for role, loader in (loaders | {"val": cfg.get("val_dataloader")}).items()
    }
    configs = {role: own for role, own in configs.items() if own or role != "source"}
    segments = "decode_head" in cfg.model or cfg.model.get("type") == "OwnSegmentor"
    task, classes = (
        "segmentation" if segments else "classification",
        cfg.train_dataloader.get("classes"),
    )
    return check_datasets(task, configs, out, classes=classes or (), trust_guesses=trust_guesses)


def _predictions(
    given: ModelOptions, start: StartingModel | None, inputs: Inputs, findings: Findings
) -> Predict | None:
    if findings.problems or not (start := start or given.for_data(inputs.task, findings.classes)):
        return None
    choices = Choices(size=given.size, start=start)
    return untouched_predictions(make_plan(findings.profile, inputs, Hardware(), choices), start)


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
    return check_datasets(inputs.task, configs, out, *known)


def check_datasets(
    task: str,
    configs: _Configs,
    out: StrPath | None,
    rules: ReadingRules | None = None,
    classes: Sequence[str] = (),
    predictions: Callable[[Findings], Predict | None] | None = None,
    trained: Sequence[Sample] = (),
    trust_guesses: bool = False,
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
    domains = {r: DomainProfile.of(seen[r], scalings.get(r, ()), classes) for r in datasets}
    findings = Findings(DataProfile(task, classes, domains), problems, warnings)
    findings.samples = [s.sample for own in seen.values() for d in own for s in d if s.sample]
    for dataset in (dataset for own in datasets.values() for dataset in own):
        findings.problems += getattr(dataset, "problems", [])
        findings.warnings += getattr(dataset, "notes", [])
    inspect(seen, findings)
    findings.problems += [*scored_and_trained(findings, trained), *ambiguous_white(datasets)]
    if not trust_guesses:
        findings.problems += untouched_guesses(datasets, seen, trained)
    if out and is_readable:
        make_folder(Path(out), "--out")
        write_json(Path(out, PROFILE), findings.profile.to_dict())
        findings.sheet = Path(out, SHEET)
        save_contact_sheet(
            findings.sheet, datasets, scalings, predictions and predictions(findings)
        )
    return findings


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

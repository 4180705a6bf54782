"""`mmuda check`."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from mmengine import Config
from torch import nn

from mmuda.datasets.configs import dataset_configs
from mmuda.engine.options import resolve_config
from mmuda.files import StrPath
from mmuda.io.limits import ValueRange
from mmuda.planner.data.checks import check_datasets, check_inputs
from mmuda.planner.data.contact_sheet import Predict
from mmuda.planner.data.findings import Findings
from mmuda.planner.data.inputs import Inputs, ReadingRules
from mmuda.planner.data.reading import Outputs
from mmuda.planner.own_model.mmseg_start import StartingModel
from mmuda.planner.own_model.options import ModelOptions
from mmuda.planner.own_model.sigmoids import require_right_activation
from mmuda.planner.rules import Choices, Hardware, make_plan
from mmuda.planner.untouched import untouched_predictions
from mmuda.runs.places import Paths
from mmuda.utils.errors import UserError
from mmuda.utils.label_table import LabelTable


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
    skip_unmasked: bool = False,
    flat_masks: bool = False,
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
    for_masks = (mask_pattern, mask_threshold, undrawn_is_empty, skip_unmasked, flat_masks)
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
    outputs = Outputs("run", LabelTable.of(cfg.model))
    return check_datasets(task, configs, out, None, classes or (), None, (), trust_guesses, outputs)


def _predictions(
    given: ModelOptions, start: StartingModel | None, inputs: Inputs, findings: Findings
) -> Predict | None:
    if findings.problems or not (start := start or given.for_data(inputs.task, findings.classes)):
        return None
    choices = Choices(size=given.size, start=start)
    plan = make_plan(findings.profile, inputs, Hardware(), choices)
    require_right_activation(plan, start)
    return untouched_predictions(plan, start)

"""Starting from a PyTorch network that was not trained with mmsegmentation."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from mmuda.io.names import is_background, match_names
from mmuda.models.own import specs
from mmuda.models.own.checkpoints import all_tensors, find_weights
from mmuda.models.own.probing import bands_of, least_multiple, probe
from mmuda.models.own.wrappers import PREFIX
from mmuda.models.weights import load_exactly, read_weights_file
from mmuda.planner.own_model.expected_input import STATISTIC, expected_input
from mmuda.planner.own_model.mmseg_start import StartingModel
from mmuda.utils.errors import UserError, some

_IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
_USUAL_SIZE = (224, 224)


class _Loaded(NamedTuple):
    network: nn.Module
    options: Mapping[str, Any] = {}
    checkpoint: Mapping[str, Tensor] = {}  # all of its tensors
    note: str = ""


def read_own_model(
    model: str | nn.Module,
    checkpoint: Path | None,
    classes: Sequence[str],
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
    size: tuple[int, int] | None = None,
) -> StartingModel:
    """`size` is a height and width."""
    spec = specs.admit(model)
    with torch.random.fork_rng([]):
        network, options, tensors, note = _load(spec, checkpoint, classes)
    bands = bands_of(network.float())
    expected = expected_input(spec, network, bands, tensors)
    if expected.doubt and not (mean and std):
        raise UserError(f"{expected.doubt} Give --mean and --std, for images of 0 to 1.")
    limits, size = None if size else expected.limits, size or expected.size
    height, width = size or _USUAL_SIZE
    named = (n for n, name in enumerate(classes) if is_background(name))
    background = next(named, None)
    found = probe(network, len(classes), (bands, height, width), background)
    settings = found | dict(spec=spec, num_classes=len(classes), bands=bands)
    if found["type"] == "OwnClassifier":
        preprocessor, size = dict[str, Any](type="ImageNormaliser"), size or _USUAL_SIZE
    else:
        preprocessor = dict(type="SegDataPreProcessor", size_divisor=1)
        multiple = least_multiple(network, len(classes) - ("background" in found), bands)
        settings["multiple"], size = multiple, size if multiple else size or _USUAL_SIZE
    preprocessor["bgr_to_rgb"] = not expected.is_bgr
    for name, given, known in (("mean", mean, expected.mean), ("std", std, expected.std)):
        preprocessor[name] = _per_channel(_checked(name, given, bands) or known, name, bands)
    settings |= dict(options=json.dumps(options), data_preprocessor=preprocessor)
    weights = {PREFIX + key: value for key, value in network.state_dict().items()}
    description = f"It is {type(network).__name__}, as --model says. {_described(settings)}"
    description += expected.note + note
    keeps_ratio = bool(limits and settings.get("multiple"))
    size = limits if keeps_ratio else size
    return StartingModel(
        "own", settings, {}, size, keeps_ratio, None, None, weights, description, classes
    )


def _load(spec: str, checkpoint: Path | None, classes: Sequence[str]) -> _Loaded:
    if spec.startswith("hf:"):
        loaded = _from_hugging_face(Path(spec.removeprefix("hf:")).expanduser(), classes)
    elif not specs.names_library(spec):
        loaded = _Loaded(specs.build_network(spec, len(classes)))
    elif not checkpoint:
        raise UserError(f"--model {spec} needs its weights. Give --checkpoint.")
    if not checkpoint:
        return loaded
    tensors = dict(all_tensors(read_weights_file(checkpoint)))
    if specs.names_library(spec):
        loaded = _fitting_network(spec, tensors, len(classes), str(checkpoint))
    wanted = loaded.network.state_dict()
    weights, place = find_weights(tensors, wanted, str(checkpoint))
    # A training script's own buffers and its loss lie beside the network's modules.
    modules = {key.partition(".")[0] for key in wanted}
    beside = [k for k in weights if k not in wanted and (STATISTIC.fullmatch(k) or "loss" in k)]
    beside += [k for k in weights if k.startswith(("optim", "criterion", "sched", "scaler", "ema"))]
    beside = [key for key in beside if key.partition(".")[0] not in modules]
    load_exactly(loaded.network, {k: weights[k] for k in weights.keys() - beside}, str(checkpoint))
    note = f" The weights are those under `{place}` in {checkpoint.name}." * bool(place)
    return loaded._replace(checkpoint=tensors, note=note)


def _fitting_network(
    spec: str, tensors: Mapping[str, Tensor], classes: int, origin: str
) -> _Loaded:
    """With as many bands and outputs as the checkpoint has, and its auxiliary head if any."""
    options = {"aux": True} if any("aux" in key.lower() for key in tensors) else {}
    network = specs.build_network(spec, classes, 3, json.dumps(options))
    own, bands, outputs = network.state_dict(), 3, classes
    for key, stored in find_weights(tensors, own, origin).weights.items():
        shape = own[key].shape if key in own else torch.Size()
        if len(shape) == stored.ndim == 4 and shape[1] == 3 and shape[0] == len(stored):
            bands = stored.shape[1]
        elif len(shape) == stored.ndim > 1 and shape == (classes, *stored.shape[1:]):
            outputs = len(stored) if len(stored) != classes else outputs
    if (bands, outputs) != (3, classes):
        network = specs.build_network(spec, outputs, bands, json.dumps(options))
    return _Loaded(network, options)


def _from_hugging_face(folder: Path, classes: Sequence[str]) -> _Loaded:
    if not (folder / "config.json").is_file():
        raise UserError(f"{folder} has no config.json. Give the folder of `save_pretrained`.")
    local = dict(local_files_only=True, trust_remote_code=False)
    try:
        config = specs.library("hf").AutoConfig.from_pretrained(folder, **local)
        network, report = specs.hugging_face_class(config).from_pretrained(
            folder, output_loading_info=True, **local
        )
    except (OSError, ValueError, RuntimeError) as error:
        raise UserError(f"Cannot load the model in {folder}: {error}") from error
    if report["missing_keys"]:
        raise UserError(f"The weights in {folder} lack {some(sorted(report['missing_keys']), 3)}.")
    places = match_names(classes, [config.id2label[index] for index in sorted(config.id2label)])
    for index, name in enumerate(classes):
        if places[name] not in (None, index) and config.num_labels > 1:
            raise UserError(
                f"{name} is class {places[name]} in {folder} and class {index} of --classes. List "
                "the classes in the model's order."
            )
    options = config.to_dict() | {"_name_or_path": ""}
    return _Loaded(network, options)


def _checked(name: str, given: Sequence[float] | None, bands: int) -> Sequence[float] | None:
    if given and len(given) not in (1, bands):
        raise UserError(f"--{name} has {len(given)} values, and --model takes {bands} bands.")
    if given and not all(-1 <= value <= 1 and (value > 0 or name == "mean") for value in given):
        raise UserError(
            f"--{name} is for images of 0 to 1, so it cannot be {some(given)}. If yours is for 0 "
            "to 255, divide it by 255."
        )
    return given


def _per_channel(values: Sequence[float] | None, name: str, bands: int) -> list[float]:
    """For values from 0 to 255. A grey image has three equal channels."""
    values = values or _IMAGENET[name]
    values = [sum(values) / len(values)] if bands == 1 else values
    return [255 * values[channel % len(values)] for channel in range(max(bands, 3))]


def _described(settings: Mapping[str, Any]) -> str:
    mean, std = (
        " ".join(f"{x / 255:.3g}" for x in settings["data_preprocessor"][name][: settings["bands"]])
        for name in ("mean", "std")
    )
    colour = "RGB images" if settings["data_preprocessor"]["bgr_to_rgb"] else "BGR images"
    bands = {1: "grey images", 3: colour}.get(settings["bands"], f"{settings['bands']} bands")
    kind = "probability" if settings["gives_probabilities"] else "logit"
    count = "for the second class" if settings["outputs"] == 1 else "for each class"
    if "background" in settings:
        count += " but the background, which is predicted where no sigmoid is above 0.5"
    return f"It takes {bands} with the mean {mean} and std {std}, and gives a {kind} {count}."

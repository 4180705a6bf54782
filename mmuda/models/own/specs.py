"""Building a user's network from what `--model` says of it."""

import copy
import hashlib
import importlib
import json
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from torch import nn

from mmuda.files import cache_folder
from mmuda.utils.errors import UserError

FORMS = (
    "an mmseg config, smp:Unet:resnet18, torchvision:NAME, timm:NAME, hf:DIR or "
    "package.module:function"
)
TRUSTED = "MMUDA_TRUSTED_MODEL"  # An environment variable, for a run that was made elsewhere.
_PACKAGES = {"smp": "segmentation_models_pytorch", "hf": "transformers"}
_HUGGING_FACE_TASKS = {  # by the end of a model's name
    "ForSemanticSegmentation": "AutoModelForSemanticSegmentation",
    "ForUniversalSegmentation": "AutoModelForUniversalSegmentation",
    "ForInstanceSegmentation": "AutoModelForUniversalSegmentation",
    "ForImageClassification": "AutoModelForImageClassification",
}

_given: dict[str, nn.Module] = {}


def is_spec(model: object) -> bool:
    """Whether `model` is a network or a spec of one, and not the path of a config."""
    if isinstance(model, nn.Module):
        return True
    return bool(re.match(r"[\w.]{2,}:.", str(model))) and not os.path.isfile(str(model))


def names_library(spec: str) -> bool:
    """If so, mmuda chooses the numbers of bands and outputs. Otherwise the user's code does."""
    return spec.partition(":")[0] in ("smp", "timm", "torchvision")


def admit(model: str | nn.Module) -> str:
    """Note that the user named this network, so that checkpoints may build it. Returns its spec."""
    if isinstance(model, nn.Module):
        shapes = [(key, list(value.shape)) for key, value in model.state_dict().items()]
        spec = f"object:{type(model).__name__}:{_digest(str(shapes))}"
        _given[spec] = copy.deepcopy(model).cpu()
        return spec
    if not (names_library(model) or model.startswith("hf:")):
        _admission(model).parent.mkdir(parents=True, exist_ok=True)
        _admission(model).write_text(model, encoding="utf-8")
    return model


def build_network(spec: str, outputs: int, bands: int = 3, options: str = "{}") -> nn.Module:
    """With random weights, and with nothing fetched.

    Args:
        options: JSON. A Hugging Face model's config, or `aux` for a second output.
    """
    kind, _, name = spec.partition(":")
    if kind == "object":
        if spec not in _given:
            raise UserError(
                f"This run's network is a {name.partition(':')[0]} that was given from Python. Use "
                "mmuda.load(run, model=...) with such a network, or `export --format state_dict`."
            )
        return copy.deepcopy(_given[spec])
    builders = {"smp": _smp, "timm": _timm, "torchvision": _torchvision, "hf": _hugging_face}
    try:
        if kind in builders:
            return builders[kind](name, outputs, bands, json.loads(options))
        network = _function(spec)()
    except UserError:
        raise
    except Exception as error:  # Other people's code can raise anything.
        reason = str(error).strip().partition("\n")[0][:300]
        raise UserError(
            f"Cannot build --model {spec}: {type(error).__name__}: {reason}\nIt is {FORMS}."
        ) from error
    if not isinstance(network, nn.Module):
        raise UserError(f"--model {spec} returns a {type(network).__name__}, not an nn.Module.")
    return network


def library(kind: str) -> Any:
    package = _PACKAGES.get(kind, kind)
    try:
        return importlib.import_module(package)
    except ImportError as error:
        raise UserError(f"--model {kind}:... needs {package}. Install it with pip.") from error


def hugging_face_class(config: Any) -> Any:
    """The class that loads a model with this config."""
    transformers = library("hf")
    for ending, loader in _HUGGING_FACE_TASKS.items():
        if any(name.endswith(ending) for name in config.architectures or ()):
            return getattr(transformers, loader)
    raise UserError(
        f"The Hugging Face model is a {(config.architectures or [config.model_type])[0]}. Give one "
        f"whose name ends in one of {', '.join(_HUGGING_FACE_TASKS)}."
    )


def _smp(name: str, outputs: int, bands: int, options: dict[str, Any]) -> nn.Module:
    architecture, _, encoder = name.partition(":")
    if not encoder:
        raise UserError(f"Name the encoder too, as in --model smp:{architecture}:resnet18.")
    return library("smp").create_model(architecture, encoder, None, bands, outputs)


def _timm(name: str, outputs: int, bands: int, options: dict[str, Any]) -> nn.Module:
    if not library("timm").is_model(name):  # Other names would be looked up on a hub.
        raise UserError(f"timm has no model {name!r}. See timm.list_models().")
    return library("timm").create_model(name, num_classes=outputs, in_chans=bands)


def _torchvision(name: str, outputs: int, bands: int, options: dict[str, Any]) -> nn.Module:
    models, arguments = library("torchvision").models, dict[str, Any](num_classes=outputs)
    if name in models.list_models(models.segmentation):
        arguments |= dict(weights_backbone=None) | ({"aux_loss": True} if "aux" in options else {})
    elif name not in models.list_models(models):
        raise UserError(
            f"torchvision has no classifier or segmentor {name!r}. See "
            "torchvision.models.list_models()."
        )
    elif name in ("googlenet", "inception_v3"):
        arguments |= dict(aux_logits="aux" in options, init_weights=False)
    return models.get_model(name, **arguments)


def _hugging_face(name: str, outputs: int, bands: int, options: dict[str, Any]) -> nn.Module:
    options = _without_kernels(options)
    config = library("hf").CONFIG_MAPPING[options["model_type"]].from_dict(options)
    return hugging_face_class(config).from_config(config, trust_remote_code=False).float()


def _without_kernels(options: dict[str, Any]) -> dict[str, Any]:
    """A config or its backbone's could name a kernel that transformers would fetch, and run."""
    return {
        key: _without_kernels(value) if isinstance(value, dict) else value
        for key, value in options.items()
        if "implementation" not in key
    }


def _function(spec: str) -> Callable[[], Any]:
    """A checkpoint from someone else must not choose which code runs here."""
    if not (_admission(spec).is_file() or os.environ.get(TRUSTED) == spec):
        raise UserError(
            f"This run builds its network by calling {spec!r}, which you have not given to --model "
            f"on this machine. If you trust that code, set the variable {TRUSTED} to it."
        )
    module, _, name = spec.partition(":")
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    return getattr(importlib.import_module(module), name)


def _admission(spec: str) -> Path:
    return cache_folder() / "models" / _digest(spec)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]

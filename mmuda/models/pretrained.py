"""Pretrained backbone weights, by Hugging Face hub name, from a URL or from a file."""

import copy
import hashlib
import re
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import urlretrieve

import torch
from torch import Tensor, nn

from mmuda.files import replacing
from mmuda.models.weights import load_exactly, read_weights_file, tensors_in
from mmuda.utils.errors import UserError

_FILE_SUFFIXES = (".pth", ".pt", ".bin", ".ckpt", ".safetensors")
_HUB_FILES = ("model.safetensors", "pytorch_model.bin")
CLASSIFIER_PREFIXES = ("fc.", "head.", "classifier.")
_CURE = (
    "Check the name, run `mmuda fetch` where there is a network, or give --pretrained a file or "
    "`none`."
)


def start_backbone(backbone: nn.Module, source: str | None) -> None:
    """Give an initialised backbone the weights of `source`, or ready it to train without any."""
    if not source:
        _wake_residual_branches(backbone)
        return
    tensors = tensors_in(read_weights_file(locate(source)))
    weights = {_from_transformers(key): value for key, value in tensors.items()}
    load_exactly(backbone, _with_every_band(backbone, _backbone_weights(backbone, weights)), source)


def _with_every_band(backbone: nn.Module, weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """For more than three bands, the first convolution's RGB filters are repeated and scaled."""
    layers = ((n, layer) for n, layer in backbone.named_modules() if isinstance(layer, nn.Conv2d))
    name, first = next(layers, ("", None))
    filters = weights.get(f"{name}.weight")
    if first is None or filters is None or not filters.shape[1] == 3 < first.in_channels:
        return weights
    from timm.models import adapt_input_conv  # takes seconds, and few runs need it

    return weights | {f"{name}.weight": adapt_input_conv(first.in_channels, filters)}


def locate(source: str) -> Path:
    """The file for `source`. A hub name is downloaded once, into the hub's cache."""
    path = Path(source).expanduser()
    if path.is_file():
        return path
    if re.match("https?://", source):
        return _download(source)
    if path.suffix in _FILE_SUFFIXES or not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", source):
        raise UserError(
            f"The pretrained weights {source} are neither a file nor a hub name such as "
            "timm/resnet18.a1_in1k. Give --pretrained a hub name, a downloaded file or `none`."
        )
    return _from_hub(source)


def _from_hub(name: str) -> Path:
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    failure = f"Cannot fetch the pretrained weights {name} from huggingface.co"
    try:
        for file in _HUB_FILES:  # Asking the hub first would stall a node that has no network.
            if isinstance(cached := try_to_load_from_cache(name, file), str):
                return Path(cached)
        for file in _HUB_FILES:
            try:
                return Path(hf_hub_download(name, file))
            except errors.EntryNotFoundError as error:
                if isinstance(error, errors.LocalEntryNotFoundError):  # The hub did not answer.
                    raise
    except errors.GatedRepoError as error:
        raise UserError(
            f"{failure}: the model is gated. Accept its terms on its page there, and log in with "
            "`hf auth login` or the variable HF_TOKEN."
        ) from error
    except errors.RepositoryNotFoundError as error:
        raise UserError(
            f"{failure}: there is no such model, or it is private. Check the name, or log in with "
            "`hf auth login` or the variable HF_TOKEN."
        ) from error
    except Exception as error:  # the hub's and its HTTP client's errors share no base class
        raise UserError(f"{failure}: {' '.join(str(error).split())}\n{_CURE}") from error
    raise UserError(
        f"{failure}: the model has neither {' nor '.join(_HUB_FILES)}. Download its file of "
        "weights, and give that as --pretrained."
    )


def _download(url: str) -> Path:
    """Once, into torch's cache."""
    folder = Path(torch.hub.get_dir(), "mmuda", hashlib.sha256(url.encode()).hexdigest()[:16])
    path = folder / f"weights{Path(urlsplit(url).path).suffix}"
    if not path.is_file():
        try:
            with replacing(path) as scratch:
                urlretrieve(url, scratch)
        except (OSError, HTTPException) as error:
            raise UserError(
                f"Cannot fetch the pretrained weights {url}: {error}\n{_CURE}"
            ) from error
    return path


def _backbone_weights(backbone: Any, weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """The backbone's tensors out of a classifier's or a segmentor's."""
    if any(key.startswith("backbone.") for key in weights):
        return {
            key.removeprefix("backbone."): value
            for key, value in weights.items()
            if key.startswith("backbone.")
        }
    if hasattr(backbone, "select_weights"):
        return backbone.select_weights(weights)
    return {k: value for k, value in weights.items() if not k.startswith(CLASSIFIER_PREFIXES)}


def _from_transformers(key: str) -> str:
    """Rename a key of the `transformers` ResNet to torchvision's; other keys pass through."""
    match = re.fullmatch(
        r"resnet\.(?:embedder\.embedder|encoder\.stages\.(\d)\.layers\.(\d+)\."
        r"(?:shortcut|layer\.(\d)))\.(convolution|normalization)\.(\w+)",
        key,
    )
    if not match:
        return key
    stage, block, layer, kind, tensor = match.groups()
    short = "conv" if kind == "convolution" else "bn"
    if stage is None:
        return f"{short}1.{tensor}"
    name = f"downsample.{int(short == 'bn')}" if layer is None else f"{short}{int(layer) + 1}"
    return f"layer{int(stage) + 1}.{block}.{name}.{tensor}"


def split_off_pretrained(backbone: dict) -> tuple[dict, str | None]:
    """A backbone config without the weights that it names in mmseg's ways, and those weights.

    mmseg would only warn if they did not fit, so they go through our loader.
    """
    backbone = copy.deepcopy(backbone)
    weights = backbone.pop("pretrained", None)
    init_cfg = backbone.get("init_cfg")
    if isinstance(init_cfg, dict) and "checkpoint" in init_cfg:
        weights = backbone.pop("init_cfg")["checkpoint"]
    return backbone, weights


def refuse_other_weight_files(model: nn.Module) -> None:
    """mmengine would load them itself: unchecked and, in some of its forks, by unpickling."""
    for name, module in model.named_modules():
        init_cfg = getattr(module, "init_cfg", None)
        steps = init_cfg if isinstance(init_cfg, list | tuple) else [init_cfg]
        if any(isinstance(step, dict) and "checkpoint" in step for step in steps):
            raise UserError(
                f"The init_cfg of {name or 'the model'} names a checkpoint. Give the backbone's "
                "weights as model.pretrained, or the whole network's as load_from."
            )


def _wake_residual_branches(backbone: nn.Module) -> None:
    """mmseg starts residual BN scales at 0, which frozen BN would keep for ever.

    1/√n for n branches keeps the activations' size independent of the depth.
    """
    scales = [
        module.weight
        for module in backbone.modules()
        if isinstance(module, nn.modules.batchnorm._BatchNorm | nn.GroupNorm)
        and module.weight is not None
        and not module.weight.any()
    ]
    for scale in scales:
        nn.init.constant_(scale, len(scales) ** -0.5)

"""A trained segmentor as a config and checkpoint of stock mmsegmentation."""

from typing import Any

import torch
from mmengine import Config
from mmseg.registry import MODELS as STOCK
from torch import Tensor

from mmuda.deploy.onnx_graph import takes_stored_values
from mmuda.models import DeepLabV2Head
from mmuda.runs.checkpoints import plain
from mmuda.runs.trained import Trained
from mmuda.utils.errors import UserError

_HEADING = "# Written by mmuda export.\n"

_Weights = dict[str, Tensor]


def stock_model(trained: Trained) -> tuple[str, dict[str, Any]]:
    """The text of its config, and the content of its checkpoint."""
    if trained.task != "segmentation":
        raise _no_equivalent("mmsegmentation has no classifiers")
    ours, spec = trained.stored("model"), trained.input_spec
    if "attention_head" in ours:
        raise _no_equivalent("mmsegmentation does not fuse two scales")
    if trained.label_table:
        raise _no_equivalent("mmsegmentation has no overlapping classes and no rims of objects")
    if "decode_head" not in ours:
        raise _no_equivalent(
            "it is your own PyTorch network, for which there is --format state_dict"
        )
    if (
        takes_stored_values(spec)
        or (spec.scaling and spec.scaling.inverts)
        or (spec.windows and spec.windows.blend)
    ):
        raise _no_equivalent("mmsegmentation neither scales stored values nor blends windows")
    model: dict[str, Any] = {
        part: _stock(ours[part])
        for part in ("data_preprocessor", "backbone", "neck")
        if ours.get(part)
    }
    model["decode_head"], head = _one_head(trained.model.heads, ours.decode_head)
    model |= dict(type="EncoderDecoder", test_cfg=ours.get("test_cfg") or dict(mode="whole"))
    resizing = [step for step in trained.test_pipeline if step["type"].endswith("Resize")]
    pipeline = [
        dict(type="LoadImageFromFile"),
        *map(_unscoped, resizing),
        dict(type="PackSegInputs"),
    ]
    config = Config(plain(dict(default_scope="mmseg", model=model, test_pipeline=pipeline)))

    weights = trained.model.state_dict()
    state = {k: v for k, v in weights.items() if k.startswith(("backbone.", "neck."))}
    state |= {f"decode_head.{key}": value for key, value in head.items()}
    meta = dict(dataset_meta=dict(classes=trained.classes, palette=trained.palette))
    return _HEADING + config.pretty_text, dict(meta=meta, state_dict=state)


def _no_equivalent(reason: str) -> UserError:
    return UserError(f"This network has no stock equivalent: {reason}. Use --format onnx.")


def _unscoped(cfg: dict) -> dict:
    return {**cfg, "type": cfg["type"].rpartition(".")[2]}


def _stock(cfg: dict) -> dict:
    cfg = _unscoped(cfg)
    if cfg["type"] not in STOCK.module_dict:
        raise _no_equivalent(f"mmsegmentation has no {cfg['type']}")
    return cfg


def _one_head(heads: tuple[Any, ...], cfg: dict) -> tuple[dict, _Weights]:
    """The config and weights of a head whose logits are the sum of the two heads'."""
    first = heads[0].state_dict()
    second = heads[1].state_dict() if len(heads) > 1 else _adding_nothing(first, heads[0])
    if isinstance(heads[0], DeepLabV2Head):
        return _as_aspp(heads[0], {key: first[key] + second[key] for key in first}, cfg)
    cfg, last = _stock(cfg), ("conv_seg.weight", "conv_seg.bias")
    if not all(torch.equal(first[key], second[key]) for key in first if key not in last):
        raise _no_equivalent(f"its two {cfg['type']}s differ, and are not linear")
    return cfg, first | {key: first[key] + second[key] for key in last}


def _adding_nothing(weights: _Weights, head: Any) -> _Weights:
    """The weights of a second head whose logits are 0."""
    last = ("branches." if isinstance(head, DeepLabV2Head) else "conv_seg.",)
    return {key: 0 * value if key.startswith(last) else value for key, value in weights.items()}


def _as_aspp(head: Any, summed: _Weights, cfg: dict) -> tuple[dict, _Weights]:
    """An `ASPPHead` whose bottleneck only adds its branches up.

    Its branch of rate 1 is 1×1, so ours becomes nine of them, which the bottleneck shifts.
    """
    classes, channels = head.out_channels, head.in_channels
    branches: list[tuple[int, Tensor, tuple[int, int]]] = []  # rate, kernel, place in the 3×3
    for number, branch in enumerate(head.branches):
        rate, kernel = branch.dilation[0], summed[f"branches.{number}.weight"]
        if rate > 1:
            branches.append((rate, kernel, (1, 1)))
        else:
            places = (divmod(tap, 3) for tap in range(9))
            branches += [(1, kernel[..., y : y + 1, x : x + 1], (y, x)) for y, x in places]
    adding, zeros = torch.zeros(classes, 1 + len(branches), classes, 3, 3), torch.zeros(classes)
    weights = {"image_pool.1.conv.weight": torch.zeros(classes, channels, 1, 1)}
    for number, (_, kernel, (y, x)) in enumerate(branches):
        weights[f"aspp_modules.{number}.conv.weight"] = kernel
        adding[:, 1 + number, :, y, x] = torch.eye(classes)
    weights["bottleneck.conv.weight"] = adding.flatten(1, 2)
    weights |= {key.removesuffix("weight") + "bias": zeros for key in weights}
    weights["conv_seg.weight"] = torch.eye(classes)[..., None, None]
    weights["conv_seg.bias"] = sum((v for k, v in summed.items() if k.endswith("bias")), zeros)
    stock = dict(type="ASPPHead", channels=classes, dropout_ratio=0, norm_cfg=None, act_cfg=None)
    return {**cfg, **stock, "dilations": tuple(rate for rate, *_ in branches)}, weights

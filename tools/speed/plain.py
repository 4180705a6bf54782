"""The contenders that use none of mmuda's loop. They run in float32, on one batch in memory."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch
from mmengine import Config, DefaultScope, MMLogger
from mmengine.device import get_device
from torch import Tensor, nn

from mmuda.engine.config import stage_configs
from mmuda.methods import Network
from mmuda.process import tune_process
from mmuda.registry import METHODS, MODELS
from mmuda.utils.compat import silence_stock_warnings
from mmuda.utils.errors import UserError, some
from speed import bare, literal, rival
from speed.inputs import num_classes
from speed.meter import Meter
from speed.rig import Rig

ITERATIONS: dict[str, Mapping[str, Callable[[Rig], Callable[[], None]]]] = {
    "literal": literal.ITERATIONS,
    "bare": bare.ITERATIONS,
    "pytorch-adapt": rival.ITERATIONS,
}


def time_plain(
    contender: str, cfg: Config, shapes: Mapping[str, list[int]], meter: Meter
) -> dict[str, Any]:
    silence_stock_warnings()
    torch.backends.cudnn.benchmark = cfg.env_cfg.get("cudnn_benchmark", False)
    rig = _set_up(cfg, shapes, tuned=contender != "literal")
    if rig.method.name not in ITERATIONS[contender]:
        raise UserError(
            f"{contender} has {some(ITERATIONS[contender])}, not {rig.method.name}. "
            "To time mmuda alone, give --against with nothing after it."
        )
    iteration = ITERATIONS[contender][rig.method.name](rig)
    meter.start()
    iteration()
    while meter.tick():
        iteration()
    rig.model.eval()
    image = rig.images([*shapes][-1])[:1]
    return meter.figures(lambda: sum(rig.forward(image)[1])) | {"data_wait": None}


def _set_up(cfg: Config, shapes: Mapping[str, list[int]], tuned: bool) -> Rig:
    """Unless `tuned`, with mmseg's ResNet and the default layout, optimisers and CPU settings."""
    if tuned:
        tune_process()
    else:
        cfg.model.channels_last = False
        if cfg.model.backbone.type in ("ResNet", "ResNetV1c", "ResNetV1d"):
            cfg.model.backbone.type = f"mmseg.{cfg.model.backbone.type}"
        if "decode_head" in cfg.model:
            cfg.model.fuse_heads = False
    with DefaultScope.overwrite_default_scope("mmuda"):
        model = MODELS.build(cfg.model)
        method = METHODS.build([*stage_configs(cfg.train_cfg).values()][-1].method)
    MMLogger.get_instance("benchmark", log_level="WARNING")
    model.init_weights()
    method.build(Network(model, [str(index) for index in range(num_classes(cfg))]))
    device = get_device()
    model, method = model.to(device).train(), method.to(device)

    settings: dict[str, Any] = dict(cfg.optim_wrapper.optimizer) | (
        {"fused": True} if tuned else {}
    )
    optimiser = partial(getattr(torch.optim, settings.pop("type")), **settings)
    parts: dict[str, nn.Module] = model.parts() | dict(method.named_children())
    trained = {n: [p for p in part.parameters() if p.requires_grad] for n, part in parts.items()}
    pixels: dict[str, Tensor] = {
        domain: torch.randint(256, shape, dtype=torch.uint8, device=device)
        for domain, shape in shapes.items()
    }
    count, _, *size = shapes["source"]
    size = size if model.task == "segmentation" else []
    labels = torch.randint(num_classes(cfg), (count, *size), device=device)
    optimisers = {name: optimiser(weights) for name, weights in trained.items() if weights}
    return Rig(model, method, optimisers, pixels, labels)

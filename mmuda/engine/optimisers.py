"""One optimiser per part."""

import copy
from collections.abc import Mapping
from typing import Any

import torch
from mmengine.optim import OptimWrapperDict, build_optim_wrapper
from torch import nn

from mmuda.utils.errors import UserError, blame_config, some


class PartOptimisers(OptimWrapperDict):
    """Built from a config's `optim_wrapper`.

    Its `optimizer`, `paramwise_cfg`, `constructor` and `clip_grad` are mmengine's and hold for
    every part. `parts.<name>` replaces any of them for one part, or gives it an `lr_mult`, or
    a `constant_lr` that the stage's schedule leaves alone.
    """

    def __init__(self, parts: Mapping[str, nn.Module], cfg: Mapping[str, Any]) -> None:
        shared = copy.deepcopy(dict(cfg))
        own = shared.pop("parts", {})
        wrappers, self._full_lrs = {}, {}
        self._constant: set[str] = set()
        for name, part in parts.items():
            settings = {**shared, **own.get(name, {})}  # `|` on a ConfigDict merges at every depth
            lr_mult = settings.pop("lr_mult", 1)
            if settings.pop("constant_lr", False):
                self._constant.add(name)
            _refuse_what_the_loop_does(settings)
            if next(part.parameters(), None) is None:
                # As the backbone of a one-layer network. No optimiser takes an empty list.
                part = nn.ParameterList([nn.Parameter(torch.empty(0))])
            with blame_config("optim_wrapper"):
                wrappers[name] = build_optim_wrapper(part, _fused(settings, part))
                _start_momentum(wrappers[name].optimizer)
                self._full_lrs[name] = [g["lr"] * lr_mult for g in wrappers[name].param_groups]
        super().__init__(**wrappers)

    def scale_lr(self, stage_mult: float, schedule_factor: float) -> None:
        """Set every learning rate from the config's."""
        for name, wrapper in self.items():
            factor = stage_mult * (1 if name in self._constant else schedule_factor)
            for group, lr in zip(wrapper.param_groups, self._full_lrs[name], strict=True):
                group["lr"] = lr * factor

    def states(self) -> dict[str, dict[str, Any]]:
        return {name: wrapper.optimizer.state_dict() for name, wrapper in self.items()}

    def load_states(self, states: Mapping[str, dict[str, Any]]) -> None:
        for name, saved in states.items():
            optimiser = self[name].optimizer
            optimiser.load_state_dict(saved)
            # Back in their parameters' memory format: kernels round differently in another.
            for parameter, state in optimiser.state.items():
                for key, value in state.items():
                    if torch.is_tensor(value) and value.ndim and value.shape == parameter.shape:
                        state[key] = torch.empty_like(parameter, dtype=value.dtype).copy_(value)


def _fused(settings: Mapping[str, Any], part: nn.Module) -> dict[str, Any]:
    """With torch's single-kernel optimiser, unless the config chooses or none fits."""
    optimiser = dict(settings["optimizer"])
    fits = optimiser.get("type") in ("SGD", "Adam", "AdamW") and not optimiser.get("dampening")
    chosen = any(key in optimiser for key in ("fused", "foreach", "differentiable"))
    if fits and not chosen and all(p.is_cpu or p.is_cuda for p in part.parameters()):
        optimiser["fused"] = True
    return {**settings, "optimizer": optimiser}


def _start_momentum(optimiser: torch.optim.Optimizer) -> None:
    """Fused SGD leaves its buffers unset if it skips its first step, as on a float16 overflow."""
    for group in optimiser.param_groups:
        if group.get("fused") and group.get("momentum") and not group["dampening"]:
            for parameter in group["params"]:
                if parameter.requires_grad:
                    optimiser.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)


def _refuse_what_the_loop_does(settings: Mapping[str, Any]) -> None:
    if settings.get("type", "OptimWrapper") != "OptimWrapper":
        raise UserError(f"optim_wrapper.type {settings['type']} is not supported; see --amp.")
    if "accumulative_counts" in settings:
        raise UserError("Use train_cfg.micro_batch_size instead of `accumulative_counts`.")


def check_part_names(cfg: Mapping[str, Any], parts: set[str]) -> None:
    if unknown := set(cfg.get("parts", ())) - parts:
        raise UserError(f"optim_wrapper.parts has {some(unknown)}; the parts are {some(parts)}.")

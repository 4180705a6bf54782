"""Applying a method's update: backward passes, the ranks' exchange and the optimiser steps."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

from mmengine.optim import OptimWrapper, OptimWrapperDict
from torch import Tensor, nn
from torch.amp import GradScaler

from mmuda.engine.exchange import sum_gradients
from mmuda.engine.gradients import Loss, add_gradient
from mmuda.losses import Statistic
from mmuda.methods import Batch, Network, Update
from mmuda.models.freezing import frozen
from mmuda.utils.errors import UserError, some


class Updater:
    """Gives the same weights however batches are split, but for batch-level terms."""

    def __init__(
        self,
        net: Network,
        parts: Mapping[str, nn.Module],
        optimisers: OptimWrapperDict,
        micro_batch_size: int | None = None,
        scaler: GradScaler | None = None,
    ) -> None:
        self.net = net
        self.optimisers = optimisers
        self.micro_batch_size = micro_batch_size
        self.scaler = scaler or GradScaler(enabled=False)
        self.parameters = {
            name: [p for p in part.parameters() if p.requires_grad] for name, part in parts.items()
        }

    def apply(self, update: Update, batches: Mapping[str, Batch]) -> dict[str, Tensor]:
        """Make the update, and return each term's mean before its weight."""
        if unknown := set(update.moves) - set(self.parameters):
            raise UserError(
                f"Step {update.name} moves {some(unknown)}; the parts are {some(self.parameters)}."
            )
        pieces = {domain: batch.split(self.micro_batch_size) for domain, batch in batches.items()}
        whole = all(len(piece) == 1 for piece in pieces.values())
        losses: list[tuple[Loss | None, tuple[str, ...]]] = [
            (update.source, ("source",)),
            (update.target, ("target",)),
            (update.both, ("source", "target")),
            *((loss, (view,)) for view, loss in update.views.items()),
        ]
        moving = [parameter for part in update.moves for parameter in self.parameters[part]]
        self.net.begin_update("backbone" in update.moves, whole_batches=whole)

        means: dict[str, Tensor] = {}
        with self._only_moving(update.moves):
            for loss, domains in losses:
                if loss is None:
                    continue
                if absent := set(domains) - set(pieces):
                    cure = "set uses_target = True" if "target" in absent else "add it in `views`"
                    raise UserError(f"Step {update.name} reads the {some(absent)}: {cure}.")
                arguments = list(zip(*(pieces[domain] for domain in domains), strict=True))
                for key, term in add_gradient(loss, arguments, moving, self.scaler).items():
                    name = key if isinstance(term, Statistic) else f"loss_{key}"
                    means[f"{name}_{domains[-1]}" if name in means else name] = term.mean
        sum_gradients(moving)
        if any(parameter.grad is not None for parameter in moving):
            together: Any = _JointStep([self.optimisers[part] for part in update.moves])
            self.scaler.unscale_(together)
            self.scaler.step(together)
            self.scaler.update()
        for parameter in moving:
            parameter.grad = None
        return means

    def _only_moving(self, moves: Sequence[str]) -> AbstractContextManager[None]:
        """Fixed parts get no gradients. `Network` sees to the backbone, whose graph it may keep."""
        return frozen(
            parameter
            for part, parameters in self.parameters.items()
            if part not in (*moves, "backbone")
            for parameter in parameters
        )


class _JointStep:
    """An update's optimisers as one, so that a float16 overflow in any part skips them all."""

    def __init__(self, wrappers: Sequence[OptimWrapper]) -> None:
        self.wrappers = wrappers
        self.param_groups = [group for w in wrappers for group in w.optimizer.param_groups]
        # GradScaler then sets `found_inf` for the kernels to heed, and does not read it itself.
        self._step_supports_amp_scaling = all(group.get("fused") for group in self.param_groups)
        self.found_inf: Tensor | None = None

    def step(self) -> None:
        for wrapper in self.wrappers:
            if wrapper.clip_grad_kwargs:
                parameters = [p for g in wrapper.optimizer.param_groups for p in g["params"]]
                wrapper.clip_func(parameters, **wrapper.clip_grad_kwargs)
            wrapper.optimizer.found_inf = self.found_inf
            wrapper.optimizer.step()  # the wrapper's own would read the norm back from a GPU

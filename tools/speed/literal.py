"""The baseline: every pass that the equations name, and a K×K matrix for each sample."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from mmuda.losses import reverse_gradient
from speed import bare, equations
from speed.rig import Rig


def bcdm(rig: Rig) -> Callable[[], None]:
    method = rig.method

    def iteration() -> None:
        source, target = rig.images("source"), rig.images("target")

        def forward(with_source: bool) -> tuple[Any, list[Tensor]]:
            if with_source or method.joint:
                (_, on_source), (_, on_target) = rig.forward_both(source, target)
                return on_source, on_target
            return None, rig.forward(target)[1]

        equations.bcdm_iteration(
            forward,
            rig.optimisers["backbone"],
            rig.optimisers["heads"],
            rig.labels,
            alpha=method.alpha,
            beta=method.beta,
            k=method.k,
            temperature=method.temperature,
            source_weight=method.source_weight,
            regulariser=getattr(equations, method.regulariser),
            power=method.class_weight_power,
        )

    return iteration


def alda(rig: Rig) -> Callable[[], None]:
    """With the default losses, whatever ablation the config is."""
    discriminator = rig.method.discriminator

    def cells(values: Tensor, features: Tensor) -> Tensor:
        values = F.interpolate(values, features.shape[2:]) if values.ndim == 4 else values
        return values.movedim(1, -1).flatten(0, -2)

    def rows(features: Tensor, logits: list[Tensor]) -> tuple[Tensor, Tensor]:
        return cells(features, features), cells(torch.stack(logits).mean(0), features)

    def iteration() -> None:
        source, target = rig.forward_both(rig.images("source"), rig.images("target"))
        (fs, zs), (ft, zt) = rows(*source), rows(*target)
        labels = cells(rig.labels[:, None].float(), source[0])[:, 0].long()
        ds, dt = (discriminator(reverse_gradient(f, 0.5)) for f in (fs, ft))
        confidence, pseudo = zt.softmax(1).max(1)
        kept = confidence > rig.method.threshold
        on_source = equations.adversarial(ds, zs.argmax(1), labels)
        on_target = equations.adversarial(dt, pseudo)[kept]
        corrected = equations.corrected_labels(dt, pseudo).detach()
        rig.descend(
            rig.source_loss(source[1])
            + torch.cat([on_source, on_target]).mean()
            + F.cross_entropy(discriminator(fs.detach()), labels)
            - (corrected * zt.softmax(1))[kept].sum() / kept.sum().clamp(min=1) / zs.shape[1]
        )

    return iteration


ITERATIONS = bare.ITERATIONS | {"bcdm": bcdm, "alda": alda}

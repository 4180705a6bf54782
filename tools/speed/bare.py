"""mmuda's arithmetic in hand-written loops, to tell what its loop costs."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from mmuda import losses
from mmuda.utils.errors import UserError
from speed.rig import Rig


def source_only(rig: Rig) -> Callable[[], None]:
    return lambda: rig.descend(rig.source_loss(rig.forward(rig.images("source"))[1]))


def dann(rig: Rig) -> Callable[[], None]:
    def iteration() -> None:
        (fs, logits), (ft, _) = rig.forward_both(rig.images("source"), rig.images("target"))
        verdicts = rig.method.discriminator(losses.reverse_gradient(torch.cat([fs, ft]), 0.5))
        domain = F.softplus(torch.cat([-verdicts[: len(fs)], verdicts[len(fs) :]])).mean()
        rig.descend(rig.source_loss(logits) + rig.method.weight * domain)

    return iteration


def bcdm(rig: Rig) -> Callable[[], None]:
    """No pass is kept from step B to C, as in mmuda on a backbone with dropout."""
    method = _classifying(rig)
    regulariser = losses.entropy if method.regulariser == "entropy" else losses.class_balance

    def on_target(logits: list[Tensor], cdd_weight: float) -> Tensor:
        loss = method.beta * (regulariser(logits[0]) + regulariser(logits[1])).mean()
        return loss + cdd_weight * losses.cdd(*logits).mean() if cdd_weight else loss

    def iteration() -> None:
        source, target = rig.images("source"), rig.images("target")
        for cdd_weight, parts in ((0, ("backbone", "heads")), (-method.alpha, ("heads",))):
            (_, zs), (_, zt) = rig.forward_both(source, target, "backbone" in parts)
            rig.descend(rig.source_loss(zs) + on_target(zt, cdd_weight), *parts)
        for _ in range(method.k):
            _, zt = rig.forward_both(source, target)[1] if method.joint else rig.forward(target)
            rig.descend(on_target(zt, method.alpha), "backbone")

    return iteration


def alda(rig: Rig) -> Callable[[], None]:
    method = _classifying(rig)

    def iteration() -> None:
        (fs, heads), (ft, target) = rig.forward_both(rig.images("source"), rig.images("target"))
        zs, zt = torch.stack(heads).mean(0), torch.stack(target).mean(0)
        ds, dt = (method.discriminator(losses.reverse_gradient(f, 0.5)) for f in (fs, ft))
        guessed = zs.argmax(1)
        confidence, pseudo = zt.detach().softmax(1).max(1)
        kept = confidence > method.threshold
        on_source = losses.adversarial_loss(ds, guessed, guessed == rig.labels)
        on_target = losses.adversarial_loss(dt, pseudo, torch.zeros_like(kept))
        unhinged = losses.unhinged_loss(zt, pseudo, losses.trust(dt.detach(), pseudo))
        rig.descend(
            rig.source_loss(heads)
            + (on_source.sum() + (on_target * kept).sum()) / (len(fs) + kept.sum())
            + F.cross_entropy(method.discriminator(fs.detach()), rig.labels)
            + (unhinged * kept).sum() / kept.sum().clamp(min=1) / zs.shape[1]
        )

    return iteration


def _classifying(rig: Rig) -> Any:
    if rig.model.task != "classification":
        raise UserError(f"The bare loop of {rig.method.name} is for classifiers.")
    return rig.method


ITERATIONS = {"source_only": source_only, "dann": dann, "bcdm": bcdm, "alda": alda}

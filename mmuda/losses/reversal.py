"""Gradient reversal (Ganin and Lempitsky 2015)."""

from torch import Tensor


def reverse_gradient(features: Tensor, strength: float) -> Tensor:
    """The same values; what flows back through them is multiplied by −strength."""
    view = features.view_as(features)
    if view.requires_grad:
        view.register_hook(lambda gradient: -strength * gradient)
    return view

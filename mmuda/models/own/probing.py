"""What a user's network takes and gives, found by running it on noise."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from mmuda.models.own.outputs import last_activation, scores_in, tensors_of
from mmuda.utils.errors import UserError, some

_LAYERS = (nn.Conv2d, nn.ConvTranspose2d, nn.Linear)
_MULTIPLES = (1, 8, 16, 32, 64)


def bands_of(network: nn.Module) -> int:
    first = next((layer for layer in network.modules() if isinstance(layer, nn.Conv2d)), None)
    return first.in_channels if first else 3


def probe(
    network: nn.Module, classes: int, shape: tuple[int, int, int], background: int | None
) -> dict[str, Any]:
    """The `type` of the model that wraps it, and the arguments that say how to read its scores.

    Args:
        shape: the bands, height and width of an image that the network takes.
        background: the class of that name, if there is one.
    """
    called: list[tuple[str, Tensor]] = []
    hooks = [
        layer.register_forward_hook(lambda _, __, output, name=name: called.append((name, output)))
        for name, layer in network.named_modules()
        if isinstance(layer, _LAYERS)
    ]
    with torch.enable_grad():
        try:
            output = network.eval()(_noise(shape).requires_grad_())
        except Exception as error:  # Other people's code can raise anything.
            reason = str(error).strip().partition("\n")[0][:300]
            raise UserError(
                f"--model fails on images of {shape[2]}×{shape[1]} with {shape[0]} bands: {reason}"
                "\nIf it takes one size only, give that as --size."
            ) from error
        finally:
            for hook in hooks:
                hook.remove()
        scores = scores_in(output, classes)
        if lacks_background := scores is None:
            scores = _sigmoids_in(output, classes - 1, may_be_logits=background is not None)
        if scores is None:
            shapes = some(list(tensor.shape[1:]) for tensor in tensors_of(output)) or "nothing"
            raise UserError(
                f"For an image, --model gives {shapes}, and --classes lists {classes}. List the "
                "model's classes in its order; one sigmoid channel is a background and a class. "
                "If it has a sigmoid for each class and none for the background, list "
                "`background` too."
            )
        activation, head = last_activation(scores), _last_layer(scores, called)
    segments = scores.ndim == 4 and scores.shape[2:] != (1, 1)
    kind = "OwnSegmentor" if segments else "OwnClassifier"
    found = dict(
        type=kind, outputs=scores.shape[1], head=head, gives_probabilities=bool(activation)
    )
    if lacks_background:
        return found | dict(background=background or 0)
    if segments and activation == "Sigmoid" and scores.shape[1] > 1 and background is None:
        raise UserError(
            f"The {classes} channels of --model are independent sigmoids, so a pixel may have none "
            "of their classes. Add `background` as the first class of --classes. If one of the "
            "channels is the background, give its class that name."
        )
    return found


def _sigmoids_in(output: Any, count: int, may_be_logits: bool) -> Tensor | None:
    """Logits do not show their activation, so the planner tests them on the target's pixels."""
    scores = scores_in(output, count)
    if scores is None or scores.shape[1] != count:
        return None
    activation, segments = last_activation(scores), scores[0, 0].numel() > 1
    fits = activation == "Sigmoid" or (activation is None and segments and may_be_logits)
    return scores if fits else None


@torch.no_grad()
def _output_side(network: nn.Module, classes: int, bands: int, side: int) -> int | None:
    """That of a segmentor's scores for a square image, or None if it does not take that image."""
    try:
        scores = scores_in(network(_noise((bands, side, side))), classes)
    except Exception:  # Each library refuses a size in its own way.
        return None
    return None if scores is None else scores.shape[3]


def least_multiple(network: nn.Module, classes: int, bands: int) -> int | None:
    """What a segmentor needs each side to be a multiple of, or None if it takes one size only."""
    output_size = partial(_output_side, network, classes, bands)
    keeps_size = output_size(64) == 64
    for multiple in _MULTIPLES:
        side = multiple * ((64 // multiple + 1) | 1)  # an odd number of them
        if (size := output_size(side)) and (size == side or not keeps_size):
            return multiple
    return None


def least_side(network: nn.Module, classes: int, bands: int, multiple: int) -> int:
    """A small side that a segmentor takes. Pooling, patches and mirroring each need some pixels."""
    sides = sorted({rounded_up(2**power, multiple) for power in range(7)})
    was_training = network.training
    takes = partial(_output_side, network.eval(), classes, bands)
    least = next(filter(takes, sides), sides[-1])
    network.train(was_training)
    return least


def rounded_up(side: int, multiple: int) -> int:
    """With no negative number, whose remainder ONNX defines in another way."""
    return (side + multiple - 1) // multiple * multiple


def _last_layer(scores: Tensor, called: list[tuple[str, Tensor]]) -> str:
    if scores.requires_grad:
        for name, output in reversed(called):
            gradients = torch.autograd.grad(
                scores.sum(), output, retain_graph=True, allow_unused=True
            )
            if gradients[0] is not None:
                return name
    raise UserError(
        "The scores of --model do not come from a convolution or a linear layer that can be "
        "trained. Return logits, with no threshold, argmax or no_grad."
    )


def _noise(shape: tuple[int, int, int]) -> Tensor:
    return torch.randn(2, *shape, generator=torch.Generator().manual_seed(0))

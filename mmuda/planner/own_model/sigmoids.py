"""Telling the logits of independent sigmoids from those of a softmax, by the target's pixels."""

import torch

from mmuda.engine.domains import build_stream, to_batch
from mmuda.io.names import is_background
from mmuda.planner.config import build_config
from mmuda.planner.own_model.mmseg_start import StartingModel
from mmuda.planner.plan import Plan
from mmuda.planner.untouched import untouched_model
from mmuda.utils.errors import UserError

_IMAGES = 4
# Sigmoids turn every channel off on the background. A softmax's loss never asks for that.
_OFF, _LEAST_OFF = 0.1, 0.25  # a probability, and the fraction of pixels that have none above it


@torch.no_grad()
def require_right_activation(plan: Plan, start: StartingModel) -> None:
    """Refuse a segmentor whose logits contradict what the list of classes says of them."""
    settings = start.model
    if settings["type"] != "OwnSegmentor" or settings["gives_probabilities"]:
        return
    background, channels = settings.get("background"), settings["outputs"]
    is_softmax = settings["spec"].startswith("hf:") or any(map(is_background, start.classes))
    if background is None and (channels == 1 or is_softmax):
        return
    model = untouched_model(plan, start)
    stream = build_stream("target", build_config(plan).train_dataloader.target, (), seed=0)
    images = to_batch("target", stream.__getitems__(range(_IMAGES)), model).images
    own = [index for index in range(len(start.classes)) if index != background]
    highest = torch.cat([model(image)[:, own].amax(1) for image in images.split(1)])
    off = float((highest.sigmoid() < _OFF).float().mean())
    if background is None and off >= _LEAST_OFF:
        raise UserError(
            f"On {off:.0%} of the target's pixels, all {channels} logits of --model are far below "
            "0, as those of independent sigmoids are on the background. Add `background` as the "
            "first class of --classes. If the logits are for a softmax, give one of the classes "
            "that name, or end the network with the softmax."
        )
    if background is not None and off < _LEAST_OFF:
        raise UserError(
            f"--model gives {channels} logits, and --classes lists {channels + 1}. List the "
            "model's classes in its order. If it has a sigmoid for each class and none for the "
            "background, end the network with that sigmoid, since its logits do not show it."
        )

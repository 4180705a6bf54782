"""What the transcriptions are made of: the benchmark's equations, and recorded batches."""

import copy

import torch
import torch.nn.functional as F
from mmseg.models.backbones import resnet
from speed.equations import (  # noqa: F401
    adversarial,
    balance,
    bcdm_iteration,
    cdd,
    corrected_labels,
    entropy,
)


def stock_copy(model):
    """In training mode, with mmseg's own residual blocks."""
    model = copy.deepcopy(model).train()
    for module in model.modules():
        for block in (resnet.BasicBlock, resnet.Bottleneck):
            if isinstance(module, block):
                module.__class__ = block
    return model


def images_of(data):
    """A recorded batch as normalised RGB."""
    rgb = torch.stack(list(data["inputs"])).flip(1).double()
    mean, std = torch.tensor([[123.675, 116.28, 103.53], [58.395, 57.12, 57.375]])[..., None, None]
    return (rgb - mean) / std


def masks_of(data):
    return torch.cat([sample.gt_sem_seg.data for sample in data["data_samples"]])


def aspp(head, features, size):
    logits = sum(
        F.conv2d(features, branch.weight, branch.bias, padding=rate, dilation=rate)
        for branch, rate in zip(head.branches, (6, 12, 18, 24), strict=True)
    )
    return F.interpolate(logits, size, mode="bilinear", align_corners=True)


def largest_difference(first, second):
    first, second = first.state_dict(), second.state_dict()
    assert first.keys() == second.keys()
    return max((first[key] - second[key]).abs().max().item() for key in first)

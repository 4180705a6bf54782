"""Copies to a GPU that do not make the host wait for it."""

from typing import Any

import torch
from mmengine.structures import BaseDataElement
from torch import Tensor


def to_device(data: Any, device: torch.device) -> Any:
    """Collated samples, by way of page-locked memory."""
    if device.type == "cpu":
        return data
    if isinstance(data, Tensor):
        staged = data.pin_memory() if device.type == "cuda" and data.is_cpu else data
        return staged.to(device, non_blocking=True)
    if isinstance(data, BaseDataElement):
        moved = data.new()
        moved.set_data(to_device(dict(data.items()), device))
        return moved
    if isinstance(data, dict):
        return {key: to_device(value, device) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [to_device(value, device) for value in data]
    return data

"""What an ONNX file computes, written in operators that TensorRT documents as supported."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from mmuda.deploy.preparation import Preparation
from mmuda.io.masks import IGNORE
from mmuda.io.scaling import TAIL, Scaling
from mmuda.models.inference import joint_logits
from mmuda.models.windows import Windows
from mmuda.runs.input_spec import InputSpec


class Graph(nn.Module):
    """The same as `label_logits` on an image that `spec` prepares, with no loop over windows.

    Args:
        prepares: if False, the input is already the network's.
    """

    def __init__(self, model: Any, spec: InputSpec, prepares: bool) -> None:
        super().__init__()
        self.model, self.spec = model, spec
        self.preparation = Preparation(spec) if prepares else None

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        with _ResizingByProducts():
            inputs, missing = image, None
            if self.preparation:
                if takes_stored_values(self.spec):
                    assert self.spec.scaling
                    inputs, missing = _scaled(image, self.spec.scaling)
                is_bytes = inputs.dtype == torch.uint8
                if self.spec.scaling and self.spec.scaling.inverts:
                    grey = 255 - inputs.float().mean(3, keepdim=True)
                    inputs = torch.cat(
                        [grey.round() if is_bytes else grey] * len(self.spec.mean), 3
                    )
                inputs = self.preparation(inputs, is_bytes)
            if self.model.task == "classification":
                confidence, labels = joint_logits(self.model, inputs).softmax(1).max(1)
                return labels, confidence
            logits = _slid(self._whole, inputs, self.spec.windows)
            if self.preparation and self.spec.resizes:
                aligned = self.spec.aligns_corners(self.model)
                logits = F.interpolate(logits, image.shape[1:3], None, "bilinear", aligned)
        labels, confidence = labels_of(self.model, logits)
        if missing is not None:
            labels = torch.where(missing[:, None] if labels.ndim == 4 else missing, IGNORE, labels)
        return labels, confidence

    def _whole(self, inputs: Tensor) -> Tensor:
        return self.model.resize_logits(joint_logits(self.model, inputs), inputs.shape[2:])


def labels_of(model: Any, logits: Tensor) -> tuple[Tensor, Tensor]:
    """A segmentor's ids and their probabilities, with a plane for each class if classes overlap."""
    layer = getattr(model, "label_layer", None)
    probabilities = layer.probabilities(logits) if layer else logits.softmax(1)
    if layer and layer.table.overlaps:
        return layer.layers(logits).long(), probabilities
    confidence, labels = probabilities.max(1)
    return labels, confidence


def takes_stored_values(spec: InputSpec) -> bool:
    """Whether the file's input is floats with all the stored bands, instead of RGB bytes."""
    scaling = spec.scaling
    return scaling is not None and not (scaling.is_plain and scaling.nodata is None)


def _scaled(stored: Tensor, scaling: Scaling) -> tuple[Tensor, Tensor]:
    """As `Scaling` does it, and which pixels have no data."""
    pixels = torch.stack([stored[..., band - 1] for band in scaling.bands], 3)
    invalid = pixels.isnan() | pixels.isinf()
    if scaling.nodata is not None:
        marked = pixels == scaling.nodata
        invalid = invalid | (_in_every_band(marked) if scaling.dtype[0] == "u" else marked)
    low, high = (
        torch.tensor(limits, dtype=torch.float32) for limits in (scaling.low, scaling.high)
    )
    values = torch.where(invalid, 0, (pixels - low) / (high - low))
    above, below = ((1 + beyond.relu()).log().clamp(max=TAIL) for beyond in (values - 1, -values))
    values = 255 * (values.clamp(0, 1) + above - below)
    if len(scaling.bands) < 3:
        values = torch.cat([values, *[values.mean(3, keepdim=True)] * (3 - len(scaling.bands))], 3)
    return values, _in_every_band(invalid)[..., 0]


def _in_every_band(flags: Tensor) -> Tensor:
    return flags.float().amin(3, keepdim=True) > 0


def _slid(predict: Callable[[Tensor], Tensor], images: Tensor, windows: Windows | None) -> Tensor:
    """What `Windows.slide` gives, with all windows as one batch."""
    if windows is None:
        return predict(images)
    down, across = (_Axis(windows, axis, images.shape[2 + axis]) for axis in (0, 1))
    pieces = images.index_select(2, down.pixels()).index_select(3, across.pixels())
    grid = (images.shape[0], -1, down.count, down.side, across.count, across.side)
    logits = predict(pieces.view(grid).permute(0, 2, 4, 1, 3, 5).flatten(0, 2))
    logits = logits.view(images.shape[0], down.count, across.count, -1, down.side, across.side)
    logits = logits.permute(0, 3, 1, 4, 2, 5).flatten(4).flatten(2, 3)
    return down.merged(across.merged(logits).transpose(2, 3)).transpose(2, 3)


class _Axis:
    """The windows along one axis, laid end to end."""

    def __init__(self, windows: Windows, axis: int, length: Any) -> None:
        self.windows, self.length, self.stride = windows, length, windows.stride[axis]
        self.layers = -(-windows.size[axis] // self.stride)  # the most windows over one pixel
        self.side = torch.sym_min(length, windows.size[axis])
        self.count = (length - self.side + self.stride - 1) // self.stride + 1
        self.starts = torch.minimum(
            torch.arange(self.count) * self.stride, _as_tensor(length - self.side)
        )

    def pixels(self) -> Tensor:
        return (self.starts[:, None] + torch.arange(self.side)).flatten()

    def merged(self, values: Tensor) -> Tensor:
        """The weighted mean along the last axis, of each window's value for each pixel."""
        places, side, last = (
            torch.arange(self.length),
            _as_tensor(self.side),
            _as_tensor(self.count) - 1,
        )
        regular = [places // self.stride - layer for layer in range(self.layers)]
        candidates = [(window, (window >= 0) & (window < last)) for window in regular]
        total, weight = torch.zeros(()), torch.zeros(())
        for window, exists in [*candidates, (places * 0 + last, places >= 0)]:
            window = torch.where(exists, window, 0)
            offsets = places - self.starts.index_select(0, window)
            covers = exists & (offsets >= 0) & (offsets < side)
            weights = torch.where(covers, self.windows.weights(offsets, side), 0)
            index = torch.where(covers, window * side + offsets, 0)
            total, weight = total + weights * values.index_select(3, index), weight + weights
        return total / weight


class _ResizingByProducts(TorchFunctionMode):
    """TensorRT's `Resize` is neither cubic nor antialiased, so those become matrix products."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is F.interpolate and (kwargs["mode"] == "bicubic" or kwargs["antialias"]):
            size = kwargs["size"]
            if size is not None and not kwargs["align_corners"]:
                return _resized(args[0], size, kwargs["mode"], kwargs["antialias"])
        if func in (torch.sym_min, torch.sym_max) and any(map(torch.is_tensor, args)):
            # The tracing exporter of older PyTorch gives sizes as tensors.
            return (torch.minimum if func is torch.sym_min else torch.maximum)(
                *map(_as_tensor, args)
            )
        return func(*args, **kwargs)


def _resized(maps: Tensor, size: Sequence[Any], mode: str, antialias: bool) -> Tensor:
    for new in reversed(size):
        old = maps.shape[3]
        if new is not old:
            maps = _resampled(maps, old, new, mode, antialias)
        maps = maps.transpose(2, 3)
    return maps


def _resampled(maps: Tensor, old: Any, new: Any, mode: str, antialias: bool) -> Tensor:
    """Along the last axis, with the weights that torch and Pillow use."""
    scale = _as_tensor(old).float() / _as_tensor(new).float()
    taps = torch.arange(old)
    if not antialias:  # Then the edge's pixels are repeated, where otherwise they are left out.
        taps = torch.arange(old + 4) - 2
        maps = maps.index_select(3, torch.minimum(taps.clamp(min=0), _as_tensor(old) - 1))
    distance = (taps.float()[:, None] + 0.5 - (torch.arange(new).float() + 0.5) * scale).abs()
    x = distance / scale.clamp(min=1) if antialias else distance
    weights = (1 - x).relu()
    if mode == "bicubic":  # Keys' kernel
        a = -0.5 if antialias else -0.75
        far = torch.where(x < 2, a * (x - 1) * (x - 2) * (x - 2), 0)
        weights = torch.where(x < 1, ((a + 2) * x - (a + 3)) * x * x + 1, far)
    return maps @ (weights / weights.sum(0))


def _as_tensor(length: Any) -> Tensor:
    """A size that may be known only when the file is run."""
    return torch.zeros((), dtype=torch.long) + length

"""3×3 convolutions by Winograd's F(4×4, 3×3) (Lavin and Gray 2016), which torch lacks on a CPU.

A 6×6 tile and a kernel are each mapped to 36 numbers whose products give a 4×4 tile of the result:
a quarter of the multiplications. A dilated convolution is a plain one on each of d×d sub-grids.
"""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.backends.cpu import get_cpu_capability

from mmuda.models.kernels import is_plain_cpu_pass
from mmuda.models.kernels.products import product

# Below these, the mappings cost what the products save. Wider vectors favour torch's own kernel.
MIN_CHANNELS, MIN_TILES = (64, 24) if get_cpu_capability() == "AVX2" else (128, 64)
MIN_FILL = 0.7


def _on_both_axes(rows: list[list[float]]) -> Tensor:
    matrix = torch.tensor(rows, dtype=torch.float64, device="cpu")
    return torch.kron(matrix, matrix)


_POINTS = (0, 1, -1, 2, -2)  # where the polynomials are evaluated; the sixth is infinity
_OF_TILE = _on_both_axes(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
_OF_KERNEL = _on_both_axes(
    [[p**n / math.prod(p - q for q in _POINTS if q != p) for n in range(3)] for p in _POINTS]
    + [[0, 0, 1]]
)
_TO_RESULT = _on_both_axes([[*(p**n for p in _POINTS), n == 3] for n in range(4)])


def pays_off(conv: nn.Conv2d, inputs: Tensor) -> bool:
    """Whether `winograd_conv` can stand in for `conv`, and is faster."""
    if conv.kernel_size != (3, 3) or conv.stride != (1, 1) or conv.groups > 1:
        return False
    rate = conv.dilation[0]
    if not conv.dilation == conv.padding == (rate, rate) or conv.padding_mode != "zeros":
        return False
    if not is_plain_cpu_pass(inputs):
        return False
    count, _, height, width = inputs.shape
    tiles = math.prod(_Grid(inputs, rate).tiles)
    return (
        inputs.dtype in (torch.float32, torch.float64)
        and min(conv.in_channels, conv.out_channels) >= MIN_CHANNELS
        and tiles >= MIN_TILES
        and count * height * width >= MIN_FILL * 16 * tiles
    )


def winograd_conv(inputs: Tensor, weight: Tensor, bias: Tensor | None, dilation: int) -> Tensor:
    """`F.conv2d` with padding equal to the dilation. The result is channels-last."""
    return _Convolution.apply(inputs, weight, bias, dilation)


class _Grid:
    """Cuts N×C×H×W maps into tiles, as tile × (place in the tile) × C, and joins them again."""

    def __init__(self, maps: Tensor, rate: int) -> None:
        self.count, _, self.height, self.width = maps.shape
        self.rate = rate
        rows, columns = (math.ceil(side / (4 * rate)) for side in maps.shape[2:])
        self.tiles = (self.count, rows, rate, columns, rate)
        self.covered = (4 * rate * rows, 4 * rate * columns)

    def cut(self, maps: Tensor, side: int) -> Tensor:
        """Tiles of side 6 overlap, and start one cell of their sub-grid outside the map."""
        edge = (side - 4) // 2 * self.rate
        below, right = self.covered[0] - self.height, self.covered[1] - self.width
        canvas = maps.permute(0, 2, 3, 1)
        if edge or below or right:
            canvas = F.pad(canvas, (0, 0, edge, edge + right, edge, edge + below))
        return self._windows(canvas.contiguous(), side).reshape(-1, side**2, maps.shape[1])

    def join(self, tiles: Tensor, side: int) -> Tensor:
        """The transpose of `cut`: where tiles overlap, they are added."""
        edge, channels = (side - 4) // 2 * self.rate, tiles.shape[-1]
        shape = (self.count, *(size + 2 * edge for size in self.covered), channels)
        tiles = tiles.view(*self.tiles, side, side, channels)
        if edge:
            canvas = tiles.new_zeros(shape)
            for rows in (slice(4), slice(4, 6)):  # each of these four blocks overlaps nowhere
                for columns in (slice(4), slice(4, 6)):
                    block = (..., rows, columns, slice(None))
                    self._windows(canvas, side)[block].add_(tiles[block])
        else:
            canvas = tiles.permute(0, 1, 5, 2, 3, 6, 4, 7).reshape(shape)
        return canvas[:, edge : edge + self.height, edge : edge + self.width].permute(0, 3, 1, 2)

    def _windows(self, canvas: Tensor, side: int) -> Tensor:
        _, height, width, channels = canvas.shape
        row, down, across = width * channels, width * channels * self.rate, channels * self.rate
        strides = (height * row, 4 * down, row, 4 * across, channels, down, across, 1)
        return canvas.as_strided((*self.tiles, side, side, channels), strides)


def _mapped(matrix: Tensor, values: Tensor) -> Tensor:
    """`matrix @` each of a stack. One wide product misses the cache, and is much slower."""
    return torch.bmm(matrix.to(values.dtype).expand(len(values), -1, -1), values)


def _by_place(values: Tensor) -> Tensor:
    """Swaps the stack's axis with that of the 36 places, and so also swaps them back."""
    return values.transpose(0, 1)


def _kernels(weight: Tensor) -> Tensor:
    """36 × outputs × inputs."""
    return _by_place(_mapped(_OF_KERNEL, weight.flatten(2).mT.contiguous()))


def _tiles(grid: _Grid, inputs: Tensor) -> Tensor:
    """36 × tiles × inputs."""
    return _by_place(_mapped(_OF_TILE, grid.cut(inputs, 6)))


class _Convolution(torch.autograd.Function):
    """Keeps the mapped kernels for the backward pass, but not the mapped tiles, which are many."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None, rate: int) -> Tensor:
        kernels = _kernels(weight)
        ctx.save_for_backward(inputs, weight, kernels)
        ctx.grid = grid = _Grid(inputs, rate)
        products = product(_tiles(grid, inputs), kernels.mT)
        result = grid.join(_mapped(_TO_RESULT, _by_place(products)), 4)
        # A tensor of its own, not a view, so that it may be changed in place.
        if bias is None:
            return result.clone(memory_format=torch.channels_last)
        return result + bias.view(-1, 1, 1)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (inputs, weight, kernels), grid = ctx.saved_tensors, ctx.grid
        if torch.is_grad_enabled():  # A second derivative needs the kernels' graph.
            kernels = _kernels(weight)
        of_products = _by_place(_mapped(_TO_RESULT.T, grid.cut(gradient, 4)))
        of_inputs = of_weight = of_bias = None
        if ctx.needs_input_grad[0]:
            of_tiles = _by_place(product(of_products, kernels))
            of_inputs = grid.join(_mapped(_OF_TILE.T, of_tiles), 6)
        if ctx.needs_input_grad[1]:
            of_kernels = _by_place(product(of_products.mT, _tiles(grid, inputs)))
            of_weight = _mapped(_OF_KERNEL.T, of_kernels).mT.unflatten(2, (3, 3))
        if ctx.needs_input_grad[2]:
            of_bias = gradient.sum((0, 2, 3))
        return of_inputs, of_weight, of_bias, None

"""State that loss functions may change."""

import torch
from torch import Tensor, nn


class Tally(nn.Module):
    """`values` for loss functions to add to. After the update they hold the whole batch's sums."""

    values: Tensor

    def __init__(self, *shape: int) -> None:
        super().__init__()
        self.register_buffer("values", torch.zeros(shape))

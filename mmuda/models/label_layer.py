"""From a head's outputs to the logits of a `LabelTable`'s labels, and from those to classes."""

import numpy as np
import torch
from torch import Tensor, nn

from mmuda.utils.label_table import LabelTable

_TINY = 1e-30


class LabelLayer(nn.Module):
    """It has no weights. A label's logit is the sum of its planes', each less the background's.

    The softmax over the labels is then a sigmoid for each plane, given that only the table's
    combinations occur. So every loss and method that is written for a softmax serves as it is.
    All but `forward` take the labels' logits, as N×L×H×W.
    """

    def __init__(self, table: LabelTable) -> None:
        super().__init__()
        self.table = table
        rims = table.planes[:, table.classes :]
        sums = np.hstack([table.members, rims[:, table.rimmed]]).astype(int)
        if table.background is not None:
            sums[:, table.background] -= table.members.sum(1) - 1
        mixtures, mixture_of = np.unique(table.members, axis=0, return_inverse=True)
        self._sums = _matrix(sums)
        self._shown = _matrix(np.eye(table.classes)[table.shown].T)
        self._members, self._rims = _matrix(table.members.T), _matrix(rims.T)
        self._without_rims = _matrix(np.eye(len(mixtures))[mixture_of.ravel()].T)
        self._mixtures = nn.Buffer(torch.from_numpy(mixtures), persistent=False)

    def forward(self, outputs: Tensor) -> Tensor:
        return _product(outputs, self._sums)

    def class_logits(self, logits: Tensor) -> Tensor:
        """N×K×H×W, of a flat mask, which has one class at each pixel."""
        return _summed(logits, self._shown).clamp(min=_TINY).log()

    def probabilities(self, logits: Tensor) -> Tensor:
        """N×K×H×W, that a pixel has each class, whatever else it has."""
        return _summed(logits, self._members)

    def layers(self, logits: Tensor) -> Tensor:
        """N×K×H×W, true for each class of the likeliest combination."""
        return self._mixtures[_summed(logits, self._without_rims).max(1).indices].movedim(3, 1)

    def rims(self, logits: Tensor) -> Tensor:
        """N×K×H×W bytes: how likely a pixel is on an object's rim, if it has the class."""
        likelihood = _summed(logits, self._rims) / self.probabilities(logits).clamp(min=_TINY)
        return (255 * likelihood).round().byte()


def _matrix(rows: np.ndarray) -> Tensor:
    return nn.Buffer(torch.tensor(rows, dtype=torch.float32).contiguous(), persistent=False)


def _summed(logits: Tensor, matrix: Tensor) -> Tensor:
    return _product(logits.softmax(1), matrix)


def _product(maps: Tensor, matrix: Tensor) -> Tensor:
    """Not a convolution, which `export --int8` would take for a layer to quantise."""
    return (matrix.to(maps) @ maps.flatten(2)).unflatten(2, maps.shape[2:])

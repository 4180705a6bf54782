"""A loss for which a rare class counts as much as a common one."""

import torch
from torch import Tensor

from mmuda.losses.cross_entropy import ignored_label


def soft_iou_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """1 − IoU with probabilities for predictions, as a mean over the classes in `labels`."""
    labelled = (labels != ignored_label(logits.shape[1])).unsqueeze(1)
    ids = labels.unsqueeze(1) * labelled
    probabilities = logits.softmax(1)
    weights = labelled.to(probabilities.dtype)

    def per_class(values: Tensor) -> Tensor:
        return logits.new_zeros(logits.shape[1]).index_add(0, ids.flatten(), values.flatten())

    overlap, true = per_class(probabilities.gather(1, ids) * weights), per_class(weights)
    predicted = (probabilities * weights).sum([0, *range(2, logits.ndim)])
    losses = 1 - overlap / (predicted + true - overlap + 1)
    return torch.where(true > 0, losses, 0).sum() / (true > 0).sum().clamp(min=1)

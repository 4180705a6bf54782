"""With no target label, reverse validation tells right masks from wrong ones."""

import pytest
import torch
import torch.nn.functional as F

from mmuda.evaluation.explanation import explain
from mmuda.evaluation.reverse import explained
from mmuda.runs.verdicts import choose


def cells(seed, shift):
    """Three clusters of features, and their classes."""
    ids = torch.arange(300) % 3
    noise = torch.randn(300, 3, generator=torch.Generator().manual_seed(seed))
    return F.one_hot(ids) + 0.05 * noise + shift, F.one_hot(ids).float()


def test_right_masks_explain_the_source_whatever_the_shift():
    (target, right), source = cells(0, torch.tensor([9.0, 0, -4])), cells(1, 0)
    assert explained(target, right, *source, [1, 2]) == 100
    assert explained(target, right[:, [0, 2, 1]], *source, [1, 2]) == 0
    swollen = right @ torch.tensor([[0.0, 1, 0], [0, 1, 0], [0, 0, 1]])
    assert explained(target, swollen, *source, [1, 2]) == (50 + 100) / 2


def test_unlabelled_source_pixels_and_absent_classes_do_not_count():
    source, true = cells(1, 0)
    true[:150], true[:, 2] = 0, 0
    assert explained(*cells(0, 0), source, true, [1, 2]) == 100


@pytest.mark.parametrize(("adapted", "model"), [(47, "adapted"), (40, "source_only")])
def test_the_baseline_needs_a_clear_lead(adapted, model):
    verdict = dict(status="unverified", warnings=[], reverse=dict(adapted=adapted, source_only=50))
    assert choose(verdict)["model"] == model
    assert f"scores {adapted}.0 and the source-only model 50.0" in " ".join(explain(verdict))
    gain = dict(gain=3, metric="IoU", adapted=8, source_only=5)
    assert choose(verdict | {"gain": gain})["model"] == "adapted"

import literal
import pytest
import torch
import torch.nn.functional as F
from pytest import approx
from transcribing import Setting

from mmuda.losses import (
    Term,
    cdd,
    class_balance,
    class_weights,
    cross_entropy,
    entropy,
    soft_iou_loss,
)

Z1 = torch.tensor([[0.7, 0.2, 0.1], [0.1, 0.6, 0.3]]).double().log()
Z2 = torch.tensor([[0.6, 0.3, 0.1], [0.2, 0.2, 0.6]]).double().log()


def as_pixels(logits):
    return logits.T[None, :, None]


@pytest.mark.parametrize("arrange", [torch.clone, as_pixels], ids=["samples", "pixels"])
def test_worked_example(arrange):
    z1, z2 = arrange(Z1), arrange(Z2)
    assert cdd(z1, z2).flatten().tolist() == approx([0.51, 0.68])
    assert [class_balance(z).item() for z in (z1, z2)] == approx([1.147336, 1.117466], abs=1e-6)
    assert [entropy(z).mean().item() for z in (z1, z2)] == approx([0.773596, 0.841159], abs=1e-6)


def test_gradient_of_cdd():
    z1 = Z1.clone().requires_grad_()
    cdd(z1, Z2).sum().backward()
    assert z1.grad[0].tolist() == approx([-0.077, 0.038, 0.039], abs=1e-7)


def test_cdd_sees_heads_that_agree_on_being_undecided():
    z = torch.tensor([[0.34, 0.33, 0.33]]).log()
    assert cdd(z, z).item() == approx(0.6666)


@pytest.mark.parametrize("power", [0.0, 0.8])
def test_cdd_is_the_off_diagonal_sum(power):
    z1, z2 = 3 * torch.randn(2, 2, 19, 9, 7, generator=torch.Generator().manual_seed(0)).double()
    ours = Term.mean_of(cdd(z1, z2), class_weights(z1 + z2, power)).mean
    assert ours.item() == approx(literal.cdd(z1, z2, power).item(), abs=1e-12)


def test_class_weights_leave_out_padding():
    logits = torch.eye(2)[[0, 0, 0, 1]]
    weights = class_weights(logits, 1.0, smoothing=0, valid=torch.tensor([1, 1, 0, 1]).bool())
    assert weights.tolist() == [0.5, 0.5, 0, 1]


def test_cross_entropy_averages_labelled_samples_only():
    term = cross_entropy([Z1, Z2], torch.tensor([0, 255]))
    assert term.mean.item() == approx(-(Z1[0, 0] + Z2[0, 0]).item())


def test_cross_entropy_of_nothing_is_zero():
    logits = Z1.clone().requires_grad_()
    loss = cross_entropy([logits], torch.tensor([255, 255])).mean
    loss.backward()
    assert loss == 0
    assert not logits.grad.any()


def test_certain_predictions_stay_finite():
    logits = torch.tensor([[1e4, -1e4, 0.0]], requires_grad=True)
    loss = entropy(logits).sum() + class_balance(logits) + cdd(logits, logits).sum()
    loss.backward()
    assert loss.isfinite()
    assert logits.grad.isfinite().all()


def test_soft_iou_and_its_gradient_class_by_class():
    logits = torch.randn(2, 4, 5, 6, dtype=torch.float64, generator=torch.manual_seed(0))
    logits.requires_grad_()
    labels = torch.tensor([0, 1, 3, 255])[torch.randint(4, (2, 5, 6))]  # class 2 is absent
    losses = []
    for index in (0, 1, 3):
        p, y = logits.softmax(1)[:, index][labels != 255], (labels[labels != 255] == index).double()
        losses.append(1 - (p * y).sum() / ((p + y - p * y).sum() + 1))
    ours, expected = soft_iou_loss(logits, labels), sum(losses) / 3
    assert torch.allclose(ours, expected)
    assert torch.allclose(*(torch.autograd.grad(loss, logits)[0] for loss in (ours, expected)))
    assert soft_iou_loss(logits, torch.full_like(labels, 255)) == 0


@pytest.mark.parametrize("alternating", [False, True])
def test_coarse_labels_are_those_at_the_cells_centres(alternating):
    def iteration(s, progress):
        after, before = s.labels[:, 2::4, 2::4], s.labels[:, 1::4, 1::4]
        rows, columns = (torch.arange(side) for side in after.shape[1:])
        labels = torch.where((rows[:, None] + columns) % 2 == 0, after, before)
        labels = labels if alternating else after
        z1, z2 = (head(s.model.backbone(s.source)) for head in s.model.heads)
        loss = sum(F.cross_entropy(z, labels, ignore_index=255) for z in (z1, z2))
        loss = loss + 2 * soft_iou_loss((z1 + z2) / 2, labels)
        s.descend(backbone=loss, heads=loss)

    ours, theirs = (
        Setting(
            "segmentation", type="SourceOnly", iou_weight=2, coarse=True, alternating=alternating
        )
        for _ in "12"
    )
    assert ours.train().distance(theirs.transcribe(iteration)) < 1e-9

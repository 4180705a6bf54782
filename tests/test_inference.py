"""One way from images to logits: whole or by windows, in memory that classes do not multiply."""

import weakref

import pytest
import runs
import torch
import torch.nn.functional as F
from mmengine.registry import init_default_scope
from mmseg.models import EncoderDecoder
from torch.testing import assert_close

from mmuda import engine
from mmuda.deploy.onnx_graph import _resized, _slid
from mmuda.models import DINOv2, ResNet, predict_logits
from mmuda.models.pretrained import start_backbone
from mmuda.models.rows import Rows, gathered
from mmuda.models.windows import Windows
from mmuda.registry import MODELS
from mmuda.utils.errors import UserError


@pytest.fixture(autouse=True)
def _short_strips(monkeypatch):
    monkeypatch.setattr("mmuda.models.rows._STRIP", 2000)


def joined(rows):
    return torch.cat([*rows.strips()], 2)


@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize("size", [(1, 1), (7, 50), (61, 9), (13, 17)])
def test_strips_are_what_interpolate_gives(size, aligned):
    maps = torch.randn(2, 5, 13, 17)
    expected = F.interpolate(maps, size, mode="bilinear", align_corners=aligned)
    assert_close(joined(Rows.of(maps).resized(size, aligned)), expected, atol=1e-4, rtol=0)


def test_strips_are_gathered_whole_and_not_kept():
    maps, given = torch.randn(2, 13, 17), []

    def strips():
        for strip in maps.split(3, 1):
            assert not any(earlier() is not None for earlier in given[:-1])
            given.append(weakref.ref(signs := strip > 0))
            yield strip, signs

    whole, signs = gathered(strips(), 13)
    assert torch.equal(whole, maps)
    assert signs.dtype == torch.bool and torch.equal(signs, maps > 0)


def segmentor(**test_cfg):
    init_default_scope("mmuda")
    model = MODELS.build(engine.load_config(runs.BCDM).model | {"test_cfg": test_cfg})
    return model.eval().requires_grad_(False)


@pytest.mark.parametrize("size", [(70, 101), (20, 90), (32, 48)])
def test_sliding_windows_are_mmsegs(size):
    model, images = (
        segmentor(mode="slide", crop_size=(32, 48), stride=(20, 33)),
        torch.randn(2, 3, *size),
    )
    expected = EncoderDecoder.slide_inference(model, images, [{}])
    assert_close(joined(predict_logits(model, images)), expected, atol=1e-4, rtol=1e-4)


def test_blending_leaves_no_seam_and_reads_each_window_once():
    levels, windows = iter(range(99)), Windows.blended((64, 64))

    def next_level(piece):
        return Rows.of(torch.full((1, 1, 64, 64), float(next(levels))))

    blended = joined(windows.slide(next_level, Rows.of(torch.zeros(1, 3, 120, 64)), 1))[0, 0, :, 0]
    assert (blended[0], blended[-1], next(levels)) == (0, 1, 2)
    assert blended.diff().min() >= 0 and blended.diff().max() < 0.3


@pytest.mark.parametrize("windows", [Windows.blended((32, 40)), Windows((32, 40), (10, 40))])
@pytest.mark.parametrize("size", [(20, 41), (32, 40), (89, 150)])
def test_the_exported_windows_are_predicts(windows, size):
    def network(pieces):
        return pieces.cumsum(2).cumsum(3)[:, :2]

    images = torch.randn(2, 3, *size)
    expected = joined(windows.slide(lambda piece: Rows.of(network(piece)), Rows.of(images), 2))
    assert_close(_slid(network, images, windows), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("mode", "antialias"), [("bicubic", True), ("bilinear", True), ("bicubic", False)]
)
def test_the_exported_resizing_is_torchs(mode, antialias):
    maps = torch.randn(2, 3, 37, 20)
    expected = F.interpolate(maps, (11, 45), mode=mode, antialias=antialias)
    assert_close(_resized(maps, (11, 45), mode, antialias), expected, atol=1e-4, rtol=0)


def test_windows_that_are_too_large_to_keep_give_the_same_logits(monkeypatch):
    model = segmentor(**Windows.blended((32, 48)).as_test_cfg())
    images = torch.randn(2, 3, 70, 101)
    kept = joined(predict_logits(model, images))
    monkeypatch.setattr("mmuda.models.windows._MOST_KEPT", 1)
    monkeypatch.setattr("mmuda.models.windows._BAND", 1)
    assert_close(joined(predict_logits(model, images)), kept)


def test_windows_that_leave_gaps_are_refused(root):
    options = {"model.test_cfg": dict(mode="slide", crop_size=(8, 8), stride=(9, 9))}
    with pytest.raises(UserError, match="pixels are left out"):
        runs.train(root, options=options)


def test_test_time_augmentation_is_mmsegs(root):
    cfg = runs.shrunk("source_only_r18_camvid-day-to-dusk")
    run, options = runs.train(root, cfg), dict(data_root=root, tta=True)
    ours = engine.test(cfg, run, **options)["metrics"]
    stock = {"tta_model.type": "mmseg.SegTTAModel"}
    theirs = engine.test(cfg, run, cfg_options=stock, **options)["metrics"]
    assert ours["per_class"] == pytest.approx(theirs["per_class"], abs=0.02)


@pytest.mark.parametrize("kind", [ResNet, DINOv2])
def test_every_band_reaches_a_pretrained_backbone(kind):
    settings = (
        dict(depth=18, base_channels=8, stem_channels=8)
        if kind is ResNet
        else dict(width=64, depth=1)
    )
    rgb, wide = kind(**settings), kind(**settings, in_channels=6)
    torch.nn.ModuleList([rgb, wide]).eval()
    torch.save(rgb.state_dict(), "rgb.pth")
    start_backbone(wide, "rgb.pth")
    images = torch.randn(1, 3, 28, 28).repeat(1, 2, 1, 1).requires_grad_()
    features = wide(images)[-1]
    assert_close(features, rgb(images[:, :3])[-1], atol=1e-4, rtol=1e-4)
    (gradient,) = torch.autograd.grad((features * torch.rand_like(features)).sum(), images)
    assert gradient.abs().sum((0, 2, 3)).all()

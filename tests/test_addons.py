"""The pieces around `Combined` that its transcriptions do not reach."""

import random
from collections import Counter
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from threading import Thread
from types import SimpleNamespace

import numpy as np
import pytest
import runs
import stand_ins
import torch
import torch.nn.functional as F
from mmengine import DefaultScope
from scipy.ndimage import gaussian_filter
from torch.testing import assert_close

from mmuda.datasets.degradations import Fog, PoorCamera
from mmuda.engine.domains import build_stream
from mmuda.engine.schedules import Poly
from mmuda.losses import class_confusion
from mmuda.methods import Batch, LabelledBatch, Network, WeightedBatch
from mmuda.methods.addons import ClassMix, MaskedConsistency, SpectrumStyle
from mmuda.methods.addons.distortion import Distortion
from mmuda.methods.interface.teacher import Teacher
from mmuda.models import DAFormerHead
from mmuda.models.pretrained import locate
from mmuda.registry import MODELS
from mmuda.utils.errors import UserError

PIXELS = SimpleNamespace(to_pixels=lambda x: x, from_pixels=lambda x: x)


@pytest.fixture(autouse=True)
def _seeded_in_our_scope():
    torch.manual_seed(0)
    random.seed(0)
    with DefaultScope.overwrite_default_scope("mmuda"):
        yield


def weighted(images):
    labels = torch.zeros_like(images[:, 0], dtype=torch.long)
    return WeightedBatch(images=images, labels=labels, weights=labels + 0.5)


def test_the_teacher_drops_nothing_out_and_leaves_padding_out():
    model = MODELS.build(runs.shrunk("daformer_mit-b0_camvid-day-to-dusk").model).train()
    net, images = Network(model, "abcdefghijk"), torch.randn(2, 3, 32, 32)
    teacher = Teacher(net).train()
    first, second = (teacher(Batch(images=images)).mean_logits for _ in range(2))
    assert first.equal(second)
    assert not first[:1].allclose(teacher(Batch(images=images[:1])).mean_logits), "BN is live"

    confidence = first.softmax(1).amax(1)
    teacher.threshold = confidence.median().item()
    weights = teacher.label(Batch(images=images, valid=confidence >= teacher.threshold)).weights
    assert weights.unique().tolist() == [1]


def test_mixing_carries_padding_along_and_needs_one_size():
    images, labels = torch.rand(2, 3, 4, 6), torch.arange(6).expand(2, 4, 6).contiguous()
    source = LabelledBatch(images=images, labels=labels, valid=torch.zeros(2, 4, 6, dtype=bool))
    mixed = ClassMix().view(PIXELS, source, weighted(images))
    assert mixed.valid.equal(mixed.weights == 0.5)
    assert mixed.valid.float().mean() == 0.5
    with pytest.raises(UserError, match="at one size"):
        ClassMix().view(PIXELS, source, weighted(images[..., :4]))


@pytest.mark.parametrize(("side", "block"), [(512, 32), (1024, 64), (160, 10)])
def test_masked_blocks_scale_with_the_image(side, block):
    masking = MaskedConsistency(jitter_chance=0, blur_chance=0)
    shown = masking.view(PIXELS, None, weighted(torch.ones(4, 1, side, side))).images
    assert F.avg_pool2d(shown, block).unique().tolist() == [0, 1]
    assert len(F.avg_pool2d(shown, 2 * block).unique()) > 2
    assert shown.mean().item() == pytest.approx(0.3, abs=0.05)


def test_the_blur_is_the_gaussian_and_the_coins_are_per_batch(monkeypatch):
    images = torch.rand(2, 3, 8, 8)
    changed = [(Distortion(blur_chance=0)(PIXELS, images) != images) for _ in range(200)]
    outcomes = Counter(tuple(change.flatten(1).any(1).tolist()) for change in changed)
    assert outcomes.keys() == {(True, True), (False, False)}
    assert outcomes[True, True] == pytest.approx(160, abs=15)

    monkeypatch.setattr("random.uniform", lambda low, high: high)
    images = torch.rand(1, 3, 200, 200)
    whole = gaussian_filter(images, 1.15, mode="mirror", radius=9, axes=(2, 3))
    assert_close(Distortion(jitter_chance=0, blur_chance=1)(PIXELS, images), torch.tensor(whole))


def test_spectrum_style_undoes_a_change_of_contrast_colour_and_sharpness():
    noise = gaussian_filter(np.random.default_rng(0).normal(size=(1, 3, 48, 64)), (0, 0, 1, 1))
    image = torch.tensor(0.5 + 0.2 * noise)
    grey = image.mean(1, keepdim=True)

    def restyled(style, chance=1):
        source = LabelledBatch(images=image, labels=None)
        return SpectrumStyle(chance).restyle(PIXELS, source, Batch(images=style)).images

    # A mirror image has the same power in every band, and none of the content.
    faded = 0.1 + 0.5 * grey + 0.2 * (image - grey)
    assert_close(restyled(faded.flip(2, 3)), faded, atol=1e-4, rtol=0)
    blurred = torch.tensor(gaussian_filter(image, (0, 0, 1.5, 1.5), mode="wrap"))
    assert (restyled(blurred.flip(2, 3)) - blurred).norm() < 0.2 * (image - blurred).norm()
    assert restyled(faded, chance=0).equal(image)


def test_class_confusion_is_the_papers_matrix():
    logits = torch.randn(6, 4, dtype=torch.float64, requires_grad=True)
    p = logits.softmax(1)
    weights = 1 + (p * p.log()).sum(1).detach().exp()
    matrix = p.T @ torch.diag(6 * weights / weights.sum()) @ p
    matrix = matrix / matrix.sum(1, keepdim=True)
    theirs, ours = (matrix.sum() - matrix.trace()) / 4, class_confusion(logits)
    assert_close(*((loss, torch.autograd.grad(loss, logits)) for loss in (ours, theirs)))


def test_daformers_head_is_its_equations():
    head = DAFormerHead(8, in_channels=[4, 6], in_index=[0, 1], num_classes=3).eval()
    stages = torch.randn(2, 4, 40, 40), torch.randn(2, 6, 20, 20)

    def block(module, x, rate=0, groups=1):
        x = F.conv2d(x, module.conv.weight, None, 1, rate, max(rate, 1), groups)
        return module.bn(x).relu()

    projected = [
        F.linear(x.movedim(1, 3), p.weight[..., 0, 0], p.bias).movedim(3, 1)
        for p, x in zip(head.projections, stages, strict=True)
    ]
    joined = torch.cat([projected[0], F.interpolate(projected[1], 40, mode="bilinear")], 1)
    branches = [block(head.branches[0], joined)] + [
        block(branch.pointwise_conv, block(branch.depthwise_conv, joined, rate, groups=16))
        for branch, rate in zip([*head.branches][1:], (6, 12, 18), strict=True)
    ]
    assert_close(head(stages), head.conv_seg(block(head.fusion, torch.cat(branches, 1), 1)))


def test_the_warm_up_is_daformers():
    schedule = Poly(power=1, warmup=1500 / 40000)
    for step in (0, 1, 750, 1499, 1500, 39999):
        ramp = 1 - (1 - step / 1500) * (1 - 1e-6) if step < 1500 else 1
        assert schedule(step / 40000) == pytest.approx(ramp * (1 - step / 40000))


def rare_stream(root, scale, crop=None, **settings):
    """Road everywhere; a car in the second image, and too little of one in the third."""
    for number in range(3):
        ids = np.zeros((40, 40), np.uint8)
        ids[:8, :8] = 13 if number == 1 else 0
        ids[-1, -2:] = 13 if number == 2 else 0
        ids[20:24] = 255
        ids = ids.repeat(scale, 0).repeat(scale, 1)
        stand_ins.save(root / f"gta5/images/{number}.png", np.dstack([ids] * 3))
        labels = stand_ins.encode(ids, stand_ins.LABEL_IDS, 0)
        stand_ins.save(root / f"gta5/labels/{number}.png", labels)
    steps = [dict(type="LoadImage"), dict(type="LoadMask"), dict(type="PackSegInputs")]
    cfg = dict(
        dataset=dict(type="GTA5", data_root=str(root), pipeline=steps),
        sampler=dict(type="RareClassSampler", **settings),
    )
    return build_stream("source", cfg, [dict(type="RandomCrop", crop_size=crop)] if crop else [], 0)


@pytest.mark.parametrize("scale", [1, 8])
def test_rare_classes_are_drawn_by_the_formula_at_any_image_size(tmp_path, scale):
    sampler = rare_stream(tmp_path, scale, temperature=1).sampler
    shares = np.array([3 * 1440 - 66, 66]) / (3 * 1440)
    road, car = np.exp(1 - shares) / np.exp(1 - shares).sum()
    drawn = np.bincount([sampler.index_at(position) for position in range(4000)]) / 4000
    assert drawn == pytest.approx([road / 3, road / 3 + car, road / 3], abs=0.02)


def test_crops_are_redrawn_to_hold_the_rare_class(tmp_path):
    def share_with_a_car(**settings):
        stream = rare_stream(tmp_path, 1, 24, **settings)
        return np.mean([13 in stream[n]["data_samples"].gt_sem_seg.data for n in range(100)])

    # One crop in five has some of the car, and there are eleven tries.
    assert share_with_a_car() > 0.8 > 0.4 > share_with_a_car(crop_share=-1)


@pytest.mark.parametrize("kind", [PoorCamera, Fog])
def test_a_degradation_depends_on_the_name_and_seed_alone(kind):
    image = np.random.default_rng(0).integers(256, size=(36, 48, 3), dtype=np.uint8)

    def spoilt(path, seed=0):
        return kind(seed)(dict(img=image, img_path=path))["img"]

    first = spoilt("one/a.png")
    assert (first.dtype, first.shape) == (image.dtype, image.shape)
    assert first.std() < 0.8 * image.std()
    assert (spoilt("two/a.png") == first).all()
    assert (spoilt("one/b.png") != first).any() and (spoilt("one/a.png", 1) != first).any()


def test_weights_at_a_url_are_fetched_once(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (tmp_path / "mit.pth").write_bytes(b"weights")
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    Thread(target=server.serve_forever, daemon=True).start()
    address = f"http://127.0.0.1:{server.server_port}"
    try:
        assert locate(f"{address}/mit.pth").read_bytes() == b"weights"
        (tmp_path / "mit.pth").unlink()
        assert locate(f"{address}/mit.pth").read_bytes() == b"weights"
        with pytest.raises(UserError, match=r"(?s)404.*mmuda fetch"):
            locate(f"{address}/other.pth")
    finally:
        server.shutdown()
        server.server_close()

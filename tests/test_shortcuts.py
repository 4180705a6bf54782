"""Each faster form of a layer gives the values and gradients of the plain one."""

import pytest
import torch
import torch.nn.functional as F
from mmseg.models import backbones
from torch import nn
from torch.testing import assert_close

from mmuda.losses import class_balance
from mmuda.models import DeepLabV2Head
from mmuda.models.backbones import resnet
from mmuda.models.decode_heads.deeplabv2_head import fused_logits
from mmuda.models.kernels import pointwise, products
from mmuda.models.kernels.winograd import pays_off, winograd_conv

pytestmark = pytest.mark.usefixtures("seeded")


@pytest.fixture
def seeded():
    torch.manual_seed(0)


def random(*shape):
    return torch.randn(shape, dtype=torch.float64, requires_grad=True)


def with_gradients(result, inputs):
    weights = torch.arange(result.numel()).view(result.shape).to(result).sin()
    return result, torch.autograd.grad((result * weights).sum(), inputs)


@pytest.mark.parametrize("size", [(1, 1), (4, 8), (5, 7), (16, 16), (17, 3), (23, 33)], ids=str)
@pytest.mark.parametrize("rate", [1, 2, 3, 4])
@pytest.mark.parametrize(("count", "channels"), [(1, 1), (2, 3)])
def test_winograd_is_the_convolution(size, rate, count, channels):
    inputs = random(count, channels, *size), random(5, channels, 3, 3), random(5)
    assert_close(
        with_gradients(winograd_conv(*inputs, rate), inputs),
        with_gradients(F.conv2d(*inputs, padding=rate, dilation=rate), inputs),
        atol=1e-11,
        rtol=0,
    )


def test_winograd_has_second_derivatives():
    inputs = random(1, 2, 3, 5), random(2, 2, 3, 3)
    assert torch.autograd.gradgradcheck(lambda *x: winograd_conv(*x, None, 2).relu_(), inputs)


def test_winograd_rounds_little_in_float32():
    inputs = random(1, 128, 32, 32), random(128, 128, 3, 3)
    exact = F.conv2d(*inputs, padding=2, dilation=2)
    ours = winograd_conv(*(x.float() for x in inputs), None, 2)
    assert (ours - exact).norm() < 1e-5 * exact.norm()


@pytest.mark.parametrize(
    "other",
    [
        dict(stride=2),
        dict(groups=2),
        dict(padding=0),
        dict(padding=(1, 2), dilation=(1, 2)),
        dict(padding_mode="reflect"),
        dict(kernel_size=5),
    ],
    ids=str,
)
def test_winograd_leaves_other_convolutions_alone(other):
    inputs, usual = torch.empty(1, 128, 32, 32), dict(kernel_size=3, padding=1)
    assert pays_off(nn.Conv2d(128, 128, **usual), inputs)
    assert not pays_off(nn.Conv2d(128, 128, **usual | other), inputs)


@pytest.mark.parametrize("biased", [True, False])
def test_a_matrix_product_is_the_pointwise_convolution(biased):
    inputs = random(2, 3, 4, 5), random(6, 3, 1, 1), random(6)
    used = inputs if biased else inputs[:2]

    def ours(maps, weight, bias=None):
        return pointwise.pointwise_conv(maps, weight, bias).relu_()

    assert_close(with_gradients(ours(*used), used), with_gradients(F.conv2d(*used).relu(), used))
    assert torch.autograd.gradgradcheck(ours, used)


@pytest.mark.parametrize(
    "other", [dict(stride=2), dict(groups=2), dict(padding=1), dict(kernel_size=3)], ids=str
)
def test_products_leave_other_convolutions_alone(monkeypatch, other):
    monkeypatch.setattr(products, "FASTER_LIBRARY", "MKL")
    inputs = torch.empty(1, 8, 4, 4, memory_format=torch.channels_last)
    assert pointwise.pays_off(nn.Conv2d(8, 8, 1), inputs)
    assert not pointwise.pays_off(nn.Conv2d(8, 8, **dict(kernel_size=1) | other), inputs)


@pytest.mark.parametrize(
    ("processor", "capability", "library"),
    [
        ("Intel Xeon", "AVX512", "MKL"),
        ("AMD EPYC", "AVX512", "oneDNN"),
        ("AMD EPYC", "AVX2", None),
        ("", "DEFAULT", None),
    ],
)
def test_the_library_follows_the_processor(monkeypatch, processor, capability, library):
    for backend in (torch.backends.mkl, torch.backends.mkldnn):
        monkeypatch.setattr(backend, "is_available", lambda: True)
    assert products.faster_library(processor, capability) == library


@pytest.mark.parametrize("name", ["ResNet", "ResNetV1c", "ResNetV1d"])
@pytest.mark.parametrize("depth", [18, 50])
@pytest.mark.parametrize("norm_eval", [True, False])
def test_resnets_equal_mmsegs(name, depth, norm_eval, monkeypatch):
    monkeypatch.setattr(products, "FASTER_LIBRARY", "MKL")
    settings = dict(stem_channels=4, base_channels=4, strides=(1, 2, 1, 1), dilations=(1, 1, 2, 4))
    ours, stock = (
        getattr(package, name)(depth=depth, norm_eval=norm_eval, **settings).double()
        for package in (resnet, backbones)
    )
    for module in stock.modules():
        if isinstance(module, nn.BatchNorm2d):
            for tensor in (module.weight, module.bias, module.running_mean, module.running_var):
                nn.init.uniform_(tensor, 0.2, 1)
    ours.load_state_dict(stock.state_dict())
    images, outcomes = random(2, 3, 96, 104).to(memory_format=torch.channels_last), []
    for net in (ours, stock):
        net.train()
        outcomes.append((with_gradients(net(images)[-1], [*net.parameters()]), net.state_dict()))
    assert_close(*outcomes)


@pytest.mark.parametrize("size", [(3, 5), (26, 50)], ids=str)
def test_fused_heads_equal_separate_ones(size):
    heads = nn.ModuleList(DeepLabV2Head(6, num_classes=3) for _ in range(2)).double()
    features = random(2, 6, *size)
    inputs = [features, *heads.parameters()]
    assert_close(
        with_gradients(torch.cat(fused_logits(heads, [features])), inputs),
        with_gradients(torch.cat([head([features]) for head in heads]), inputs),
    )


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="torch has no oneDNN")
@pytest.mark.parametrize("stack", [(), (1,), (3,)], ids=str)
@pytest.mark.parametrize(
    "sizes", [(1, 1, 1), (5, 1, 7), (1, 6, 4), (6, 4, 1), (33, 20, 17)], ids=str
)
@pytest.mark.parametrize(
    "layout", [torch.clone, lambda x: x.mT.contiguous().mT, lambda x: x[..., :]]
)
def test_products_by_onednn_equal_torchs(monkeypatch, stack, sizes, layout):
    monkeypatch.setattr(products, "FASTER_LIBRARY", "oneDNN")
    inputs = [torch.randn(*stack, *sizes[i : i + 2], 2, requires_grad=True) for i in (0, 1)]
    left, right = (layout(x[..., 0]) for x in inputs)
    assert_close(
        with_gradients(products.product(left, right), [left, right]),
        with_gradients(left @ right, [left, right]),
    )


def test_class_balance_leaves_padding_out():
    logits, valid = random(2, 3, 4, 6), torch.zeros(2, 4, 6, dtype=torch.bool)
    valid[:, :3, :5] = True
    assert_close(class_balance(logits, valid), class_balance(logits[..., :3, :5]))


def test_one_switch_turns_every_kernel_off(monkeypatch):
    inputs = torch.zeros(2, 256, 48, 48).to(memory_format=torch.channels_last)
    wide, narrow = nn.Conv2d(256, 256, 3, padding=1), nn.Conv2d(256, 256, 1)
    monkeypatch.setattr(products, "FASTER_LIBRARY", "MKL")
    for enabled in (True, False):
        monkeypatch.setattr("mmuda.models.kernels.ENABLED", enabled)
        assert pays_off(wide, inputs) == pointwise.pays_off(narrow, inputs) == enabled

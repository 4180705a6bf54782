"""DINOv2 against timm's, and its cache against running without one."""

import copy
import os
import re
from unittest.mock import Mock

import pytest
import torch
from timm.models.vision_transformer import VisionTransformer
from torch.testing import assert_close

from mmuda.files import cache_folder
from mmuda.models import DINOv2, feature_cache
from mmuda.models.pretrained import start_backbone

SMALL = dict(width=64, depth=3)


@pytest.fixture
def timms():
    torch.manual_seed(0)
    net = VisionTransformer(
        518, 14, num_classes=0, embed_dim=64, depth=3, num_heads=1, init_values=1
    )
    for weight in net.parameters():
        weight.data += 0.05 * torch.randn_like(weight)
    torch.save(net.state_dict(), "timm.pth")
    return net


def started(file="timm.pth", **settings):
    net = DINOv2(**SMALL, **settings)
    start_backbone(net, file)
    return net


@pytest.mark.parametrize("trained_blocks", [0, 1, 2, 3])
def test_features_are_timms(timms, trained_blocks):
    images = torch.randn(1, 3, 518, 518)
    _, *maps = started(out_blocks=(0, 1, 2), trained_blocks=trained_blocks)(images)
    assert_close(maps, list(timms.get_intermediate_layers(images, 3, reshape=True, norm=True)))
    tokens = timms.forward_features(images)
    pooled = started(pooled=True, trained_blocks=trained_blocks)(images)
    assert_close(pooled, torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1))


def test_the_keys_of_transformers_load_alike(timms):
    """Typed from facebook/dinov2-small's file."""
    weights, names = {"embeddings.mask_token": torch.zeros(1, 64)}, {}
    names["^cls_token"] = "embeddings.cls_token"
    names["^pos_embed"] = "embeddings.position_embeddings"
    names["^patch_embed.proj"] = "embeddings.patch_embeddings.projection"
    names |= {"^blocks": "encoder.layer", "attn.proj": "attention.output.dense"}
    names |= {r"ls(\d).gamma": r"layer_scale\1.lambda1", "^norm": "layernorm"}
    for key, value in timms.state_dict().items():
        for ours, theirs in names.items():
            key = re.sub(ours, theirs, key)
        if "qkv" not in key:
            weights[key] = value
            continue
        for part, third in zip(("query", "key", "value"), value.chunk(3), strict=True):
            weights[key.replace("attn.qkv", f"attention.attention.{part}")] = third
    torch.save(weights, "theirs.pth")
    assert_close(started("theirs.pth").state_dict(), started().state_dict())


def test_adapters_start_as_nothing_and_add_their_product(timms):
    images, plain = torch.randn(2, 3, 30, 45), started(pooled=True)
    adapted = started(pooled=True, trained_blocks=2, adapter_rank=2)
    assert_close(adapted(images), plain(images))
    trained = {name: p for name, p in adapted.named_parameters() if p.requires_grad}
    assert len(trained) == 2 * 4 * 2
    assert all(re.fullmatch(r"blocks\.[12]\..*\.(up|down)", name) for name in trained)
    for name in [name for name in trained if name.endswith(".up")]:
        trained[name].data.normal_()
        change = trained[name] @ trained[name.removesuffix("up") + "down"]
        plain.get_submodule(name.partition(".param")[0]).weight.data += change
    assert_close(adapted(images), plain(images), atol=1e-4, rtol=0)


def counted(net):
    net._frozen_pass = Mock(wraps=net._frozen_pass)
    return net


@pytest.mark.parametrize("settings", [dict(pooled=True), dict(out_blocks=(0, 2), trained_blocks=1)])
def test_the_cache_changes_only_rounding_and_not_with_what_it_has_seen(timms, settings):
    images = torch.randn(20, 3, 28, 42)
    cold, warm = (counted(started(cache_mb=1, **settings)) for _ in range(2))
    for image in images.flip(0):
        warm(image[None])
    warm._frozen_pass.reset_mock()
    assert_close(warm(images), cold(images), atol=0, rtol=0)
    assert warm._frozen_pass.call_count == 0
    assert_close(warm(images), started(**settings)(images), atol=0.01, rtol=0)


def test_the_cache_keeps_to_its_budget(timms):
    images, net = torch.randn(5, 3, 14, 14), counted(started(pooled=True, cache_mb=3 * 256 / 2**20))
    first = net(images)
    net._frozen_pass.reset_mock()
    assert net(images[:3]).equal(first[:3]) and not net._frozen_pass.called
    assert net(images[3:4]).equal(first[3:4]) and net._frozen_pass.called
    assert copy.deepcopy(net)._cache is net._cache


def test_a_folder_serves_other_runs_but_never_other_weights_or_precisions(timms):
    images = torch.randn(2, 3, 28, 28)
    first, second = (counted(started(pooled=True, cache_mb=1, cache_dir="kept")) for _ in range(2))
    features = first(images)
    assert second(images).equal(features) and not second._frozen_pass.called
    with torch.autocast("cpu"):
        assert not second(images).equal(features)
    second.load_state_dict(DINOv2(**SMALL).state_dict())
    assert not second(images).allclose(features, atol=0.1)


def test_pruning_spares_the_features_that_were_used_last(monkeypatch):
    def use(value):
        with feature_cache.sharing_features(keep=True):
            compute = Mock(side_effect=torch.neg)
            feature_cache.FeatureCache(1).features(torch.full((1, 500), value), compute, "", 1)
        return compute.called

    monkeypatch.setattr(feature_cache, "_KEPT_BYTES", 2500)  # two files
    assert use(1.0) and use(2.0)
    for age, path in enumerate(sorted(cache_folder().glob("features/*"), key=os.path.getmtime)):
        os.utime(path, (age, age))
    assert [use(1.0), use(3.0), use(1.0), use(2.0)] == [False, True, False, True]

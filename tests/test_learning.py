"""Every method learns with its shipped settings, on a task that takes a second."""

from functools import cache

import pytest
import torch
import torch.nn.functional as F
from mmengine import DefaultScope
from torch import nn
from transcribing import seed

from mmuda.engine.config import load_config, shipped_configs, stage_configs
from mmuda.engine.optimisers import PartOptimisers
from mmuda.engine.updater import Updater
from mmuda.methods import Batch, LabelledBatch, Network
from mmuda.models import predict_logits
from mmuda.models.heads import separate_equal_heads
from mmuda.registry import METHODS, MODELS

CLASSES, STEPS = 4, 40
BASELINES = {
    "classification": "source_only_r50_amazon-to-webcam_bcdm-recipe",
    "segmentation": "source_only_r18_camvid-day-to-dusk",
}
NARROW = {"width": 4, "hidden": 32}


def config_of(method):
    """The one for the papers' Office-31 network if there is one, and otherwise a small one."""
    endings = ["r50_amazon-to-webcam", "r18_camvid-day-to-dusk", "r18_amazon-to-webcam"]
    endings += [
        "mit-b0_camvid-day-to-dusk",
        "dinov2-s_camvid-day-to-dusk",
        "mit-b5_gta5-to-cityscapes",
    ]
    return next(name for end in endings if (name := f"{method}_{end}") in shipped_configs())


FOLDERS = {path.parent.name for path in shipped_configs().values()} - {"source_only", "oracle"}
CONFIGS = {config_of(method) for method in FOLDERS}
CONFIGS |= {name for name in shipped_configs() if name.endswith("r18_camvid-day-to-dusk")}
CONFIGS -= {*BASELINES.values(), "oracle_r18_camvid-day-to-dusk"}


class Backbone(nn.Module):
    def __init__(self, stages):
        super().__init__()
        self.stages, self.out_channels = stages, 32
        self.first = nn.Sequential(nn.Conv2d(3, 32, 2, 2), nn.ReLU())
        self.second = nn.Sequential(nn.Conv2d(32, 32, 1), nn.GroupNorm(1, 32), nn.ReLU())

    def forward(self, images):
        first = self.first(images)
        return [*[first] * (self.stages - 1), self.second(first)]


class Domain:
    """Each class has a colour. The target's are a little off."""

    def __init__(self, segments, is_target):
        random = torch.Generator().manual_seed(int(is_target))
        self.labels = torch.randint(
            CLASSES, (64, 2, 2) if segments else (128, 1, 1), generator=random
        )
        side = 32 if segments else 4
        maps = F.interpolate(self.labels[:, None].float(), (side, side)).long()[:, 0]
        colours = torch.tensor([[1.0, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]])
        images = colours[maps].movedim(-1, 1) + 0.3 * is_target
        self.images = images + 0.7 * torch.randn(images.shape, generator=random)
        self.labels = maps if segments else self.labels.flatten()

    def __len__(self):
        return len(self.images)

    def batches(self):
        yield Batch(images=self.images)


def small_network(cfg):
    """The config's own bottleneck and heads, narrower, on a backbone of two layers."""
    model = cfg.model.to_dict() | dict(
        pretrained=None, neck=None, test_cfg=None, channels_last=False
    )
    stages = len(model["backbone"].get("out_indices", [0]))
    model["backbone"] = dict(type="MLP", in_channels=1, out_channels=32)
    if "decode_head" in model:
        head = dict(type="DeepLabV2Head", in_channels=32, dilations=(1,), num_classes=CLASSES)
        model["decode_head"] = head
        model |= dict(attention_head=head, detail=(16, 16)) if "attention_head" in model else {}
    else:
        del model["neck"], model["test_cfg"]
        model["num_classes"] = CLASSES
        model["head"] |= dict(hidden=64) if model["head"]["type"] == "BCDMHead" else {}
    built = MODELS.build(model)
    built.init_weights()
    built.backbone = Backbone(stages)
    if model.get("bottleneck", {}).get("init_cfg", {}).get("type") == "Normal":
        built.bottleneck[0].weight.data *= (2048 / 32) ** 0.5  # Its scale is for 2,048 inputs.
    return built


def small_method(cfg):
    distance = cfg.get("addons", {}).get("distance", {})
    distance.pop("classes", None)
    method = METHODS.build(cfg)
    for name, size in NARROW.items():
        if hasattr(method, name):
            setattr(method, name, (size, size) if method.name == "can" else size)
    return method


@cache
def accuracy(name):
    seed(0)
    cfg = load_config(name).to_dict()
    with DefaultScope.overwrite_default_scope("mmuda"):
        model = small_network(load_config(name))
        segments = model.task == "segmentation"
        source, target = Domain(segments, False), Domain(segments, True)
        *_, last = stage_configs(cfg["train_cfg"]).values()
        if segments:  # Their rates are for pretrained networks and long schedules.
            cfg["optim_wrapper"] = dict(optimizer=dict(type="Adam", lr=2e-3))
        for stage in (dict(method=dict(type="SourceOnly")), last):
            method, net = small_method(stage["method"]), Network(model.train(), "abcd")
            method.whole_target = target
            method.build(net)
            if "distinct_heads" in method.needs:
                separate_equal_heads(net.heads)
            method.train().start(net)
            parts = model.parts() | method.own_parts()
            optimisers = PartOptimisers(parts, cfg["optim_wrapper"])
            optimisers.scale_lr(stage.get("lr_mult", 1), 1)
            updater = Updater(net, parts, optimisers)
            for step in range(STEPS):
                rows = torch.randperm(len(source))[: 2 if segments else 32]
                batches = dict(
                    source=LabelledBatch(images=source.images[rows], labels=source.labels[rows]),
                    target=Batch(images=target.images[rows], indices=rows),
                )
                batches = method.views(net, batches, step)
                for update in method.updates(net, step / STEPS):
                    updater.apply(update, batches)
    with torch.no_grad():
        predicted = predict_logits(model.eval(), target.images).best_classes()
    return 100 * (
        predicted.view_as(target.labels) == target.labels
    ).float().mean().item(), model.task


@pytest.mark.parametrize("name", sorted(CONFIGS))
def test_it_ends_within_a_few_points_of_source_only(name):
    score, task = accuracy(name)
    baseline, _ = accuracy(BASELINES[task])
    assert baseline > 90
    assert score > baseline - 5

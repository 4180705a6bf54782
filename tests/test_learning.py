"""Every method, with its shipped settings, gains on a shift that source-only fails."""

import copy
from dataclasses import dataclass

import pytest
import torch
import torch.nn.functional as F
from mmengine import DefaultScope
from torch import nn
from transcribing import seed

from mmuda.engine.config import load_config, shipped_configs, stage_configs
from mmuda.engine.optimisers import PartOptimisers
from mmuda.engine.updater import Updater
from mmuda.methods import Batch, LabelledBatch, Network, SourceOnly
from mmuda.methods.addons.distortion import Distortion
from mmuda.models import predict_logits
from mmuda.models.heads import separate_equal_heads
from mmuda.registry import METHODS, MODELS

CLASSES, STEPS, LEAST_GAIN = 4, 40, 8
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
CONFIGS = {name for name in CONFIGS if not name.startswith(("source_only", "oracle"))}


@dataclass(frozen=True)
class Task:
    """Only the target has a third channel, so only the target can teach a network what it means.

    Attributes:
        glare: the third channel's value.
        shift: how far the glare moves the other two channels, as the network first sees it.
        cue: the target's first channel is noisy, and the glare has the sign that it should have.
        lr: Adam's. The configs' own rates are for pretrained networks and long schedules.
        batch_norm: it would mend much by itself, so it is off unless the method needs it.
    """

    glare: float = 4.0
    shift: float = 0.0
    cue: bool = False
    lr: float = 1e-3
    steps: int = STEPS
    batch_norm: bool = False


# No method mends every shift. These configs, by the starts of their names, do not mend the far one.
FAR = Task(shift=0.9)
TASKS = {
    ("adda", "mcd_r50", "minent_r18", "tat", "hrda", "mic"): Task(shift=0.7),
    ("dann",): Task(glare=0.7, shift=0.7),
    ("tent",): Task(shift=0.8, lr=2e-2),
    ("mdd", "star_r18"): Task(cue=True),
    ("minent_r50", "self_training"): Task(cue=True, lr=3e-3),
    ("afn",): Task(cue=True, lr=3e-3, batch_norm=True),
    ("alda_r50",): Task(cue=True, lr=3e-3, steps=3 * STEPS),
    ("dacs", "daformer"): Task(glare=12, cue=True, lr=1e-2),
    ("mean_teacher",): Task(shift=1.2, batch_norm=True),
}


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
    """Squares whose first two channels give the class. With a task it is the target."""

    def __init__(self, segments, task=None):
        random = torch.Generator().manual_seed(int(task is not None))
        shape = (32, 4, 4) if segments else (256, 1, 1)
        labels = torch.randint(CLASSES, shape, generator=random)
        signs = 1.0 - 2 * torch.stack([labels // 2, labels % 2], 1)
        noisy = signs + 0.3 * torch.randn(signs.shape, generator=random)
        squares = F.pad(noisy, (0, 0, 0, 0, 0, 1), value=task.glare if task else 0)
        if task and task.cue:
            squares[:, 0] = 0.5 * signs[:, 0] + 0.75 * torch.randn(
                shape, generator=random.manual_seed(2)
            )
            squares[:, 2] *= signs[:, 0]
        side = 32 if segments else 4
        self.images = F.interpolate(squares, side)
        maps = F.interpolate(labels[:, None].float(), side).long()[:, 0]
        self.labels = maps if segments else labels.flatten()

    def __len__(self):
        return len(self.images)

    def batches(self):
        yield Batch(images=self.images)


class FixedNorm(nn.BatchNorm1d):
    def forward(self, features):
        return features * self.weight + self.bias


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


def adam(lr):
    return dict(optimizer=dict(type="Adam", lr=lr))


class Trial:
    """A config's network after training on the source, from which any method may go on."""

    def __init__(self, name, task, own_optimiser=False):
        seed(0)
        cfg, self.task = load_config(name), task
        *_, self.stage = stage_configs(cfg.to_dict()["train_cfg"]).values()
        self.model = small_network(cfg)
        for module in self.model.modules():
            if isinstance(module, nn.BatchNorm1d) and not task.batch_norm:
                module.__class__ = FixedNorm
        segments = self.model.task == "segmentation"
        self.source, self.target = Domain(segments), Domain(segments, task)
        self.batch_size = 2 if segments else 32
        self.optimiser = cfg.to_dict()["optim_wrapper"] if own_optimiser else adam(task.lr)
        first = (self.optimiser, STEPS) if own_optimiser else (adam(3e-3), STEPS // 2)
        self._train(self.model, SourceOnly(), *first)
        weight = self.model.backbone.first[0].weight.data
        weight[:, 2] = task.shift / task.glare * weight[:, :2].sum(1)

    def _train(self, model, method, optimiser, steps, lr_mult=1):
        net, order = Network(model.train(), "abcd"), torch.Generator().manual_seed(steps)
        method.whole_target = self.target
        method.build(net)
        if "distinct_heads" in method.needs:
            separate_equal_heads(net.heads)
        method.train().start(net)
        parts = model.parts() | method.own_parts()
        optimisers = PartOptimisers(parts, optimiser)
        optimisers.scale_lr(lr_mult, 1)
        updater, source = Updater(net, parts, optimisers), self.source
        for step in range(steps):
            rows = torch.randperm(len(source), generator=order)[: self.batch_size]
            batches = dict(
                source=LabelledBatch(images=source.images[rows], labels=source.labels[rows]),
                target=Batch(images=self.target.images[rows], indices=rows),
            )
            batches = method.views(net, batches, step)
            for update in method.updates(net, step / steps):
                updater.apply(update, batches)

    def accuracy(self, method, lr_mult=1):
        seed(1)
        model = copy.deepcopy(self.model)
        self._train(model, method, self.optimiser, self.task.steps, lr_mult)
        with torch.no_grad():
            predicted = predict_logits(model.eval(), self.target.images).best_classes()
        right = predicted.view_as(self.target.labels) == self.target.labels
        return 100 * right.float().mean().item()


@pytest.fixture(autouse=True)
def _our_scope():
    with DefaultScope.overwrite_default_scope("mmuda"):
        yield


def scores(name, task, **changes):
    """The target's accuracy with no learning from the target, and with the config's method."""
    trial = Trial(name, task)
    method = small_method(trial.stage["method"] | changes)
    idle = small_method(trial.stage["method"] | dict(weight=0)) if task.batch_norm else SourceOnly()
    return trial.accuracy(idle, lr_mult=int(method.uses_source)), trial.accuracy(method)


@pytest.mark.parametrize("name", sorted(CONFIGS))
def test_it_gains_where_source_only_fails(name, monkeypatch):
    if name.startswith(("dacs", "daformer", "hrda", "mic")):  # Here a square's colour is its class.
        monkeypatch.setattr(Distortion, "__call__", lambda self, net, images: images)
    task = next((task for starts, task in TASKS.items() if name.startswith(starts)), FAR)
    baseline, score = scores(name, task)
    assert baseline < 85
    assert score > baseline + LEAST_GAIN


@pytest.mark.parametrize("task", [FAR, *(task for task in TASKS.values() if not task.batch_norm)])
def test_a_method_that_learns_nothing_from_the_target_falls_short(task):
    baseline, score = scores(config_of("bnm"), task, weight=0)
    assert score < baseline + LEAST_GAIN


@pytest.mark.parametrize("name", sorted(name for name in CONFIGS if "amazon" in name))
def test_a_classifiers_own_optimiser_keeps_a_good_score(name):
    trial = Trial(name, Task(glare=0.3, shift=0.2, batch_norm=True), own_optimiser=True)
    assert trial.accuracy(small_method(trial.stage["method"]), trial.stage.get("lr_mult", 1)) > 90

"""Three iterations of a method on a small float64 network, beside the same in plain PyTorch."""

import copy
import random

import torch
from mmengine import DefaultScope
from torch import nn

from mmuda.engine.optimisers import PartOptimisers
from mmuda.engine.updater import Updater
from mmuda.methods import Batch, LabelledBatch, Network
from mmuda.models import BiDecoderSegmentor, Classifier
from mmuda.registry import METHODS

CLASSES, STEPS, LR = 3, 3, 0.05


class Stages(nn.ModuleList):
    def forward(self, images):
        first = self[0](images).tanh()
        return first, 3 * self[1](first).tanh()


def network(task):
    if task == "classification":
        backbone = dict(type="MLP", in_channels=64, hidden=[9], out_channels=5)
        model = Classifier(backbone, dict(type="MLP", hidden=[6]), CLASSES, num_heads=2)
        model.backbone.insert(0, nn.Flatten())
        for weight in model.parameters():
            nn.init.normal_(weight, std=1.3 / weight.shape[-1] ** 0.5)
        return model
    head = dict(type="DeepLabV2Head", in_channels=5, dilations=(1, 2), num_classes=CLASSES)
    model = BiDecoderSegmentor(dict(type="MLP", in_channels=1, out_channels=1), head)
    model.backbone = Stages([nn.Conv2d(3, 4, 2, 2), nn.Conv2d(4, 5, 2, 2)])
    return model


def seed(number):
    torch.manual_seed(number)
    random.seed(number)


class Setting:
    """The network, the method and a batch, as they start."""

    def __init__(self, task, change=None, **method):
        seed(0)
        with DefaultScope.overwrite_default_scope("mmuda"):
            self.model, self.method = network(task).double(), METHODS.build(method)
            if change:
                change(self.model)
            self.net = Network(self.model.double(), "abc")
            self.method.whole_target = self
            self.method.build(self.net)
        self.method.double().train().start(self.net)
        shape = (12, 1, 8, 8) if task == "classification" else (2, 3, 32, 36)
        self.source, self.target = torch.randn(2, *shape, dtype=torch.float64)
        self.target += 0.5
        self.labels = torch.arange(12) % CLASSES
        if task == "segmentation":
            self.labels = torch.tensor([0, 1, 2, 255])[torch.randint(4, (2, 32, 36))]
        self.parts = self.model.parts() | self.method.own_parts()
        self.start = copy.deepcopy(self.model)

    def __len__(self):
        return 12

    def batches(self):
        yield Batch(images=self.target)

    def train(self, with_views=False):
        optimisers = PartOptimisers(self.parts, dict(optimizer=dict(type="SGD", lr=LR)))
        updater = Updater(self.net, self.parts, optimisers)
        batches = dict(
            source=LabelledBatch(images=self.source, labels=self.labels),
            target=Batch(images=self.target, indices=torch.arange(len(self.target))),
        )
        for step in range(STEPS):
            seed(step)
            views = self.method.views(self.net, batches, step) if with_views else batches
            for update in self.method.updates(self.net, step / STEPS):
                updater.apply(update, views)
        return self

    def transcribe(self, iteration):
        for step in range(STEPS):
            seed(step)
            iteration(self, step / STEPS)
        return self

    def descend(self, **losses):
        """One SGD step of each named part, on a loss of its own."""
        steps = []
        for name, loss in losses.items():
            weights = list(self.parts[name].parameters())
            gradients = torch.autograd.grad(
                loss, weights, retain_graph=True, materialize_grads=True
            )
            steps += zip(weights, gradients, strict=True)
        for weight, gradient in steps:
            weight.data -= LR * gradient

    def distance(self, other, *parts):
        return max(
            (ours - theirs).abs().max().item()
            for name in parts or self.parts
            for ours, theirs in zip(
                *(s.parts[name].parameters() for s in (self, other)), strict=True
            )
        )

"""Components that make things go wrong at a chosen moment, for the processes of `jobs`."""

import os
import signal
import time
from pathlib import Path

import torch
from mmengine.hooks import Hook

from mmuda.datasets import class_counts
from mmuda.engine import exchange
from mmuda.losses import Term
from mmuda.methods import SourceOnly, Update
from mmuda.registry import HOOKS, METHODS
from mmuda.utils import ranks


@HOOKS.register_module()
class Mishap(Hook):
    def __init__(self, kind, iteration, rank=0):
        self.kind, self.iteration, self.rank = kind, iteration, rank

    def before_train_iter(self, runner, batch_idx, data_batch=None):
        if (runner.iter + 1, ranks.index()) == (self.iteration, self.rank):
            getattr(self, self.kind)()

    def before_val_iter(self, runner, batch_idx, data_batch=None):
        if self.iteration == "validation" and batch_idx == 0:
            getattr(self, self.kind)()

    def pause(self):
        Path("paused").touch()
        while Path("paused").exists():
            time.sleep(0.02)

    def die(self):
        os.kill(os.getpid(), signal.SIGKILL)

    def die_saving(self):
        def write_half(path, content):
            with path.open("wb") as file:
                file.write(content[: len(content) // 2])
            self.die()

        Path.write_bytes = write_half

    def fail(self):
        raise ZeroDivisionError("this rank's own error")


@HOOKS.register_module()
class SlowMasks(Hook):
    """Class statistics take `seconds`, and leave word of who made them."""

    def __init__(self, seconds):
        original = class_counts._counts_in_masks

        def slow(dataset):
            Path(f"masks_read_by_{ranks.index()}").touch()
            time.sleep(seconds)
            return original(dataset)

        class_counts._counts_in_masks = slow


@HOOKS.register_module()
class Float64(Hook):
    def before_run(self, runner):
        runner.model.double()


@HOOKS.register_module()
class Traffic(Hook):
    """Notes how many numbers each exchange of gradients holds, and in how many messages."""

    def before_train(self, runner):
        exchange_all, send = exchange.all_reduce_params, torch.distributed.all_reduce
        self.messages, self.lines = 0, []

        def counted_send(*args, **kwargs):
            self.messages += 1
            return send(*args, **kwargs)

        def counted(tensors, **kwargs):
            self.messages = 0
            exchange_all(tensors, **kwargs)
            if tensors:
                self.lines.append(f"{sum(t.numel() for t in tensors)} {self.messages}")

        exchange.all_reduce_params, torch.distributed.all_reduce = counted, counted_send

    def after_train(self, runner):
        if ranks.index() == 0:
            Path("traffic.txt").write_text("\n".join(self.lines))


@METHODS.register_module()
class Choosy(SourceOnly):
    """Keeps the target images that are not black, and has no target term if there is none."""

    uses_target = True

    def build(self, net):
        self.critic = torch.nn.Conv2d(net.feature_channels, 1, 1)

    def updates(self, net, progress):
        def target(batch):
            kept = batch.images.flatten(1).amax(1) > 0
            if not kept.any():
                return {}
            verdicts = self.critic(net.forward(batch).features).square().mean((1, 2, 3))
            return {"kept": Term.mean_of(verdicts, kept)}

        moves = ("backbone", "heads", "critic")
        yield Update("choosy", moves, lambda batch: self.source_loss(net, batch), target)

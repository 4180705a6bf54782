"""Short runs through the real runner, and what they did."""

import copy
from pathlib import Path
from uuid import uuid4

import torch
from mmengine.hooks import Hook

from mmuda import engine
from mmuda.engine.config import stage_configs

BCDM = "bcdm_tiny_demo-clear-to-hazy"
SOURCE_ONLY = "source_only_tiny_demo-clear-to-hazy"
QUIET = {"log_level": "WARNING", "visualizer.vis_backends": [dict(type="LocalVisBackend")]}


def train(root, config=BCDM, options=None, **arguments):
    """The work folder of a run of 2 + 2 iterations."""
    arguments = dict(work_dir=uuid4().hex, iters=4, batch_size=2) | arguments
    engine.train(config, data_root=root, cfg_options=QUIET | (options or {}), **arguments)
    return Path(arguments["work_dir"])


def tiny(root, **options):
    """The demo's BCDM config at 3 + 3 iterations."""
    short = {"data_root": str(root), "train_cfg.stage1.iters": 3, "train_cfg.stage2.iters": 3}
    return engine.load_config(BCDM, QUIET | {"log_level": "INFO"} | short | options)


def weights(work_dir, iteration=4):
    return torch.load(work_dir / f"iter_{iteration}.pth", weights_only=True)["state_dict"]


def same(first, second):
    assert first.keys() == second.keys()
    return all(torch.equal(first[key], second[key]) for key in first)


def shrunk(name):
    """A shipped config on a narrow, shallow network and small images, its recipe unchanged."""
    cfg = engine.load_config(name, QUIET)
    cfg.model.pretrained = None
    if cfg.model.backbone.type == "ResNet":
        # With fewer channels, torch's AVX2 kernel for strided 1×1 convolutions corrupts the heap.
        cfg.model.backbone.update(depth=18, stem_channels=8, base_channels=8)
        if "decode_head" in cfg.model:
            cfg.model.decode_head.in_channels = 8 * 2 ** cfg.model.backbone.out_indices[-1]
    if cfg.model.backbone.type == "MixVisionTransformer":
        cfg.model.backbone.update(embed_dims=8, num_layers=[1] * 4)
        for head in ("decode_head", "attention_head"):
            cfg.model.get(head, {}).update(in_channels=[8, 16, 40, 64], channels=8)
    if cfg.model.backbone.type == "DINOv2":
        trained = min(cfg.model.backbone.get("trained_blocks", 0), 1)
        cfg.model.backbone.update(width=64, depth=1, trained_blocks=trained)
        cfg.model.get("neck", {}).update(in_channels=64)
    for key in ("train_dataloader", "val_dataloader", "test_dataloader"):
        cfg[key].num_workers = 0
    is_mit = cfg.model.backbone.type == "MixVisionTransformer"
    # Crops are larger than these images, so for class mixing the resizing must give one size.
    _shrink_images(cfg, dict(scale=(64, 64), keep_ratio=False) if is_mit else dict(scale=(64, 56)))
    for stage in stage_configs(cfg.train_cfg).values():
        stage.batch_size = 2
        if stage.method.type == "ICAN":
            stage.method.hidden = (8, 8)
        stage.get("guard", {}).update(probe=2)
    return cfg


def _shrink_images(node, resize):
    if hasattr(node, "values"):
        if node.get("type") == "Resize":
            node.update(resize)
        for key in ("size", "crop_size", "ten_crop"):
            if "type" in node and node.get(key) in (112, 224):
                node[key] = 48
        node = list(node.values())
    if isinstance(node, list | tuple):
        for child in node:
            _shrink_images(child, resize)


class Recorder(Hook):
    """Keeps the starting network, and each iteration's data, random state and logged losses."""

    def before_train(self, runner):
        self.start = copy.deepcopy(runner.model)
        self.method = copy.deepcopy(runner.train_loop.stage.method).double()
        self.data, self.random_states, self.losses = [], [], []
        self.forwards = self.backwards = 0
        runner.model.backbone.register_forward_pre_hook(self._before_pass)
        runner.model.backbone.register_forward_hook(self._after_pass)

    def before_train_iter(self, runner, batch_idx, data_batch=None):
        self.data.append(copy.deepcopy(data_batch))

    def after_train_iter(self, runner, batch_idx, data_batch=None, outputs=None):
        self.losses.append(outputs)

    def _before_pass(self, module, inputs):
        if len(self.random_states) < len(self.data):
            self.random_states.append(torch.get_rng_state())

    def _after_pass(self, module, inputs, features):
        self.forwards += 1
        last = features if torch.is_tensor(features) else features[-1]
        if last.requires_grad:
            last.register_hook(self._on_backward)

    def _on_backward(self, gradient):
        self.backwards += 1


def record_stage2(cfg, root, iters=3):
    """Run only the second stage, in float64. Returns the runner and its `Recorder`."""
    cfg.train_cfg.stage1.iters, cfg.train_cfg.stage2.iters = 0, iters
    cfg.work_dir, cfg.data_root, cfg.val_dataloader = uuid4().hex, str(root), None
    runner, recorder = engine.UDARunner.from_cfg(cfg), Recorder()
    runner.model.double()
    runner.register_hook(recorder)
    runner.train()
    return runner, recorder

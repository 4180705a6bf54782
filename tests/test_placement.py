"""Every method keeps its tensors on the model's device. `meta` stands in for a GPU."""

from contextlib import nullcontext

import pytest
import runs
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from mmuda import engine
from mmuda.cli import main
from mmuda.engine.config import shipped_configs
from mmuda.planner.recipes import RECIPES, SOURCE_FREE, methods_for
from mmuda.registry import ADDONS, METHODS
from mmuda.utils.devices import get_device, on_device

aten = torch.ops.aten
# CUDA lets these take tensors of the host.
MIXING = {aten.copy_, aten.index, aten.index_put, aten.index_put_}
CONFIGS = [*methods_for("segmentation").values(), *methods_for("classification").values()]
CONFIGS += ["default_dinov2-b_gta5-to-cityscapes", "default_dinov2-b_amazon-to-webcam"]
CONFIGS += ["oracle_r18_camvid-day-to-dusk", "mic_mit-b0_camvid-day-to-dusk"]
CONFIGS += ["can_r50_amazon-to-webcam", "star_r101_gta5-to-cityscapes_paper"]
CONFIGS += [
    "hrda_mit-b5_gta5-to-cityscapes",
    "source_only_mit-b5_gta5-to-cityscapes_two-scales",
]
# Methods that no config has, each in place of a config's own.
REPLACED = {
    "default_dinov2-s_camvid-day-to-dusk": RECIPES["segmentation"]["dinov2-s-native"].method,
    "source_only_r18_camvid-day-to-dusk": SOURCE_FREE["segmentation"]["balanced_teacher"],
    "source_only_r50_amazon-to-webcam": dict(type="CAN"),
}
CONFIGS += REPLACED


class OneDevice(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        tensors = [t for t in tree_leaves((args, kwargs)) if torch.is_tensor(t)]
        devices = {t.device for t in tensors if t.ndim or not t.is_cpu}
        assert len(devices) < 2 or func.overloadpacket in MIXING, f"{func} mixes devices"
        return func(*args, **kwargs or {})


def test_the_watch_notices_a_misplaced_tensor():
    with pytest.raises(AssertionError, match="mixes devices"), OneDevice():
        torch.ones(2, 2, device="meta") @ torch.ones(2, 2)


def test_every_method_and_add_on_is_among_the_configs():
    text = "".join(str(engine.load_config(name).train_cfg) for name in CONFIGS) + str(REPLACED)
    text += "'Distil'"  # It is the supervised loss on a stream of its own.
    for name, kind in (METHODS.module_dict | ADDONS.module_dict).items():
        assert f"'{name}'" in text or not kind.__module__.startswith("mmuda."), name


@pytest.mark.parametrize("name", CONFIGS)
def test_no_tensor_is_left_on_the_host(root, name, monkeypatch):
    assert name in shipped_configs()
    monkeypatch.setattr("mmuda.engine.runner.get_device", lambda: "meta")
    # These read values, or ask for a generator or autocast, none of which `meta` has.
    monkeypatch.setattr("mmuda.engine.loop.separate_equal_heads", lambda heads: None)
    monkeypatch.setattr(
        "mmuda.methods.interface.network._random_state", lambda _: torch.get_rng_state()
    )
    monkeypatch.setattr(torch, "autocast", lambda *args, **kwargs: nullcontext())
    cfg = runs.shrunk(name)
    if name in REPLACED:
        cfg.train_cfg.stage2.method = REPLACED[name]
    if name == "source_only_r50_amazon-to-webcam":
        cfg.model.backbone.out_indices = (2, 3)
    if name == "default_dinov2-s_camvid-day-to-dusk":
        cfg.model.neck = dict(type="NativeNeck", in_channels=64, out_channels=24, groups=4)
        cfg.train_cfg.stage2.varies_looks = True
    cfg.update(work_dir="run", data_root=str(root), val_dataloader=None)
    cfg.train_cfg.stage1.iters = 0
    cfg.optim_wrapper = dict(optimizer=dict(type="SGD", lr=0.1))
    loop = engine.UDARunner.from_cfg(cfg).train_loop
    assert next(loop.runner.model.parameters()).is_meta
    with OneDevice():
        updater = loop._enter(loop.stage)
        loop._run_iter(updater, *next(loop.stage.batches(loop.stage.iters // 2)))
    assert all(t.is_meta for t in (*loop.stage.method.parameters(), *loop.stage.method.buffers()))


def test_the_users_device_goes_before_the_machines_best(root, monkeypatch):
    monkeypatch.setattr("mmengine.device.get_device", lambda: "mps")
    with on_device("CPU"), on_device(None):
        assert get_device() == "cpu"
    assert get_device() == "mps"
    run = runs.train(root, device="cpu")
    assert engine.test(runs.BCDM, run, data_root=root, device="cpu")["metrics"]
    images = str(root / "demo_streets/hazy/val/images")
    assert not main(["predict", str(run), images, "--out", "out", "--device", "cpu"])
    assert not main(["report", str(run), "--device", "cpu"])


@pytest.mark.parametrize(
    "command",
    [
        ["demo"],
        ["train", runs.BCDM],
        ["sweep", runs.BCDM],
        ["predict", "run", "a.png", "--out", "out"],
        ["report", "run"],
        ["adapt", "--source", ".", "--target", ".", "--out", "run"],
    ],
)
def test_a_device_that_is_absent_is_named(command, capsys):
    assert main([*command, "--device", "cuda:99"]) == 2
    assert "There is no --device cuda:99 here. PyTorch finds: cpu" in capsys.readouterr().err

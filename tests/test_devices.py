"""Precision, compilation and keeping the host from waiting: on a CPU, and on any GPU."""

import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest
import runs
import torch
from mmengine.structures import PixelData
from mmseg.structures import SegDataSample
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from mmuda import engine
from mmuda.engine.loop import StagedLoop
from mmuda.engine.pinning import to_device
from mmuda.utils.errors import DivergedError, UserError

gpu = pytest.mark.gpu
DEVICES = ["cpu", pytest.param("cuda", marks=gpu)]
SGD = {"optim_wrapper.optimizer": dict(_delete_=True, type="SGD", lr=0.01, momentum=0.9)}


@pytest.fixture
def device(request, monkeypatch):
    monkeypatch.setattr("mmuda.engine.runner.get_device", lambda: request.param)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    return request.param


def movement(root, options=None, **arguments):
    """What two iterations of BCDM add to the weights after one on the source."""
    every = {"default_hooks.checkpoint": dict(interval=1, max_keep_ckpts=-1)}
    stages = {"train_cfg.stage1.iters": 1, "train_cfg.stage2.iters": 2, "val_dataloader": None}
    run = runs.train(root, options=SGD | every | stages | (options or {}), iters=3, **arguments)
    start, end = (torch.cat([*map(torch.ravel, runs.weights(run, i).values())]) for i in (1, 3))
    return (end - start).cpu()


def distance(first, second):
    return ((first - second).norm() / second.norm()).item()


@pytest.mark.parametrize("device", DEVICES, indirect=True)
def test_amp_makes_nearly_float32s_updates(root, device):
    assert 0 < distance(movement(root, amp=True), movement(root)) < 0.2


@gpu
@pytest.mark.parametrize("device", ["cuda"], indirect=True)
def test_float16_and_fused_heads_on_a_gpu(root, device):
    plain = movement(root)
    assert 0 < distance(movement(root, {"train_cfg.amp": "float16"}), plain) < 0.1
    assert distance(movement(root, {"model.fuse_heads": True}), plain) < 1e-2


@gpu
def test_a_gpu_makes_the_cpus_updates(root, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    on_gpu = movement(root)
    monkeypatch.setattr("mmuda.engine.runner.get_device", lambda: "cpu")
    assert distance(on_gpu, movement(root)) < 1e-2


@pytest.mark.parametrize("device", DEVICES, indirect=True)
def test_compiled_training_makes_the_same_updates(root, device):
    """The full compiler on a GPU; on a CPU its tracing alone, as the next test has the rest."""
    torch.compiler.reset()
    graphs = torch._dynamo.utils.counters["stats"]
    before = graphs["unique_graphs"]
    split = {"train_cfg.micro_batch_size": 1}
    backend = {"compile": dict(backend="aot_eager")} if device == "cpu" else {}
    assert distance(movement(root, split | backend, compile=True), movement(root, split)) < 1e-2
    assert 0 < graphs["unique_graphs"] - before <= 8, "compiled, and not anew at every iteration"


@pytest.mark.skipif(not shutil.which("g++"), reason="torch.compile needs a C++ compiler")
def test_the_default_compiler(root, monkeypatch):
    # Probing for vector instructions and starting compiler processes would each import torch anew.
    monkeypatch.setattr("torch._inductor.config.cpp.vec_isa_ok", False)
    monkeypatch.setattr("torch._inductor.config.compile_threads", 1)
    torch.compiler.reset()
    plain, compiled = (
        runs.weights(runs.train(root, "source_only_lenet_usps-to-mnist", SGD, compile=compile))
        for compile in (False, True)
    )
    assert compiled.keys() == plain.keys()
    # Compiled dropout draws other masks, but the first BN comes before any.
    mean = "backbone.1.running_mean"
    torch.testing.assert_close(compiled[mean], plain[mean], atol=0.02, rtol=0)
    assert not runs.same(compiled, plain)


def test_a_compiler_that_fails_is_explained(root):
    def broken(graph, inputs):
        raise OSError("no g++")

    torch.compiler.reset()
    torch._dynamo.register_backend(broken, "broken")
    with pytest.raises(UserError, match=r"(?s)no g\+\+.*drop --compile"):
        runs.train(root, options={"compile.backend": "broken"})


class NoReading(TorchDispatchMode):
    """Fails on the operations for which a GPU would send values to the host."""

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        reads = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & {*func.tags}
        if func is torch.ops.aten.index.Tensor:
            reads = any(index is not None and index.dtype == torch.bool for index in args[1])
        is_generator_state = func is torch.ops.aten.equal.default and args[0].dtype == torch.uint8
        assert not reads or is_generator_state, f"{func} synchronises"
        return func(*args, **kwargs or {})


class NoLists(TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        assert func not in (torch.Tensor.tolist, torch.Tensor.numpy), f"{func} synchronises"
        return func(*args, **kwargs or {})


@contextmanager
def no_synchronising(device):
    if device == "cpu":
        with NoReading(), NoLists():
            yield
        return
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.parametrize("device", DEVICES, indirect=True)
@pytest.mark.parametrize("read", [bool, torch.Tensor.tolist, lambda x: x[x > 0]])
def test_the_watch_notices_a_read(device, read):
    values = torch.ones(1, device=device)
    with pytest.raises((AssertionError, RuntimeError), match="synchroni"), no_synchronising(device):
        read(values)


@pytest.mark.parametrize("device", DEVICES, indirect=True)
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("bcdm_r101_gta5-to-cityscapes", {}),
        ("bcdm_r18_camvid-day-to-dusk", {"train_cfg.micro_batch_size": 1}),
        ("alda_r18_camvid-day-to-dusk", {}),
        ("mic_mit-b0_camvid-day-to-dusk", {}),
        ("fda_r18_camvid-day-to-dusk", {}),
        ("default_dinov2-b_gta5-to-cityscapes", {}),
        ("default_dinov2-b_amazon-to-webcam", {}),
        ("bcdm_r50_amazon-to-webcam", {}),
        ("dann_r18_amazon-to-webcam", {"optim_wrapper.clip_grad.max_norm": 1}),
        ("alda_lenet_usps-to-mnist", {"train_cfg.amp": "float16"}),
        *((f"{name}_lenet_usps-to-mnist", {}) for name in ("jan", "tpn", "tat", "mean_teacher")),
        *((f"{name}_r18_camvid-day-to-dusk", {}) for name in ("swd", "star", "clan", "cbst")),
    ],
)
def test_no_iteration_waits_for_the_device(root, device, name, options, monkeypatch):
    run_iter, watched = StagedLoop._run_iter, []

    def strict(loop, updater, step, data):
        if not step:  # the first sets up optimisers and picks kernels
            return run_iter(loop, updater, step, data)
        with no_synchronising(device):
            run_iter(loop, updater, step, data)
        watched.append(step)

    monkeypatch.setattr(StagedLoop, "_run_iter", strict)
    options = options | {"train_cfg.stage1.iters": 0, "val_dataloader": None}
    runs.train(root, runs.shrunk(name), options, iters=2)
    assert watched == [1]


def reading_late(root, folder, late, **options):
    """A CPU's runner that reads its terms when a GPU's would."""
    cfg = runs.tiny(root, **{"default_hooks.logger.interval": 2, "work_dir": folder} | options)
    runner = engine.UDARunner.from_cfg(cfg)
    runner.train_loop._defers_reading = late
    return runner


def test_terms_that_are_read_late_are_logged_alike(root):
    histories = []
    for late in (False, True):
        runner = reading_late(root, str(late), late)
        runner.train()
        histories.append(runner.message_hub.get_scalar("train/C.loss_cdd").data[0].tolist())
    assert len(histories[0]) == 3
    assert histories[1] == pytest.approx(histories[0], rel=1e-3)


@pytest.mark.parametrize("reader", ["logger", "checkpoint"])
def test_a_loss_that_is_read_late_still_names_its_iteration(root, reader):
    options = {"optim_wrapper.optimizer.lr": 1e30, "train_cfg.stage1.iters": 9}
    options |= {"default_hooks.logger.interval": 50, f"default_hooks.{reader}.interval": 4}
    runner = reading_late(root, "run", True, **options)
    with pytest.raises(DivergedError, match=r"source\.loss_src is .* at iteration 2 \(stage1\)"):
        runner.train()
    assert runner.iter == 3
    assert not list(Path("run").glob("*.pth"))


@pytest.mark.parametrize("place", ["meta", pytest.param("cuda", marks=gpu)])
def test_samples_move_whole(place):
    sample = SegDataSample(metainfo=dict(img_shape=(2, 3)))
    sample.gt_sem_seg = PixelData(data=torch.ones(1, 2, 3))
    moved = to_device({"inputs": [torch.ones(3)], "data_samples": [sample]}, torch.device(place))
    (image,), (copy,) = moved.values()
    assert (image.device.type, copy.gt_sem_seg.data.device.type) == (place, place)
    assert copy.img_shape == (2, 3)
    assert sample.gt_sem_seg.data.is_cpu

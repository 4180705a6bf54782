"""Predicting and scoring take memory that the number of classes does not multiply."""

import subprocess
import sys
import weakref

import pytest
import runs
import torch
from mmengine.registry import init_default_scope
from mmengine.structures import PixelData
from mmseg.structures import SegDataSample
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from mmuda.engine import load_config
from mmuda.evaluation.metric import MeanIoU
from mmuda.models import inference, predict_logits, rows, windows
from mmuda.models.own import wrappers
from mmuda.models.own.specs import admit
from mmuda.models.segmentors import bi_decoder, masks
from mmuda.registry import MODELS

CLASSES = 200
SCALE = 8  # The quick tests divide the images' sides, and those of every limit, by this.


class Peak(TorchDispatchMode):
    """The most bytes that the tensors made inside it hold at one time."""

    def __init__(self):
        super().__init__()
        self.alive, self.bytes = weakref.WeakKeyDictionary(), 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **kwargs or {})
        for tensor in filter(torch.is_tensor, tree_leaves(result)):
            self.alive[tensor.untyped_storage()] = tensor.untyped_storage().nbytes()
        self.bytes = max(self.bytes, sum(self.alive.values()))
        return result


@pytest.fixture
def smaller_limits(monkeypatch):
    init_default_scope("mmuda")
    limits = {"_STRIP": rows, "_MOST_KEPT": windows, "_BAND": windows, "_MOST_SCORES": wrappers}
    limits |= {"_MOST_FUSED": bi_decoder, "_MOST_LOGITS": masks}
    for name, module in limits.items():
        monkeypatch.setattr(module, name, getattr(module, name) // SCALE**2)
    window = tuple(side // SCALE for side in inference.SMALL_WINDOW)
    monkeypatch.setattr(inference, "SMALL_WINDOW", window)


def deeplab():
    return load_config(runs.BCDM, {"model.decode_head.num_classes": CLASSES}).model


def own():
    spec = admit(torch.nn.Sequential(torch.nn.Conv2d(3, CLASSES, 1)))
    return dict(type="OwnSegmentor", spec=spec, num_classes=CLASSES, outputs=CLASSES, head="0")


def test_the_peak_counts_what_is_alive():
    with Peak() as peak:
        first = torch.ones(100)
        for _ in range(3):
            first.add(1).view(2, 50)
    assert peak.bytes == 2 * 400


@pytest.mark.parametrize("network", [own, deeplab])
def test_predicting_takes_half_of_what_all_logits_would(network, smaller_limits):
    model, side = MODELS.build(network()).eval(), 2000 // SCALE
    with torch.no_grad(), Peak() as peak:
        ids = predict_logits(model, torch.randn(1, 3, side, side)).best_classes()
    assert ids.shape == (1, side, side)
    assert peak.bytes < 4 * CLASSES * side**2 / 2


def test_scoring_takes_a_tenth_of_what_all_logits_would(smaller_limits):
    model, metric = MODELS.build(deeplab()).eval(), MeanIoU()
    metric.dataset_meta = dict(classes=[str(n) for n in range(CLASSES)])
    height, width = 3000 // SCALE, 4000 // SCALE
    sample = SegDataSample(metainfo=dict(ori_shape=(height, width)))
    sample.gt_sem_seg = PixelData(data=torch.zeros(1, height, width, dtype=torch.long))
    batch = dict(inputs=[torch.zeros(3, height // 10, width // 10)], data_samples=[sample])
    with torch.no_grad(), Peak() as peak:
        (output,) = model.test_step(batch)
        metric.process(None, [output.to_dict()])
    assert metric.results[0][None].sum() == height * width
    assert peak.bytes < 4 * CLASSES * height * width / 10


PREDICTING = """
import sys
import torch
from mmengine.registry import init_default_scope
from mmuda.engine import load_config
from mmuda.models import predict_logits
from mmuda.models.own.specs import admit
from mmuda.process import tune_process
from mmuda.registry import MODELS

tune_process(trains=False)
init_default_scope("mmuda")
if sys.argv[1] == "own":
    spec = admit(torch.nn.Sequential(torch.nn.Conv2d(3, 200, 1)))
    model = dict(type="OwnSegmentor", spec=spec, num_classes=200, outputs=200, head="0")
else:
    model = load_config("bcdm_tiny_demo-clear-to-hazy").model
    model.decode_head.num_classes = 200
with torch.no_grad():
    ids = predict_logits(MODELS.build(model).eval(), torch.randn(1, 3, 2000, 2000)).best_classes()
print(ids.numel(), open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


@pytest.mark.accuracy
@pytest.mark.skipif(sys.platform != "linux", reason="it reads the peak from /proc")
@pytest.mark.parametrize("network", ["own", "deeplab"])
def test_predicting_200_classes_on_4_megapixels_takes_under_2_5_gb(network):
    printed = subprocess.check_output([sys.executable, "-c", PREDICTING, network])
    pixels, kilobytes = map(int, printed.split()[-2:])
    print(f"The peak is {kilobytes} kB.")
    assert pixels == 4_000_000
    assert kilobytes * 1024 < 2.5e9


SCORING = """
import torch
from mmengine.registry import init_default_scope
from mmengine.structures import PixelData
from mmseg.structures import SegDataSample
import mmuda.engine
from mmuda.evaluation.metric import MeanIoU
from mmuda.registry import MODELS

init_default_scope("mmuda")
cfg = mmuda.engine.load_config("bcdm_tiny_demo-clear-to-hazy")
cfg.model.decode_head.num_classes = 200
model, metric = MODELS.build(cfg.model).eval(), MeanIoU()
metric.dataset_meta = dict(classes=[str(n) for n in range(200)])
sample = SegDataSample(metainfo=dict(ori_shape=(3000, 4000)))
sample.gt_sem_seg = PixelData(data=torch.zeros(1, 3000, 4000, dtype=torch.long))
with torch.no_grad():
    (output,) = model.test_step(dict(inputs=[torch.zeros(3, 300, 400)], data_samples=[sample]))
metric.process(None, [output.to_dict()])
print(metric.results[0][None].sum(), open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


@pytest.mark.accuracy
@pytest.mark.skipif(sys.platform != "linux", reason="it reads the peak from /proc")
def test_scoring_200_classes_on_12_megapixels_takes_under_3_gb():
    pixels, kilobytes = map(
        int, subprocess.check_output([sys.executable, "-c", SCORING]).split()[-2:]
    )
    assert pixels == 12_000_000
    assert kilobytes < 2.5 * 2**20

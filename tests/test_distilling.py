"""`mmuda distill`, and 8-bit ONNX files."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
import runs
import tensorrt_support as tensorrt
import torch
from stand_ins import save
from test_default import blobs, fields
from test_own_models import trained_on_blobs

import mmuda
from mmuda.apis import conclusion
from mmuda.cli import main
from mmuda.deploy import int8
from mmuda.evaluation.probe import Probe
from mmuda.models.backbones.resnet import BasicBlock
from mmuda.runs.trained import Trained
from mmuda.utils.errors import UserError

NARROW = ["model.backbone.stem_channels=8", "model.backbone.base_channels=8"]
NARROW += ["model.neck.in_channels=[3,8,16,32]", "optim_wrapper.optimizer.lr=0.005"]


def test_a_student_learns_the_target_from_its_teacher_alone_and_is_shipped(monkeypatch, capsys):
    data = fields(bright_target=False)
    with monkeypatch.context() as patch:
        patch.setattr(conclusion, "write_report", lambda *_: None)
        teacher = mmuda.adapt(out="run", model=trained_on_blobs(), iters=2, device="cpu", **data)
    Path("target").rename("moved")
    options = ["--iters", "60", "--pretrained", "none", "--cfg-options", *NARROW]
    assert not main(["distill", "run", "--out", "small", "--target", "moved", *options])
    results = json.loads(Path("small/results.json").read_text())
    assert results["teacher"]["metrics"] == teacher["metrics"]
    assert results["metrics"]["foreground_IoU"] > teacher["metrics"]["foreground_IoU"] - 25 > 40
    assert results["labelled_target_images"] == 0 and Path("small/report.html").is_file()
    assert results["teacher"]["agreement"] > 60 and not results["teacher"]["shortfall"]
    assert "To ship it: mmuda export small" in capsys.readouterr().out
    assert main(["distill", "run", "--out", "small", "--target", "moved"]) == 2

    capsys.readouterr()
    assert not main(["export", "small", "--out", "int8.onnx", "--int8"])
    printed = capsys.readouterr().out
    assert all(words in printed for words in (" MB.", "the float file's", "ms an image"))
    model = onnx.load("int8.onnx")
    assert "QuantizeLinear" in {node.op_type for node in model.graph.node}
    assert not tensorrt.unsupported("int8.onnx")
    assert "classes" in {entry.key for entry in model.metadata_props}
    monkeypatch.setattr(int8, "_LEAST_AGREEMENT", 1.01)
    with pytest.raises(UserError, match="agrees with the float one by"):
        mmuda.export("small", "refused.onnx", int8=True, size=(32, 32))
    assert not Path("refused.onnx").exists()


def test_true_labels_reach_a_mobilenet_student_and_still_may_not_score_it(monkeypatch):
    monkeypatch.setattr(conclusion, "write_report", lambda *_: None)
    data = {key: value for key, value in fields(False).items() if "source" not in key}
    image, mask = blobs(10, False)
    for folder, pixels in (("labels", mask), ("leaked", image)):
        save(Path(folder, "0.png"), pixels)
    mmuda.adapt(out="run", model=trained_on_blobs(), iters=1, target_masks="labels", **data)
    results = mmuda.distill("run", "small", backbone="mobilenetv3", iters=2, pretrained="none")
    assert results["labelled_target_images"] == 1
    with pytest.raises(UserError, match="also a labelled target image"):
        mmuda.judge("small", "leaked", "labels")


def class_agreement(teacher, student):
    taught, own = (Probe(Trained(run)) for run in (teacher, student))
    taught, own = (
        np.array(
            [
                int(p.trained.model.test_step(*p.batches(p.data.target, [i]))[0]["scores"].argmax())
                for i in range(len(p.data.target))
            ]
        )
        for p in (taught, own)
    )
    return 100 * np.mean([(own[taught == label] == label).mean() for label in set(taught)])


def test_a_classifier_of_a_benchmark_is_distilled(root, monkeypatch):
    monkeypatch.setattr(conclusion, "write_report", lambda *_: None)
    run = runs.train(root, runs.shrunk("source_only_r18_amazon-to-webcam"))
    results = mmuda.distill(run, "small", iters=2, batch_size=2, pretrained="none")
    assert (results["method"], results["config"]) == ("distilled", "distilled_mobilenetv3")
    assert results["teacher"]["agreement"] == pytest.approx(class_agreement(run, "small"))
    assert mmuda.load("small").classes == mmuda.load(run).classes


@pytest.mark.skipif(torch.__version__ < "2.11", reason="Older versions export by tracing.")
def test_exported_convolutions_have_constant_weights_that_int8_can_quantise():
    block, images = BasicBlock(64, 64).eval(), torch.zeros(1, 64, 32, 32)
    graph = torch.onnx.export(block, (images,), dynamo=True).model_proto.graph
    weights = [node.input[1] for node in graph.node if node.op_type == "Conv"]
    assert len(weights) == 2
    assert set(weights) <= {tensor.name for tensor in graph.initializer}

"""`mmuda predict` and `mmuda export`."""

import csv
import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest
import rasters
import runs
import tensorrt_support as tensorrt
import torch
from PIL import Image
from stand_ins import save

import mmuda
from mmuda import engine, export, predict
from mmuda.cli import main
from mmuda.deploy.onnx_check import check_onnx
from mmuda.deploy.predictor import Predictor
from mmuda.io.images import read_image
from mmuda.models.rows import Rows
from mmuda.runs.trained import Trained
from mmuda.utils.errors import UserError

VAL = "demo_streets/hazy/val/images"


def lively(run, image):
    """Centres the logits, so that a barely trained network predicts many classes."""
    trained = Trained(run)
    model, predictor = trained.model, Predictor(trained)
    checkpoint = torch.load(trained.path, weights_only=True)
    for name, weight in model.named_parameters():
        if "parametrizations" in name and "original" not in name:
            weight.data.normal_(0, 0.05)  # adapters that matter
    if trained.task == "segmentation":
        *_, bias = (p for n, p in model.decode_head.named_parameters() if n.endswith("bias"))
        bias = getattr(getattr(model.decode_head, "conv_seg", None), "bias", bias)
        bias.data -= predictor.logits(image).mean((1, 2))
    torch.save(checkpoint | {"state_dict": model.state_dict()}, trained.path)
    return run


@pytest.fixture
def scene(root):
    return read_image(min((root / VAL).iterdir()))


@pytest.fixture
def run(root, scene):
    return lively(runs.train(root), scene)


def ids(path):
    return np.asarray(Image.open(path))


@pytest.mark.quick
def test_predict_gives_what_test_gives_from_the_checkpoint_alone(root, run):
    engine.test(runs.BCDM, run, data_root=root, out="tested")
    shutil.copy(run / "iter_4.pth", "alone.pth")
    done = predict("alone.pth", root / VAL, "out").done
    assert len(done) == 4
    for name in (path.with_suffix(".png").name for path in done):
        assert len(np.unique(ids(f"out/masks/{name}"))) > 2
        assert (ids(f"out/masks/{name}") == ids(f"tested/{name}")).mean() > 0.999
        assert ids(f"out/overlays/{name}").shape == (*ids(f"tested/{name}").shape, 3)


def test_predict_carries_on_past_a_bad_file(run, scene, capsys):
    save(Path("in/b/Zoë 1.JPG"), scene[:33, :57])
    save(Path("in/dot.png"), scene[:1, :1])
    Path("in/a.png").write_text("not an image")
    assert main(["predict", str(run), "in", "--out", "out"]) == 2
    assert "in/a.png" in capsys.readouterr().err
    assert ids("out/masks/b/Zoë 1.png").shape == (33, 57)
    assert ids("out/masks/dot.png").shape == (1, 1)


def test_predict_spares_a_users_own_masks(run, scene):
    save(Path("data/images/a.png"), scene)
    before = save(Path("data/masks/a.png"), scene[..., 0]).read_bytes()
    with pytest.raises(UserError, match="holds files that are no predictions"):
        predict(run, "data/images", "data")
    assert Path("data/masks/a.png").read_bytes() == before


@pytest.mark.parametrize("shape", [(40, 49), (41, 200), (333, 97)])
def test_tiles_cover_the_image_and_bound_the_networks_input(run, shape):
    predictor, seen = Predictor(Trained(run), tile=(40, 48)), []
    image = np.random.default_rng(0).integers(256, size=(*shape, 3), dtype=np.uint8)

    image = np.argsort(image).astype(np.uint8)  # No two channels tie.

    def strongest_channel(piece):
        seen.append(piece.shape[2:])
        return Rows.of(piece.float())

    predictor._of_tile, predictor.classes = strongest_channel, ["red", "green", "blue"]
    assert np.array_equal(predictor.segment(image), image.argmax(2))
    assert set(seen) == {(40, 48)}


def test_predict_replaces_only_its_own_unchanged_files(root, run, scene):
    first, second = (save(Path("in", name), scene) for name in ("a.png", "b.png"))
    predict(run, "in", "out")
    old = ids("out/masks/b.png")
    corrected = save(Path("out/masks/a.png"), 0 * old).read_bytes()
    for path in (first, second):
        save(path, scene[::-1])
    outcome = predict(run, "in", "out")
    assert "a.png was changed after mmuda wrote it" in outcome.failures[first]
    assert Path("out/masks/a.png").read_bytes() == corrected
    assert outcome.done == [second] and not np.array_equal(ids("out/masks/b.png"), old)

    engine.test(runs.BCDM, run, data_root=root, out="tested")
    engine.test(runs.BCDM, run, data_root=root, out="tested")
    save(min(Path("tested").glob("*.png")), 0 * old)
    with pytest.raises(UserError, match="so it is kept"):
        engine.test(runs.BCDM, run, data_root=root, out="tested")


def test_a_classifiers_table_keeps_names_as_text(root):
    run = runs.train(root, runs.shrunk("source_only_dinov2-s_amazon-to-webcam"))
    for name in ("=1+1.png", "a, b.png"):
        save(Path("in", name), np.full((30, 20, 3), 99))
    predict(run, "in", "out")
    with open("out/predictions.csv", encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["path"] for row in rows] == ["'=1+1.png", "a, b.png"]
    assert rows[0]["label"] in Trained(run).classes
    assert 0 < float(rows[0]["confidence"]) < 1
    predict(run, "in/a, b.png", "out")
    Path("out/predictions.csv").write_text("my own")
    with pytest.raises(UserError, match="so it is kept"):
        predict(run, "in", "out")
    assert Path("out/predictions.csv").read_text() == "my own"


@pytest.mark.parametrize(
    "config",
    [
        runs.BCDM,
        "source_only_dinov2-s_camvid-day-to-dusk",
        "source_only_dinov2-b_gta5-to-cityscapes",
        "source_only_dinov2-b_amazon-to-webcam",
        "source_only_lenet_usps-to-mnist",
    ],
)
def test_onnx_gives_what_predict_gives_at_any_size(root, scene, config):
    cfg = config if config == runs.BCDM else runs.shrunk(config)
    run = lively(runs.train(root, cfg), scene)
    export(run, "model.onnx", images=root / VAL)
    session, trained = onnxruntime.InferenceSession("model.onnx"), Trained(run)
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == trained.classes
    assert not tensorrt.unsupported("model.onnx")
    assert b"site-packages" not in Path("model.onnx").read_bytes()
    exported = mmuda.load("model.onnx")
    for size in ((211, 173), (50, 90)):
        image = cv2.resize(scene, size)
        labels, confidence = session.run(None, {"image": np.stack([image] * 3)})
        if trained.task == "segmentation":
            expected = Predictor(trained).segment(image)
            assert len(np.unique(expected)) > 2
            assert (labels == expected).mean() >= 0.995
            assert (exported(image) == expected).mean() >= 0.995
        else:
            index, probability = Predictor(trained).classify(image)
            assert labels.tolist() == [index] * 3 and exported(image) == trained.classes[index]
            assert confidence == pytest.approx([probability] * 3, rel=0.01)


@pytest.mark.quick
def test_a_fixed_size_takes_floats_and_a_wrong_file_is_noticed(root, run, scene):
    export(run, "model.onnx", size=(96, 64))
    (given,) = onnxruntime.InferenceSession("model.onnx").get_inputs()
    assert (given.type, given.shape[1:]) == ("tensor(float)", [3, 64, 96])
    assert not tensorrt.unsupported("model.onnx")
    small = cv2.resize(scene, (96, 64))
    predicted = Predictor(Trained(run), spec=replace(Trained(run).input_spec, size=(64, 96)))
    assert (mmuda.load("model.onnx")(small) == predicted.segment(small)).mean() >= 0.995
    other = Trained(runs.train(root, seed=1))
    with pytest.raises(UserError, match="agrees with `predict` on"):
        check_onnx(Path("model.onnx"), other, [scene], (64, 96))


STOCK = """
import importlib.machinery, sys, types
import numpy as np

class Placeholder(types.ModuleType):
    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)

sys.modules["mmuda"] = None
sys.modules["mmcv._ext"] = Placeholder("mmcv._ext")
sys.modules["mmcv._ext"].__spec__ = importlib.machinery.ModuleSpec("mmcv._ext", None)
from mmseg.apis import inference_model, init_model

model = init_model("stock/config.py", "stock/model.pth", "cpu")
logits = inference_model(model, "scene.png").seg_logits.data
np.savez("stock.npz", logits=logits, classes=model.dataset_meta["classes"])
"""


def test_stock_mmseg_runs_the_export_with_mmuda_absent(root, scene):
    options = {"model.decode_head.dilations": (1, 2, 3)}
    run = runs.train(root, options=options)
    export(run, "stock", format="mmseg")
    save(Path("scene.png"), scene)
    subprocess.run([sys.executable, "-c", STOCK], check=True)
    theirs, trained = np.load("stock.npz"), Trained(run)
    assert theirs["classes"].tolist() == trained.classes
    assert np.allclose(theirs["logits"], Predictor(trained).logits(scene), atol=1e-4)


def test_a_network_with_no_stock_equivalent_says_so(root):
    run = runs.train(root, runs.shrunk("source_only_dinov2-s_camvid-day-to-dusk"))
    with pytest.raises(UserError, match="no stock equivalent: mmsegmentation has no DINOv2"):
        export(run, "stock", format="mmseg")
    assert not Path("stock").exists()


def test_a_video_gives_a_mask_for_each_frame(run, scene):
    rasters.video("in/clip.mp4", [scene, scene[::-1]])
    predict(run, "in", "out")
    masks = [ids(path) for path in sorted(Path("out/masks/clip").iterdir())]
    assert np.array_equal(masks, mmuda.load(run)("in/clip.mp4"))
    assert (masks[0] == mmuda.load(run)(scene)).mean() > 0.8


def test_an_image_far_larger_than_the_training_images_gets_a_warning(root, scene, capsys):
    run = runs.train(root, runs.shrunk("source_only_r18_camvid-day-to-dusk"))
    save(Path("in/mosaic.png"), np.tile(scene, (4, 4, 1)))
    save(Path("in/usual.png"), scene)
    assert list(predict(run, "in", "out").warnings) == [Path("in/mosaic.png")]
    assert "pass --tile 64x56" in capsys.readouterr().err
    assert not predict(run, "in", "tiled", tile=(64, 56)).warnings


def test_the_tensorrt_check_notices_an_antialiased_resize():
    node = onnx.helper.make_node("Resize", ["x"], ["y"], mode="linear", antialias=1)
    onnx.save(onnx.helper.make_model(onnx.helper.make_graph([node], "graph", [], [])), "a.onnx")
    assert tensorrt.unsupported("a.onnx") == {"Resize"}

import json
import shutil
import signal
from pathlib import Path

import onnxruntime
import pytest
import rasters
import runs
import torch
from PIL import Image
from stand_ins import save

import mmuda
from mmuda import engine
from mmuda.cli import main
from mmuda.deploy.predictor import Predictor
from mmuda.io.images import read_image
from mmuda.models.rows import Rows
from mmuda.models.windows import Windows
from mmuda.registry import MODELS
from mmuda.runs.trained import Trained

SMALL = ["--iters", "3", "--batch-size", "2", "--pretrained", "none", "--cfg-options"]
SMALL += ["model.backbone.width=64", "model.backbone.depth=1", "log_level=WARNING"]
NECK = "model.neck.in_channels=64"
CLOSING = ["Score: ", "Verdict: ", "Report: run/report.html", "Next: mmuda predict run"]
NAMES = ["sky", "house's wall", "tree", "road", "pavement", "car", "person"]


@pytest.fixture(autouse=True)
def _cpu_recipes(monkeypatch):
    monkeypatch.setattr("mmengine.device.get_device", lambda: "cpu")


@pytest.fixture
def streets(root):
    shutil.copytree(root / "demo_streets", "my data")
    shutil.rmtree("my data/hazy/train/labels", ignore_errors=True)
    Path("classes.txt").write_text("\n".join(NAMES))
    return {
        "--source": "my data/clear/train/images",
        "--source-masks": "my data/clear/train/labels",
        "--classes": "classes.txt",
        "--target": "my data/hazy/train/images",
        "--val": "my data/hazy/val/images",
        "--val-masks": "my data/hazy/val/labels",
    }


def words(flags):
    return [str(word) for flag, value in flags.items() if value for word in (flag, value)]


def adapt(flags, *options):
    return main(["adapt", *words(flags), "--out", "run", *SMALL, *options])


def results():
    return json.loads(Path("run/results.json").read_text())


def test_segmentation_its_baseline_and_the_configs_that_repeat_them(streets, capsys):
    options = ["model.neck.in_channels=64", "train_cfg.stage2.guard.probe=2"]
    assert not adapt(streets | {"--size": "112x84"}, *options)
    assert (results()["method"], list(results()["metrics"]["per_class"])) == ("default", NAMES)
    assert results()["guard"]["trials"]
    assert "That takes about" in capsys.readouterr().out
    kept = []
    for number, run in enumerate(map(Path, ("run", "run/source_only"))):
        (config,) = run.glob("*.py")
        kept.append(runs.weights(run, 3))
        again = engine.train(config, work_dir=str(number))
        assert runs.same(kept[-1], runs.weights(Path(str(number)), 3))
    assert again["method"] == "source_only"
    assert results()["verdict"]["gain"]["source_only"] == pytest.approx(again["metrics"]["mIoU"])
    assert results()["verdict"]["gain"]["adapted"] == pytest.approx(results()["metrics"]["mIoU"])
    assert adapt(streets) == 2
    assert "already holds a run" in capsys.readouterr().err


def test_starting_from_an_mmseg_model_and_back(streets):
    head = dict(type="FCNHead", in_channels=16, channels=8, num_convs=1, num_classes=len(NAMES))
    backbone = dict(type="ResNet", depth=18, stem_channels=8, base_channels=8, num_stages=2)
    backbone |= dict(strides=(1, 2), dilations=(1, 1), out_indices=(1,), norm_eval=True)
    preprocessor = dict(type="SegDataPreProcessor", mean=[99] * 3, std=[50] * 3, size=(64, 64))
    model = dict(type="EncoderDecoder", backbone=backbone, decode_head=head, auxiliary_head=head)
    Path("theirs.py").write_text(f"model = {model | dict(data_preprocessor=preprocessor)}")
    theirs = MODELS.build(model).state_dict()
    torch.save({"state_dict": theirs, "meta": {"dataset_meta": {"classes": NAMES}}}, "theirs.pth")
    flags = streets | {"--model": "theirs.py", "--checkpoint": "theirs.pth", "--method": "fda"}
    assert not main(["adapt", *words(flags), "--out", "run", "--iters", "2", "--no-baseline"])
    ours, key = runs.weights(Path("run"), 2), "backbone.conv1.weight"
    assert 0 < (ours[key] - theirs[key]).abs().max() < 1e-3
    assert not Path("run/source_only").exists()
    assert not main(["export", "run", "--format", "mmseg", "--out", "stock"])


@pytest.mark.parametrize("method", ["default", "source_only"])
@pytest.mark.quick
def test_classification_with_a_flat_target(root, method):
    images = sorted((root / "demo_streets/clear/train/images").iterdir())
    for number, image in enumerate(images):
        Path("photos", "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        shutil.copy(image, Path("photos", "ab"[number % 2]))
    flags = {"--source": "photos", "--target": images[0].parent, "--method": method}
    assert not adapt(flags, *["train_cfg.stage2.guard.probe=2"] * (method == "default"))
    assert (results()["task"], results()["method"]) == ("classification", method)
    assert (results()["metrics"], bool(results()["guard"])) == (None, method == "default")
    assert len(runs.weights(Path("run"), 3)["heads.0.0.bias"]) == 2
    assert results()["verdict"]["status"] in ("unverified", "warning")
    assert sorted(results()["verdict"]["to_label"]) == list(map(str, images))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"--target": "nowhere"}, "nowhere is not a folder"),
        ({"--method": "jan"}, "For segmentation, --method is default, source_only, "),
        ({"--backbone": "vgg"}, "--backbone is dinov2-s"),
        ({"--classes": None}, "needs --classes"),
        ({"--source-masks": None}, "add --source-masks"),
        ({"--val-masks": None}, "--val and --val-masks together"),
        ({"--source-masks": "my data/hazy"}, "has no mask in"),
    ],
)
@pytest.mark.quick
def test_mistakes_are_named(streets, capsys, change, message):
    assert adapt(streets | change) == 2
    assert message in capsys.readouterr().err
    assert not Path("run").exists()


def stock_model(**config):
    head = dict(type="FCNHead", in_channels=16, channels=8, num_convs=1, num_classes=len(NAMES))
    backbone = dict(type="ResNet", depth=18, stem_channels=8, base_channels=8, num_stages=2)
    backbone |= dict(strides=(1, 2), dilations=(1, 1), out_indices=(1,), norm_eval=True)
    preprocessor = dict(type="SegDataPreProcessor", mean=[99] * 3, std=[50] * 3, bgr_to_rgb=True)
    model = dict(type="EncoderDecoder", backbone=backbone, decode_head=head)
    model |= dict(data_preprocessor=preprocessor, test_cfg=config.pop("test_cfg"))
    Path("theirs.py").write_text(
        "\n".join(f"{k} = {v}" for k, v in (config | {"model": model}).items())
    )
    torch.save(MODELS.build(model).state_dict(), "theirs.pth")
    return {"--model": "theirs.py", "--checkpoint": "theirs.pth"}


def test_an_mmseg_model_keeps_its_windows_and_its_aspect_ratio(streets):
    resize = dict(type="Resize", scale=(400, 60), keep_ratio=True)
    slide = dict(mode="slide", crop_size=(40, 48), stride=(25, 30))
    flags = streets | stock_model(test_cfg=slide, test_pipeline=[resize]) | {"--method": "mcd"}
    options = ["--iters", "2", "--no-baseline", "--cfg-options", "default_hooks.logger.interval=1"]
    assert not main(["adapt", *words(flags), "--out", "run", *options])
    spec = Trained("run").input_spec
    assert (spec.limits, spec.windows) == ((60, 400), Windows((40, 48), (25, 30)))
    logged = next(Path("run").glob("*/vis_data/scalars.json")).read_text().splitlines()[0]
    assert json.loads(logged)["C.loss_l1"] > 0

    mmuda.export("run", "model.onnx")
    image = read_image(min(Path(streets["--val"]).iterdir()))
    _, (confidence,) = onnxruntime.InferenceSession("model.onnx").run(None, {"image": image[None]})
    logits = Rows.of(Predictor(Trained("run")).logits(image)[None]).resized(image.shape[:2]).whole()
    assert abs(confidence - logits.softmax(1).amax(1)[0].numpy()).max() < 2e-3


def test_an_mmseg_model_needs_no_source(streets):
    flags = streets | stock_model(test_cfg=dict(mode="whole")) | {"--size": "64x48"}
    flags |= {"--source": None, "--source-masks": None}
    assert not main(["adapt", *words(flags), "--out", "run", "--iters", "1"])
    assert results()["method"] == "balanced_teacher"
    theirs, untouched = torch.load("theirs.pth"), runs.weights(Path("run/source_only"), 0)
    assert all(torch.equal(untouched[key], value) for key, value in theirs.items())
    assert not main(["export", "run", "--format", "mmseg", "--out", "stock"])


def test_a_resnet_of_a_small_size_is_exported(streets):
    flags = streets | {"--backbone": "r18", "--size": "128x96", "--val": None, "--val-masks": None}
    assert not main(["adapt", *words(flags), "--out", "run", *SMALL[:-4], "--no-baseline"])
    assert mmuda.export("run", "model.onnx")["agreement"] > 0.995
    assert mmuda.export("run", "fixed.onnx", size=(128, 96))["agreement"] > 0.995


def test_plan_only_explains_the_plan_and_trains_nothing(streets, capsys):
    assert not main(["adapt", *words(streets), "--out", "run", "--plan-only", *SMALL, NECK])
    plan, printed = json.loads(Path("run/plan.json").read_text()), capsys.readouterr().out
    assert sorted(path.name for path in Path("run").iterdir()) == ["plan.json", "profile.json"]
    assert len(plan["reasons"]) >= 5 and all(why in printed for why in plan["reasons"].values())
    assert plan["baseline"]["train_cfg"]["stage2"]["method"]["type"] == "SourceOnly"


def test_new_labels_and_moved_folders_reach_a_finished_run(streets, capsys):
    unlabelled = streets | {"--size": "70x56", "--val": None, "--val-masks": None}
    assert not adapt(unlabelled, NECK)
    closing = capsys.readouterr().out
    assert "Iter(train)" not in closing
    assert sorted(CLOSING, key=closing.rindex) == CLOSING
    assert results()["metrics"] is None and Path("run/report.html").is_file()
    weights = Path("run/iter_3.pth").read_bytes()

    Path("my data").rename("moved")
    moved = {flag: place.replace("my data", "moved") for flag, place in streets.items()}
    assert main(["report", "run"]) == 2
    assert "If the data has moved" in capsys.readouterr().err
    assert not main(["report", "run", *words(moved)])
    assert adapt(moved | {"--target": moved["--val"]}, NECK, "--resume") == 2
    assert "--target holds other images" in capsys.readouterr().err
    assert adapt(moved | {"--method": "bcdm"}, NECK, "--resume") == 2
    assert "with another --method" in capsys.readouterr().err

    assert not adapt(moved, NECK, "--resume")
    gain, baseline = (
        results()["verdict"]["gain"],
        json.loads(Path("run/source_only/results.json").read_text()),
    )
    assert (gain["images"], gain["adapted"]) == (4, pytest.approx(results()["metrics"]["mIoU"]))
    assert gain["source_only"] == pytest.approx(baseline["metrics"]["mIoU"])

    leaking = {"--val": moved["--source"], "--val-masks": moved["--source-masks"]}
    assert main(["judge", "run", *words(leaking)]) == 2
    assert "is also in the source" in capsys.readouterr().err
    for flag in leaking:
        min(Path(shutil.copytree(moved[flag], flag[2:])).iterdir()).unlink()
    assert mmuda.judge("run", "val", "val-masks")["verdict"]["gain"]["images"] == 3
    assert "On 3 labelled target images" in mmuda.report("run").read_text("utf-8")
    assert Path("run/iter_3.pth").read_bytes() == weights


def test_a_stopped_run_goes_on_from_its_stored_config_after_a_move(streets, monkeypatch):
    flags = streets | {"--size": "70x56"}
    with monkeypatch.context() as patch:
        patch.setattr(
            "mmuda.apis.adapt.make_baseline", lambda *_: signal.raise_signal(signal.SIGINT)
        )
        assert adapt(flags, NECK) == 130
    whole = runs.weights(Path("run"), 3)
    for name in ("iter_3.pth", "results.json"):
        Path("run", name).unlink()
    Path("my data").rename("moved")
    monkeypatch.delattr("mmuda.planner.new_run.make_plan")
    assert not adapt(
        {f: place.replace("my data", "moved") for f, place in flags.items()}, NECK, "--resume"
    )
    assert runs.same(runs.weights(Path("run"), 3), whole)


def test_videos_several_folders_and_the_front_door(root):
    scenes = [read_image(path) for path in sorted(root.glob("demo_streets/clear/train/images/*"))]
    for number, scene in enumerate(scenes):
        save(
            Path(
                "ab"[number // 3],
                ["cat", "dog", "Cat", "eel"][number % 2 + number // 3 * 2],
                f"{number}.png",
            ),
            scene,
        )
    rasters.video("films/clip.mp4", scenes[:3])
    tiny = {"model.backbone.width": 64, "model.backbone.depth": 1}
    done = mmuda.adapt(
        ["a", "b"], ["films", "a"], "run", iters=2, pretrained="none", cfg_options=tiny
    )
    assert sum("clip.mp4 (page" in name for name in done["verdict"]["to_label"]) == 3
    model = mmuda.load("run")
    assert model.classes == ["cat", "dog", "eel"]
    assert model("a/cat/0.png") == model(scenes[0]) == model(Image.fromarray(scenes[0]))
    assert sum(model.probabilities(scenes[0]).values()) == pytest.approx(1)
    mmuda.predict("run", "films", "out")
    rows = [row.split(",")[:2] for row in Path("out/predictions.csv").read_text().split()[1:]]
    assert rows == [[f"clip.mp4#{n}", name] for n, name in enumerate(model("films/clip.mp4"), 1)]

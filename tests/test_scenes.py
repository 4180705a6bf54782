"""From four-band 12-bit GeoTIFFs to predictions, on tiles, through every command."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import rasterio
import rasters
import tensorrt_support as tensorrt
import tifffile
from filelock import FileLock
from PIL import Image

import mmuda
from mmuda.cli import main
from mmuda.io.rasters import open_raster
from mmuda.runs.trained import Trained

NARROW = {"model.backbone.stem_channels": 8, "model.backbone.base_channels": 8}
NARROW |= {"model.neck.in_channels": [4, 8, 16, 32], "optim_wrapper.optimizer.lr": 3e-3}
QUICK = dict(pretrained="none", tile=(64, 48), cfg_options=NARROW)


@pytest.fixture(scope="session")
def trained(tmp_path_factory, worker_id):
    base = tmp_path_factory.getbasetemp()
    folder = (base if worker_id == "master" else base.parent) / "spots"
    with FileLock(f"{folder}.lock"), pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(folder / "cache"))
        if not (folder / "run/report.html").exists():
            mmuda.adapt(out=folder / "run", iters=160, **rasters.write_spots(folder), **QUICK)
    return folder


def results(run):
    return json.loads(Path(run, "results.json").read_text())


def test_objects_in_the_fourth_band_are_learnt_and_every_command_agrees(trained):
    run, metrics = trained / "run", results(trained / "run")["metrics"]
    assert results(run)["headline"] == "foreground_IoU"
    assert metrics["foreground_IoU"] == metrics["per_class"]["spot"] > 80
    assert results(run)["verdict"]["gain"]["adapted"] == pytest.approx(metrics["foreground_IoU"])
    assert results(run)["labelled_target_images"] == 0

    mmuda.predict(run, trained / "val", "out")
    scored = mmuda.score("out/masks", trained / "val masks", trained / "classes.txt")
    is_adapted = results(run)["chosen"]["model"] == "adapted"
    chosen = results(run if is_adapted else run / "source_only")["metrics"]
    assert chosen["foreground_IoU"] >= metrics["foreground_IoU"]
    assert scored["per_class"] == pytest.approx(chosen["per_class"])
    assert scored["per_class_dice"] == pytest.approx(chosen["per_class_dice"])
    (config,) = run.glob("*.py")
    assert mmuda.test(config, run, work_dir="tested", tta=True)["metrics"]["foreground_IoU"] > 80

    mmuda.export(run, "model.onnx")
    assert not tensorrt.unsupported("model.onnx")
    session, model = onnxruntime.InferenceSession("model.onnx"), mmuda.load(run)
    spec = json.loads(session.get_modelmeta().custom_metadata_map["input_spec"])
    assert spec == json.loads((run / "plan.json").read_text())["input_spec"]
    stored = open_raster(trained / "val/0.tif").read()
    assert np.array_equal(model(trained / "val/0.tif"), tifffile.imread("out/masks/0.tif"))
    for image in (stored, stored[:30, :70], stored[:48, :64]):
        (labels,), _ = session.run(None, {"image": image[None].astype(np.float32)})
        assert (labels == model(image)).mean() > 0.9995

    rasters.geotiff("gap/a.tif", np.pad(stored, ((9, 0), (0, 0), (0, 0))), nodata=0)
    for name, given in (("ours", run), ("exported", "model.onnx")):
        assert not main(["predict", str(given), "gap", "--out", name, "--objects"])
    assert np.array_equal(*(tifffile.imread(f"{f}/masks/a.tif") for f in ("ours", "exported")))
    assert Path("ours/summary.csv").read_text() == Path("exported/summary.csv").read_text()


def test_a_geotiff_gives_a_geotiff_and_windows_on_disk_give_the_same(trained, monkeypatch):
    pixels, mask = rasters.spots(9, level=1100, gain=1.6)
    pixels[:20] = 0
    rasters.geotiff("in/scene.tiff", pixels, nodata=0, tiled=True, blockxsize=32, blockysize=32)
    assert not main(["predict", str(trained / "run"), "in", "--out", "own", "--mask-values"])
    monkeypatch.setattr("mmuda.deploy.pages._READ_WHOLE", 0)
    monkeypatch.setattr("mmuda.models.rows._STRIP", 9000)
    monkeypatch.delattr("mmuda.io.tiffs.Tiff._page")
    mmuda.predict(trained / "run", "in", "ids")
    with rasterio.open("ids/masks/scene.tif") as ids, rasterio.open("own/masks/scene.tif") as own:
        assert (ids.crs, ids.transform) == (own.crs, own.transform) == tuple(rasters.PLACE.values())
        assert (ids.nodata, own.nodata) == (255, 254)
        assert (ids.read(1)[:20] == 255).all() and (own.read(1)[:20] == 254).all()
        assert np.array_equal(255 * ids.read(1)[20:], own.read(1)[20:])
        assert (ids.read(1)[20:] == mask[20:]).mean() > 0.99
    assert (
        Path("ids/overlays/scene.png").read_bytes() == Path("own/overlays/scene.png").read_bytes()
    )


def test_a_stack_gives_a_stack(trained):
    pages, masks = zip(
        *(rasters.spots(n, (40, 50), level=1100, gain=1.6) for n in range(3)), strict=True
    )
    tifffile.imwrite("stack.tif", np.moveaxis(pages, 3, 1), imagej=True, metadata={"axes": "ZCYX"})
    mmuda.predict(trained / "run", "stack.tif", "out")
    predicted = tifffile.imread("out/masks/stack.tif")
    assert predicted.shape == (3, 40, 50) and (predicted == masks).mean() > 0.99
    assert np.array_equal(mmuda.load(trained / "run")("stack.tif"), predicted)
    assert len(list(Path("out/overlays/stack").iterdir())) == 3


def test_other_bands_are_refused_and_another_range_can_be_given(trained, capsys):
    pixels, mask = rasters.spots(9, level=1100, gain=1.6)
    rasters.geotiff("rgb/a.tif", pixels[..., :3])
    assert main(["predict", str(trained / "run"), "rgb", "--out", "out"]) == 2
    assert "a.tif has 3 bands" in capsys.readouterr().err
    rasters.geotiff("floats/a.tif", pixels.astype("f4") / 4095)
    assert not main(["predict", str(trained / "run"), "floats", "--out", "out", "--range", "auto"])
    assert (tifffile.imread("out/masks/a.tif") == mask).mean() > 0.995


def test_a_finished_run_keeps_slim_snapshots_that_still_open(trained):
    *snapshots, last = sorted((trained / "run").glob("*.pth"), key=lambda path: int(path.stem[5:]))
    assert len(snapshots) == 1, "the start of the last stage"
    assert all(snapshot.stat().st_size < last.stat().st_size / 2 for snapshot in snapshots)
    assert Trained(snapshots[0]).meta["iteration"] == 120
    assert len(list((trained / "run/source_only").glob("*.pth"))) == 1
    with pytest.raises(mmuda.UserError, match=r"shares weights with iter_160\.pth"):
        Trained(shutil.copy(snapshots[0], "."))


def test_the_report_opens_with_the_worst_and_the_least_certain(trained):
    page = (trained / "run/report.html").read_text("utf-8")
    titles = [
        "The worst labelled images",
        "The least certain images",
        "Scores by class",
        "The plan",
    ]
    assert sorted(titles, key=page.index) == titles
    assert "Dice" in page and "foreground IoU" in page


def test_predicting_loads_no_runner(trained):
    code = "import sys, mmuda; mmuda.predict(*sys.argv[1:]); print('mmuda.engine' in sys.modules)"
    command = [sys.executable, "-c", code, trained / "run", trained / "val", "out"]
    assert subprocess.check_output(command, text=True).split()[-1] == "False"
    assert Image.open("out/overlays/0.png").size == (192, 160)

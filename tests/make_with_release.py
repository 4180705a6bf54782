"""Run by `test_release.py` with the released package on the path. It fills the current folder."""

import shutil
from pathlib import Path

import cv2
import numpy as np
import runs
import stand_ins

import mmuda
from mmuda import engine
from mmuda.cli import main
from mmuda.datasets.demo_scenes import write_scenes
from mmuda.engine.config import shipped_configs

TINY = ["--iters", "12", "--batch-size", "2", "--pretrained", "none", "--size", "84x56"]
TINY += ["--cfg-options", "model.backbone.width=64", "model.backbone.depth=1", "log_level=ERROR"]
TINY += ["train_cfg.stage2.guard.probe=2", "train_cfg.stage2.guard.max_overturned=1"]
TINY += ["train_cfg.stage2.guard.max_source_drop=1"]
CLEAR, HAZY = "data/demo_streets/clear/train", "data/demo_streets/hazy"
ADAPT = {
    "segmentation": [
        *("--source", f"{CLEAR}/images", "--source-masks", f"{CLEAR}/labels"),
        *("--classes", "classes.txt", "--target", f"{HAZY}/train/images"),
        *("--val", f"{HAZY}/val/images", "--val-masks", f"{HAZY}/val/labels"),
        *TINY,
        "model.neck.in_channels=64",
    ],
    "classification": ["--source", "photos", "--target", f"{HAZY}/train/images", *TINY],
}
# Its head aligns corners, and its masks are larger than its input.
RESNET = [*ADAPT["segmentation"][:8], "--backbone", "r18", "--size", "48x32", "--iters", "20"]
RESNET += ["--batch-size", "2", "--pretrained", "none", "--no-baseline", "--cfg-options"]
RESNET += ["model.backbone.stem_channels=8", "model.backbone.base_channels=8", "log_level=ERROR"]
RESNET += ["model.decode_head.in_channels=64", "optim_wrapper.optimizer.lr=0.002"]
SWEEP = ["sweep", "mine.py", "--seeds", "0", "--data-root", "data", "--iters", "2"]
SWEEP += ["--batch-size", "4", "--work-dir", "sweep"]
BENCHMARKS = ["bcdm_r101_gta5-to-cityscapes", "bcdm_r50_amazon-to-webcam"]
BENCHMARKS += ["alda_lenet_usps-to-mnist", "mic_mit-b0_camvid-day-to-dusk"]
BENCHMARKS += ["default_dinov2-s_camvid-day-to-dusk"]


def write_data():
    stand_ins.write_all(Path("data"))
    write_scenes(Path("data"), {("clear", "train"): 6, ("hazy", "train"): 6, ("hazy", "val"): 5})
    Path("classes.txt").write_text("\n".join("abcdefg"))
    for number, image in enumerate(sorted(Path(CLEAR, "images").iterdir())):
        Path("photos", "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        shutil.copy(image, Path("photos", "ab"[number % 2]))
    shutil.copytree(f"{HAZY}/val/images", "new")
    deep = cv2.imread(str(min(Path("new").iterdir()))).astype(np.uint16) * 200 + 99
    cv2.imwrite("new/16 bits.png", deep)
    cv2.imwrite("new/16 bits, grey.tif", deep[..., 1])
    Path("own_code.py").write_text("WEIGHT = 1\n")
    base = shipped_configs()["alda_lenet_usps-to-mnist"]
    engine.load_config(base, {"custom_imports.imports": ["own_code"]}).dump("mine.py")


if __name__ == "__main__":
    assert Path(mmuda.__file__).is_relative_to(Path.cwd()), "this is not the released package"
    write_data()
    for task, flags in (ADAPT | {"resnet": RESNET}).items():
        assert not main(["adapt", "--out", task, *flags])
        assert not main(["predict", task, "new", "--out", f"{task} predicted"])
    assert not main(SWEEP)
    for name in BENCHMARKS:
        runs.train(Path("data"), runs.shrunk(name), work_dir=name)

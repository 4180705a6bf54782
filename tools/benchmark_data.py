"""Measure reading, class statistics and scoring, on links to one GTA5 frame and its mask."""

import argparse
import os
import resource
import tempfile
import time
from pathlib import Path

from mmengine import Config, init_default_scope
from PIL import Image

from mmuda import engine
from mmuda.datasets.class_counts import class_counts
from mmuda.engine.domains import build_stream
from mmuda.process import tune_process
from mmuda.registry import DATASETS

CONFIG = "bcdm_r101_gta5-to-cityscapes"
CITYSCAPES_SIZE = (2048, 1024)


def link(file: Path, folder: Path, count: int, ending: str = ".png") -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(count):
        (folder / f"{number:05}{ending}").symlink_to(file.absolute())


def lay_out(root: Path, image: Path, mask: Path, frames: int, scored: int) -> Config:
    """A data root. Its Cityscapes is the same frame, enlarged."""
    link(image, root / "gta5/images", frames)
    link(mask, root / "gta5/labels", frames)
    Image.open(image).resize(CITYSCAPES_SIZE).save(root / "image.png")
    Image.open(mask).resize(CITYSCAPES_SIZE, Image.Resampling.NEAREST).save(root / "mask.png")
    city = root / "cityscapes"
    link(root / "image.png", city / "leftImg8bit/train/city", 8, "_leftImg8bit.png")
    link(root / "image.png", city / "leftImg8bit/val/city", scored, "_leftImg8bit.png")
    link(root / "mask.png", city / "gtFine/val/city", scored, "_gtFine_labelIds.png")
    options = {"data_root": str(root), "work_dir": str(root / "run"), "log_level": "WARNING"}
    cfg = engine.load_config(CONFIG, options)
    for domain in ("source", "target"):
        cfg.train_dataloader[domain].dataset.data_root = str(root)
    return cfg


def scoring(root: Path, image: Path, mask: Path) -> None:
    """With a small network, beside which any growth would show."""
    for count in (60, 600):
        cfg = lay_out(root / str(count), image, mask, 1, count)
        cfg.model.update(pretrained=None, decode_head=dict(in_channels=64))
        cfg.model.backbone.update(depth=18, stem_channels=8, base_channels=8, strides=(1, 2, 2, 2))
        cfg.test_dataloader.num_workers = 0
        engine.UDARunner.from_cfg(cfg).test()
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"Peak memory after scoring {count} images: {peak:.0f} MB", flush=True)


def reading(root: Path, image: Path, mask: Path) -> None:
    cfg = lay_out(root, image, mask, 8, 0)
    for domain in ("source", "target"):
        augment = cfg.train_cfg.stage2.get(f"{domain}_augment", ())
        stream = build_stream(domain, cfg.train_dataloader[domain], augment, seed=0)
        began = time.perf_counter()
        images = sum(len(batch["inputs"]) for batch in stream.batches(4, range(10)))
        rate = images / (time.perf_counter() - began)
        print(f"One worker reads and augments {rate:.1f} {domain} images a second", flush=True)


def statistics(root: Path, image: Path, mask: Path) -> None:
    dataset = DATASETS.build(lay_out(root, image, mask, 25_000, 0).train_dataloader.source.dataset)
    for state in ("first", "cached"):
        began = time.perf_counter()
        count = len(class_counts(dataset))
        print(f"Statistics of {count} masks, {state}: {time.perf_counter() - began:.1f} s")


def main() -> None:
    checks = {check.__name__: check for check in (scoring, reading, statistics)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=checks)
    parser.add_argument("image", type=Path, help="such as data/gta5/images/00001.png")
    parser.add_argument("mask", type=Path, help="such as data/gta5/labels/00001.png")
    options = parser.parse_args()
    init_default_scope("mmuda")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_CACHE_HOME"] = str(Path(folder, "cache"))
        checks[options.check](Path(folder, "data"), options.image, options.mask)


if __name__ == "__main__":
    tune_process()
    main()

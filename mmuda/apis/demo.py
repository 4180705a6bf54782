"""`mmuda demo`: source-only against BCDM on drawn scenes, through the usual train and test."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmuda import engine
from mmuda.datasets import demo_scenes, label_sets
from mmuda.engine.launch import require_one_process
from mmuda.evaluation.report.comparison import save_comparison
from mmuda.files import StrPath
from mmuda.runs.work_folder import locked, make_folder
from mmuda.utils.devices import on_device
from mmuda.utils.errors import Stopped, UserError

_METHODS = {"source_only": "source-only", "bcdm": "BCDM"}
_MARK = ".mmuda-demo"  # in the folders that the next demo may replace


@dataclass(frozen=True)
class DemoOutcome:
    results: dict[str, dict[str, Any]]  # each method's results.json
    picture: Path


def demo(
    out: StrPath = "work_dirs/demo",
    seed: int = 0,
    iters: int | None = None,
    device: str | None = None,
) -> DemoOutcome:
    """Train both into `out`, in place of an earlier demo there."""
    require_one_process("demo")
    make_folder(Path(out), "--out")
    try:
        with on_device(device), locked(Path(out), "--out"):
            return _run(Path(out), seed, iters)
    except Stopped as stop:  # Its advice is `--resume`, which the demo does not take.
        raise Stopped(stop.number, "The same command starts the demo anew.") from stop


def _run(out: Path, seed: int, iters: int | None) -> DemoOutcome:
    data_root = out / "data"
    scenes = data_root / demo_scenes.FOLDER
    _claim([scenes, *(out / method for method in _METHODS)])
    demo_scenes.write_scenes(data_root)

    results, columns = {}, {}
    for method, title in _METHODS.items():
        config, work_dir = f"{method}_tiny_demo-clear-to-hazy", out / method
        places: dict[str, Any] = dict(work_dir=work_dir, data_root=data_root)
        results[method] = engine.train(config, seed=seed, iters=iters, **places)
        masks = work_dir / "masks"
        engine.test(config, work_dir, out=masks, cfg_options={"log_level": "WARNING"}, **places)
        columns[f"{title}, {results[method]['metrics']['mIoU']:.1f} mIoU"] = masks

    val, picture = scenes / "hazy" / "val", out / "comparison.png"
    images = sorted((val / "images").iterdir())[:4]
    palette = list(label_sets.DEMO.values())
    save_comparison(picture, images, columns | {"truth": val / "labels"}, palette)
    return DemoOutcome(results, picture)


def _claim(folders: list[Path]) -> None:
    """Empty the folders, unless one holds anything but an earlier demo."""
    for folder in folders:
        if folder.is_dir() and any(folder.iterdir()) and not (folder / _MARK).exists():
            raise UserError(f"{folder} holds files that are not the demo's. Give another --out.")
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)
        make_folder(folder, "--out")
        (folder / _MARK).touch()

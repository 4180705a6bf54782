"""`mmuda distill`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine import Config

from mmuda import engine
from mmuda.adapting.concluding import conclude
from mmuda.adapting.resuming import stored_config
from mmuda.adapting.students import TEACHER, student_config
from mmuda.assessing.probe import Probe
from mmuda.assessing.selecting import metrics_of
from mmuda.datasets.configs import dataset_configs
from mmuda.datasets.taught import taught_file
from mmuda.datasets.transforms import LoadImage
from mmuda.devices import on_device
from mmuda.engine.launch import require_one_process
from mmuda.engine.options import resolve_config
from mmuda.errors import UserError
from mmuda.files import StrPath, replacing, write_json
from mmuda.models.feature_cache import sharing_features
from mmuda.progress import tracked
from mmuda.registry import DATASETS
from mmuda.storage.places import Paths, places_of
from mmuda.storage.results import RESULTS, holds_training_run, read_results
from mmuda.storage.trained import Trained
from mmuda.storage.work_folder import locked, make_folder

_LABELS = "taught"  # the sub-folder with the teacher's predictions


def distill(
    run: StrPath,
    out: StrPath,
    *,
    backbone: str | None = None,
    resume: bool = False,
    device: str | None = None,
    moved: Mapping[str, Paths] | None = None,
    track: str | None = None,
    **train_options: Any,
) -> dict[str, Any]:
    """Teach a small network the run's predictions on its target, and any true labels that it has.

    Args:
        run: the teacher's work folder or checkpoint. It is only read.
        out: the student's work folder.
        backbone: "r18" or "mobilenetv3". By default a segmentor gets the first, and a classifier
            the second.
        moved: the `target`, `val` and other folders of `adapt`, if they have moved.
        **train_options: `iters`, `seed` and the other options of `mmuda.train`.

    Returns:
        What is in the student's `results.json`. Under `teacher`, it has the teacher's scores.

    Raises:
        UserError: if the run's data cannot be read, or `out` holds another run.

    Examples:
        >>> mmuda.distill("run", "small")
    """
    require_one_process("distill")
    out = Path(out)
    with on_device(device), sharing_features(keep=True):
        teacher = Probe(Trained(run, cached=True))
        teacher.trained.relocate(places_of(**moved or {}))
        if out.resolve().is_relative_to(teacher.trained.path.parent.resolve()):
            raise UserError(f"`distill` leaves {run} as it is. Give an --out outside it.")
        cfg = student_config(teacher.trained, backbone, out.resolve() / _LABELS)
        if holds_training_run(out):
            if not resume or stored_config(out).get(TEACHER) != cfg[TEACHER]:
                cure = "Give another --out" + ", or add --resume" * (not resume)
                raise UserError(f"{out} already holds a run. {cure}.")
            cfg = stored_config(out)
        resolve_config(cfg, **train_options)  # It refuses wrong options before the slow part.
        make_folder(out, "--out")
        with locked(out, "--out"):
            _label_the_target(teacher, cfg, out / _LABELS)
        cfg.progress_bars = True
        results = engine.train(cfg, work_dir=out, resume=resume, track=track, **train_options)
        with locked(out, "--out"):
            results["teacher"] = _about(teacher)
            write_json(out / RESULTS, results)
            return conclude([Probe(Trained(out))], rescore=False)


@torch.no_grad()
def _label_the_target(teacher: Probe, cfg: Config, folder: Path) -> None:
    target, model = teacher.data.target, teacher.trained.model
    loader = cfg.train_dataloader.target.to_dict()
    for dataset in dataset_configs(loader):
        dataset.setdefault("data_root", cfg.data_root)
    as_student_sees = DATASETS.build(loader["dataset"])
    for index in tracked(range(len(target)), "The teacher labels the target"):
        file = taught_file(folder, LoadImage()(as_student_sees.get_data_info(index))["img"])
        if file.is_file():
            continue
        (output,) = model.test_step(*teacher.batches(target, [index]))
        if model.task == "segmentation":
            labels = output.pred_sem_seg.data[0].byte()
        else:
            labels = output["scores"].argmax()
        with replacing(file, durable=False) as scratch, scratch.open("wb") as stream:
            np.savez_compressed(stream, labels=labels.cpu().numpy())


def _about(teacher: Probe) -> dict[str, Any]:
    path = teacher.trained.path
    results = read_results(path.parent)
    metrics = results.get("metrics") if results.get("checkpoint") == path.name else None
    if not metrics and teacher.data.val:
        metrics = metrics_of(teacher)
    return {"checkpoint": str(path.resolve()), "metrics": metrics}

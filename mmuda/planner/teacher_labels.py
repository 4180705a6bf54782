"""The labels that a teacher gives the target, and how well a student has learnt them."""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine import Config

from mmuda.datasets.configs import dataset_configs
from mmuda.datasets.taught import TAUGHT_FILES, LoadTaught, taught_file
from mmuda.datasets.transforms import LoadImage
from mmuda.evaluation.bootstrap import Tallies
from mmuda.evaluation.probe import Probe
from mmuda.files import replacing
from mmuda.io.masks import IGNORE
from mmuda.io.names import foreground
from mmuda.registry import DATASETS
from mmuda.utils.progress import tracked

_SIGNATURE = "teacher.sha256"  # beside the labels: the digest of the checkpoint that gave them
_COMPARED = {"segmentation": 48, "classification": 1000}  # images
_RARE = 0.02  # of the mean class's size. A teacher's stray pixels are no class to learn.


def checkpoint_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def teacher_of(folder: Path) -> str | None:
    """The digest of the teacher whose labels are in `folder`, if that is known."""
    return (folder / _SIGNATURE).read_text("ascii") if (folder / _SIGNATURE).is_file() else None


def label_the_target(teacher: Probe, digest: str, cfg: Config, folder: Path) -> None:
    """Labels that are in `folder` already are kept only if this very teacher gave them."""
    if teacher_of(folder) != digest:
        for file in folder.glob(TAUGHT_FILES):
            file.unlink()
        with replacing(folder / _SIGNATURE) as scratch:
            scratch.write_text(digest, "ascii")
    loader = cfg.train_dataloader.target.to_dict()
    for dataset in dataset_configs(loader):
        dataset.setdefault("data_root", cfg.data_root)
    as_student_sees = DATASETS.build(loader["dataset"])
    for index in tracked(range(len(teacher.data.target)), "The teacher labels the target"):
        file = taught_file(folder, LoadImage()(as_student_sees.get_data_info(index))["img"])
        if not file.is_file():
            with replacing(file, durable=False) as scratch, scratch.open("wb") as stream:
                np.savez_compressed(stream, labels=_predicted(teacher, index))


def agreement(student: Probe, folder: Path) -> float:
    """Its score on the target with the teacher's labels as the truth, in percent.

    It is the mean over the teacher's classes of a classifier's accuracy or a segmentor's IoU. The
    background counts only if the teacher finds nothing else.
    """
    classes, segments = student.trained.classes, student.trained.task == "segmentation"
    tallies = Tallies(_beside_taught(student, folder), len(classes), foreground(classes))
    sizes = tallies.totals()[2]
    counted = tallies.labelled_classes()
    if segments and not tallies.lacks_objects("mIoU"):
        counted = np.intersect1d(counted, foreground(classes))
    counted = counted[sizes[counted] >= _RARE * sizes[counted].mean()]
    return float(tallies.scores("mIoU" if segments else "accuracy")[1][counted].mean())


def _beside_taught(student: Probe, folder: Path) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    target = student.data.target
    chosen = student.chosen(target, _COMPARED[student.trained.task])
    for index in tracked(chosen, "Comparing the student with its teacher"):
        taught: Any = LoadTaught(str(folder))(LoadImage()(target.get_data_info(index)))
        predicted = _predicted(student, index)
        if student.trained.task == "segmentation":
            counted = taught["gt_seg_map"] != IGNORE
            pair = predicted[counted], taught["gt_seg_map"][counted]
            table = student.trained.label_table
            yield (table.members[pair[0]].T, table.members[pair[1]].T) if table else pair
        else:
            yield predicted[None], np.array([taught["labels"]])


@torch.no_grad()
def _predicted(probe: Probe, index: int) -> np.ndarray:
    """The mask of labels, or the class, of a target image."""
    (output,) = probe.trained.model.test_step(*probe.batches(probe.data.target, [index]))
    if probe.trained.task == "segmentation":
        return output.get("pred_labels", output.pred_sem_seg).data[0].byte().cpu().numpy()
    return output["scores"].argmax().cpu().numpy()

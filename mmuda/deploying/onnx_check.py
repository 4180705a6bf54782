"""Holding an ONNX file to what `predict` gives."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import compress
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
import torch

from mmuda.datasets.images import read_image
from mmuda.deploying.predictor import Predictor
from mmuda.deploying.run_data import RunData, spread
from mmuda.deploying.trained import Trained
from mmuda.errors import UserError, some
from mmuda.files import IMAGE_ENDINGS, list_files

_LEAST_AGREEMENT = 0.995
_LEAST_PIXELS = 20  # a class with fewer may be lost to rounding
_LONGEST_SIDE = 1024
_TIE = 0.02  # of probability: two resamplers differ by a grey level


def sample_images(trained: Trained, folder: Path | None) -> tuple[list[np.ndarray], str]:
    """Some RGB images, and where they are from."""
    count = 3 if trained.task == "segmentation" else 16
    if folder:
        files = list_files(folder, IMAGE_ENDINGS)
        if not files:
            raise UserError(f"--images {folder} has no images.")
        return [read_image(folder / files[i]) for i in spread(len(files), count)], str(folder)
    with suppress(UserError):  # a checkpoint may travel without its data
        target = RunData(trained).target
        infos = map(target.get_data_info, spread(len(target), count))
        return [read_image(info["img_path"]) for info in infos], "the run's target"
    blobs = np.random.default_rng(0).integers(256, size=(count, 9, 12, 3), dtype=np.uint8)
    return [cv2.resize(blob, (320, 240)) for blob in blobs], "drawn images"


def check_onnx(
    path: Path, trained: Trained, images: Sequence[np.ndarray], size: tuple[int, int] | None
) -> float:
    """The least share of equal labels, at the images' own size and at another."""
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    predictor = Predictor(trained)
    if size:
        preparation = predictor.preparation
        preparation.size, preparation.limits, preparation.crop = size, None, None
    agreements = []
    for stretch in [(1, 1)] if size else [(1, 1), (0.87, 0.71)]:
        ours, theirs = [], []
        for image in images:
            scale = min(_LONGEST_SIDE / max(image.shape), 1) * np.array(stretch)
            image = cv2.resize(image, (size or np.ceil(image.shape[:2] * scale).astype(int))[::-1])
            given = predictor.inputs(image).numpy() if size else image[None]
            labels = np.asarray(session.run(["labels"], {"image": given})[0]).ravel()
            theirs.append(labels)
            ours.append(_expected(predictor, image, labels))
        agreements.append(_compare(np.concatenate(ours), np.concatenate(theirs), trained.classes))
    return min(agreements)


@torch.no_grad()
def _expected(predictor: Predictor, image: np.ndarray, labels: np.ndarray) -> np.ndarray:
    if predictor.trained.task == "segmentation":
        return predictor.segment(image).ravel()
    scores = predictor.trained.model(predictor.inputs(image))[0].numpy()
    return labels if scores.max() - scores[labels[0]] < _TIE else scores.argmax(keepdims=True)


def _compare(ours: np.ndarray, theirs: np.ndarray, classes: Sequence[str]) -> float:
    agreement = float((ours == theirs).mean())
    counts = [np.bincount(ids, minlength=len(classes)) for ids in (ours, theirs)]
    lost = list(compress(classes, (counts[0] >= _LEAST_PIXELS) & (counts[1] == 0)))
    if agreement < _LEAST_AGREEMENT or lost:
        raise UserError(
            f"The ONNX model agrees with `predict` on {agreement:.2%} of labels, and loses "
            f"{some(lost) or 'no class'}; it needs {_LEAST_AGREEMENT:.1%} and every class. It was "
            "not written. A fixed --size may help."
        )
    return agreement

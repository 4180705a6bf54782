"""Holding an ONNX file to what `predict` gives."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import compress
from pathlib import Path
from timeit import timeit

import cv2
import numpy as np
import onnxruntime
import torch

from mmuda.deploy.onnx_graph import labels_of, takes_stored_values
from mmuda.deploy.predictor import Predictor
from mmuda.io.images import read_image
from mmuda.io.listing import STILL_ENDINGS, images_in
from mmuda.io.rasters import open_raster
from mmuda.runs.input_spec import InputSpec
from mmuda.runs.run_data import RunData, spread
from mmuda.runs.trained import Trained
from mmuda.utils.errors import UserError, some

DRAWN = "drawn images"
_LEAST_AGREEMENT = 0.995
LEAST_PIXELS = 20  # a class with fewer may be lost to rounding
_LONGEST_SIDE = 1024
_TIE = 0.02  # of probability: two resamplers differ by a grey level


def sample_images(
    trained: Trained, folder: Path | None, count: int | None = None
) -> tuple[list[np.ndarray], str]:
    """Some images in the form that the file takes, and where they are from."""
    count, spec = count or (3 if trained.task == "segmentation" else 16), trained.input_spec
    if folder:
        files = images_in(folder, STILL_ENDINGS)
        if not files:
            raise UserError(f"--images {folder} has no images.")
        return [_read(folder / files[i], 0, spec) for i in spread(len(files), count)], str(folder)
    with suppress(UserError):  # a checkpoint may travel without its data
        target = RunData(trained).target
        infos = map(target.get_data_info, spread(len(target), count))
        return [
            _read(Path(i["img_path"]), i.get("page", 0), spec) for i in infos
        ], "the run's target"
    return [_drawn(seed, spec) for seed in range(count)], DRAWN


def check_onnx(
    path: Path, trained: Trained, images: Sequence[np.ndarray], size: tuple[int, int] | None
) -> float:
    """The least share of equal labels, at the images' own size and at another."""
    session, predictor = open_onnx(path), _predictor(trained, size)
    agreements = []
    for stretch in [(1, 1)] if size else [(1, 1), (0.87, 0.71)]:
        ours, theirs = [], []
        for image in images:
            scale = min(_LONGEST_SIDE / max(image.shape), 1) * np.array(stretch)
            image = _resampled(image, size or np.ceil(image.shape[:2] * scale).astype(int).tolist())
            labels = onnx_labels(session, onnx_inputs(trained, [image], size)[0])
            theirs.append(labels)
            ours.append(_expected(predictor, image, labels, prepared=bool(size)))
        agreements.append(_compare(np.concatenate(ours), np.concatenate(theirs), trained.classes))
    return min(agreements)


def open_onnx(file: Path | bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    return onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])


def onnx_labels(session: onnxruntime.InferenceSession, given: np.ndarray) -> np.ndarray:
    return np.asarray(session.run(["labels"], {"image": given})[0]).ravel()


def onnx_inputs(
    trained: Trained, images: Sequence[np.ndarray], size: tuple[int, int] | None
) -> list[np.ndarray]:
    """Each of `sample_images` as a batch of one."""
    if size:
        return [_predictor(trained, size).inputs(image).numpy() for image in images]
    dtype = np.float32 if takes_stored_values(trained.input_spec) else np.uint8
    return [image[None].astype(dtype) for image in images]


def time_onnx(path: Path, inputs: Sequence[np.ndarray]) -> float:
    """The median number of milliseconds for an image, after one to warm up."""
    session = open_onnx(path)
    runs = [
        timeit(partial(onnx_labels, session, given), number=1) for given in [inputs[0], *inputs]
    ]
    return round(1000 * float(np.median(runs[1:])), 2)


def _predictor(trained: Trained, size: tuple[int, int] | None) -> Predictor:
    spec = trained.input_spec
    if spec.scaling:  # The file leaves these to its caller.
        frame = () if size else spec.frame
        spec = replace(spec, scaling=replace(spec.scaling, by_volume=(), frame=frame))
    if takes_stored_values(spec):
        assert spec.scaling
        # The arrays hold floats whatever the files did, and only unsigned types mark all bands.
        dtype = "uint16" if spec.scaling.dtype == "uint8" else spec.scaling.dtype
        spec = replace(spec, scaling=replace(spec.scaling, dtype=dtype))
    return Predictor(
        trained, spec=replace(spec, size=size, limits=None, crop=None) if size else spec
    )


def _read(path: Path, page: int, spec: InputSpec) -> np.ndarray:
    if spec.scaling is None:
        return read_image(path)
    raster = open_raster(path)
    stored = raster.read(page, (0, 0, *_kept(raster.size, spec)))
    if not takes_stored_values(spec):
        return replace(spec.scaling, inverts=False)(stored, raster).clip(0, 255).astype(np.uint8)
    spec.scaling.selected(stored, raster)  # It refuses a file with other bands.
    bands = np.arange(spec.scaling.stored_bands) % max(raster.bands, 1)
    return stored[..., bands]


def _kept(size: Sequence[int], spec: InputSpec) -> tuple[int, int]:
    """How much of an image is used. Where it is not shrunk, the work grows with its area."""
    most = (_LONGEST_SIDE, _LONGEST_SIDE) if spec.windows else size
    if spec.resizes and spec.frame:
        most = spec.frame
    return min(size[0], most[0]), min(size[1], most[1])


def _drawn(seed: int, spec: InputSpec) -> np.ndarray:
    scaling, rng = spec.scaling, np.random.default_rng(seed)
    size = _kept((240, 320), spec)[::-1]
    if scaling is None or not takes_stored_values(spec):
        return cv2.resize(rng.integers(256, size=(9, 12, 3), dtype=np.uint8), size)
    blobs = rng.uniform(min(scaling.low), max(scaling.high), (9, 12, scaling.stored_bands))
    return np.atleast_3d(cv2.resize(blobs, size)).astype(scaling.dtype)


def _resampled(image: np.ndarray, size: Sequence[int]) -> np.ndarray:
    """By nearest neighbour, which keeps any type and any no-data value."""
    rows, columns = (
        np.arange(new) * old // new for old, new in zip(image.shape, size, strict=False)
    )
    return image[rows[:, None], columns]


def _expected(
    predictor: Predictor, image: np.ndarray, labels: np.ndarray, prepared: bool
) -> np.ndarray:
    if predictor.trained.task == "segmentation":
        if prepared:
            return (
                labels_of(predictor.trained.model, predictor.logits(image)[None])[0].numpy().ravel()
            )
        return (predictor.layers if predictor.layered_classes else predictor.segment)(image).ravel()
    scores = predictor.probabilities(image).numpy()
    return labels if scores.max() - scores[labels[0]] < _TIE else scores.argmax(0, keepdims=True)


def _compare(ours: np.ndarray, theirs: np.ndarray, classes: Sequence[str]) -> float:
    agreement = float((ours == theirs).mean())
    counts = [np.bincount(ids, minlength=len(classes))[: len(classes)] for ids in (ours, theirs)]
    lost = list(compress(classes, (counts[0] >= LEAST_PIXELS) & (counts[1] == 0)))
    if agreement < _LEAST_AGREEMENT or lost:
        raise UserError(
            f"The ONNX model agrees with `predict` on {agreement:.2%} of labels, and loses "
            f"{some(lost) or 'no class'}; it needs {_LEAST_AGREEMENT:.1%} and every class. It was "
            "not written. A fixed --size may help."
        )
    return agreement

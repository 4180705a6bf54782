"""An ONNX file with 8-bit weights and activations."""

import logging
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx
from onnxruntime import quantization
from sklearn.metrics import jaccard_score

from mmuda.deploy import onnx_check
from mmuda.runs.trained import Trained
from mmuda.utils.errors import UserError

_IMAGES = {"segmentation": 16, "classification": 128}  # Half calibrate, and half check.
_LEAST_AGREEMENT = 0.9  # the mean IoU over classes, or a classifier's fraction of equal labels


class _Images(quantization.CalibrationDataReader):
    def __init__(self, inputs: Sequence[np.ndarray]) -> None:
        self._feeds = ({"image": given} for given in inputs)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._feeds, None)


def quantise(
    path: Path, trained: Trained, folder: Path | None, size: tuple[int, int] | None
) -> dict[str, Any]:
    """Replace the float file. Returns the new `agreement`, and the `int8_agreement` with it."""
    images, origin = onnx_check.sample_images(trained, folder, _IMAGES[trained.task])
    if origin == onnx_check.DRAWN:
        raise UserError(
            "--int8 calibrates on target images, and the run's are gone. Give --images."
        )
    inputs, model = onnx_check.onnx_inputs(trained, images, size), onnx.load(path, "protobuf")
    calibrating, checking = inputs[::2], inputs[1::2] or inputs
    before, layers = _labels(path, checking), _layers_of(model.graph)
    with TemporaryDirectory() as scratch, _without_advice():
        onnx.save(model, original := Path(scratch, "float.onnx"))
        quantization.quantize_static(
            original,
            quantised := Path(scratch, "int8.onnx"),
            _Images(calibrating),
            nodes_to_quantize=layers,
            per_channel=True,
            activation_type=quantization.QuantType.QInt8,
            # TensorRT takes only int8 with a zero point of 0, so the biases stay floats.
            extra_options=dict(ActivationSymmetric=True, QuantizeBias=False),
            reduce_range=True,  # Full 8-bit products overflow on x86 processors without VNNI.
        )
        model = onnx.load(quantised)
    _keep_shortcuts_exact(model.graph, layers)
    path.write_bytes(model.SerializeToString())
    after = _labels(path, checking)
    agreement = overlap = float((before == after).mean())
    if trained.task == "segmentation":
        counts = np.bincount(np.concatenate([before, after]))
        common = np.flatnonzero(counts >= 2 * onnx_check.LEAST_PIXELS)
        overlap = float(jaccard_score(before, after, labels=common, average="macro"))
    if overlap < _LEAST_AGREEMENT:
        raise UserError(
            f"The int8 model agrees with the float one by {overlap:.0%}, where it needs "
            f"{_LEAST_AGREEMENT:.0%}, so it was not written. Export without --int8, or quantise a "
            "student of `mmuda distill --backbone r18`."
        )
    return {"agreement": agreement, "int8_agreement": overlap}


@contextmanager
def _without_advice() -> Iterator[None]:
    """onnxruntime advises a preprocessing step, which our users could not take."""

    def is_other(record: logging.LogRecord) -> bool:
        return "pre-processing before quantization" not in record.getMessage()

    logging.root.addFilter(is_other)
    try:
        yield
    finally:
        logging.root.removeFilter(is_other)


def _labels(path: Path, inputs: Sequence[np.ndarray]) -> np.ndarray:
    session = onnx_check.open_onnx(path)
    return np.concatenate([onnx_check.onnx_labels(session, given) for given in inputs])


def _layers_of(graph: onnx.GraphProto) -> list[str]:
    """All but the last. Resizing and scaling must stay exact."""
    weights = {tensor.name for tensor in graph.initializer}
    convolutions = [node for node in graph.node if node.op_type in ("Conv", "Gemm")]
    layers = [node.name for node in convolutions[:-1] if node.input[1] in weights]
    if not layers:
        raise UserError("This network has no convolution that --int8 could quantise.")
    return layers


def _keep_shortcuts_exact(graph: onnx.GraphProto, layers: Collection[str]) -> None:
    """Where a layer's input was rounded, let the other nodes read the float tensor again.

    On x86, onnxruntime runs a layer in int8 only if no other node reads its rounded input.
    """
    results = {name for node in graph.node if node.name in layers for name in node.output}
    floats = {n.output[0]: n.input[0] for n in graph.node if n.op_type == "QuantizeLinear"}
    originals = {
        node.output[0]: floats[node.input[0]]
        for node in graph.node
        if node.input and node.input[0] in floats and floats[node.input[0]] not in results
    }
    for node in graph.node:
        if node.name not in layers:
            node.input[:] = [originals.get(name, name) for name in node.input]

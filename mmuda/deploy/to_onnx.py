"""A trained model as one ONNX file."""

import io
import json
import logging
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import onnx
import torch
from google.protobuf.message import DecodeError
from torch import Tensor

import mmuda
from mmuda.deploy.int8 import quantise
from mmuda.deploy.onnx_check import check_onnx, onnx_inputs, sample_images, time_onnx
from mmuda.deploy.onnx_graph import Graph, takes_stored_values
from mmuda.models.adapters import merge_adapters
from mmuda.runs.trained import Trained
from mmuda.utils.errors import UserError

_NAMES: dict[str, Any] = dict(
    input_names=["image"], output_names=["labels", "confidence"], verbose=False
)


def write_onnx(
    trained: Trained,
    path: Path,
    size: tuple[int, int] | None,
    images: Path | None,
    int8: bool = False,
) -> dict[str, Any]:
    """`size` is a height and width. Raises UserError if the file fails its check."""
    samples, origin = sample_images(trained, images)
    exported = Trained(trained.path, "cpu")  # `trained` stays as `predict` has it
    model = exported.model.to(memory_format=torch.contiguous_format)
    merge_adapters(model)
    model.channels_last = model.fuse_heads = False
    graph = Graph(model, exported.input_spec, prepares=not size).eval().requires_grad_(False)
    onnx_model = to_onnx_model(graph, size)
    for node in onnx_model.graph.node:  # They hold stack traces, with this machine's paths.
        node.ClearField("metadata_props")
        node.ClearField("doc_string")
    onnx.helper.set_model_props(onnx_model, _metadata(trained, size))
    path.write_bytes(onnx_model.SerializeToString())
    outcome = {"checked_on": origin, "agreement": check_onnx(path, trained, samples, size)}
    if int8:
        outcome |= quantise(path, trained, images, size)
    return outcome | {"milliseconds": time_onnx(path, onnx_inputs(trained, samples, size))}


def has_same_graph(earlier: Path, path: Path) -> bool:
    """Whether `earlier` is this export too, though another version of mmuda may have written it."""
    with suppress(OSError, DecodeError):
        old, new = (onnx.load_from_string(file.read_bytes()) for file in (earlier, path))
        keys = [{entry.key for entry in model.metadata_props} for model in (old, new)]
        return bool(old.graph == new.graph and keys[0] <= keys[1])
    return False


def to_onnx_model(graph: Graph, size: tuple[int, int] | None) -> onnx.ModelProto:
    spec = graph.spec
    axes = dict(enumerate(["images"] if size else ["images", "height", "width"]))
    # The example's sides are unlike each other and hold several windows, so none is taken as fixed.
    height, width = spec.windows.size if spec.windows and not spec.resizes else (100, 100)
    example = torch.zeros(2, 2 * height + 1, 2 * width + 13, 3, dtype=torch.uint8)
    if size:
        example = torch.zeros(2, len(spec.mean), *size)
    elif spec.scaling and takes_stored_values(spec):
        example = torch.zeros(*example.shape[:3], spec.scaling.stored_bands)
    # Before PyTorch 2.11, `torch.export` cannot resize to a size that varies. Since then, it takes
    # minutes to reason about the windows of an image whose aspect ratio is kept.
    keeps_ratio = spec.limits or (spec.size and spec.frame)
    traces = torch.__version__ < "2.11" or bool(spec.windows and keeps_ratio)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            model = (_traced if traces else _exported)(graph, example, axes)
    except torch.onnx.OnnxExporterError as error:
        reason = str(error.__cause__ or error).strip().partition("\n")[0]
        raise UserError(
            f"PyTorch cannot export this network: {reason}\nA fixed --size may help."
        ) from error
    for axis, name in axes.items():
        model.graph.input[0].type.tensor_type.shape.dim[axis].dim_param = name
    return model


def _exported(graph: Graph, example: Tensor, axes: dict[int, str]) -> onnx.ModelProto:
    free = dict.fromkeys(axes, torch.export.Dim.DYNAMIC)
    program: Any = torch.onnx.export(
        graph, (example,), dynamic_shapes=(free,), dynamo=True, opset_version=18, **_NAMES
    )
    return program.model_proto


def _traced(graph: Graph, example: Tensor, axes: dict[int, str]) -> onnx.ModelProto:
    file: Any = io.BytesIO()
    torch.onnx.export(
        graph,
        (example,),
        file,
        dynamic_axes={"image": axes},
        dynamo=False,
        opset_version=17,
        **_NAMES,
    )
    return onnx.load_from_string(file.getvalue())


def _metadata(trained: Trained, size: tuple[int, int] | None) -> dict[str, str]:
    spec = trained.input_spec
    values: dict[str, Any] = {"classes": trained.classes, "input_spec": spec.to_dict()}
    if trained.task == "segmentation":
        own = trained.meta.get("mask_values") or list(range(len(trained.classes)))
        values |= {"mask_values": own, "palette": trained.palette}
    if trained.label_table:
        values["label_table"] = trained.label_table.to_dict()
    if size:
        channels = {1: "grey", 3: "BGR" if spec.is_bgr else "RGB"}.get(len(spec.mean), "bands")
        values["input"] = {"channels": channels, "mean": spec.mean, "std": spec.std}
    texts = {key: json.dumps(value, ensure_ascii=False) for key, value in values.items()}
    return texts | {"task": trained.task, "mmuda": mmuda.__version__}

"""A trained model as one ONNX file."""

import json
import logging
import warnings
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

import mmuda
from mmuda.deploying.onnx_check import check_onnx, sample_images
from mmuda.deploying.onnx_graph import Graph, takes_stored_values
from mmuda.errors import UserError
from mmuda.files import replacing
from mmuda.models.adapters import merge_adapters
from mmuda.storage.trained import Trained


def write_onnx(
    trained: Trained, path: Path, size: tuple[int, int] | None, images: Path | None
) -> dict[str, Any]:
    """`size` is a height and width. The file appears only if it passes its check."""
    samples, origin = sample_images(trained, images)
    exported = Trained(trained.path, "cpu")  # `trained` stays as `predict` has it
    model = exported.model.to(memory_format=torch.contiguous_format)
    merge_adapters(model)
    model.channels_last = model.fuse_heads = False
    spec, free = exported.input_spec, torch.export.Dim.DYNAMIC
    axes = dict.fromkeys(range(1 if size else 3), free)
    # The example's sides are unlike each other and hold several windows, so none is taken as fixed.
    height, width = spec.windows.size if spec.windows and not spec.resizes else (100, 100)
    example = torch.zeros(2, 3 * height + 1, 4 * width + 3, 3, dtype=torch.uint8)
    if size:
        example = torch.zeros(2, len(spec.mean), *size)
    elif spec.scaling and takes_stored_values(spec):
        example = torch.zeros(*example.shape[:3], spec.scaling.stored_bands)
    graph = Graph(model, spec, prepares=not size).eval().requires_grad_(False)
    program = _trace(graph, example, axes)
    shape = program.model.graph.inputs[0].shape
    program.rename_axes({shape[axis]: ("images", "height", "width")[axis] for axis in axes})
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    program.model.metadata_props.update(_metadata(trained, size))
    with replacing(path) as scratch:
        program.save(scratch, external_data=False)
        return {"checked_on": origin, "agreement": check_onnx(scratch, trained, samples, size)}


def _trace(graph: Graph, example: Tensor, axes: dict[int, Any]) -> Any:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            return torch.onnx.export(
                graph,
                (example,),
                input_names=["image"],
                output_names=["labels", "confidence"],
                dynamic_shapes=(axes,),
                opset_version=18,
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        reason = str(error.__cause__ or error).strip().partition("\n")[0]
        raise UserError(
            f"PyTorch cannot export this network: {reason}\nA fixed --size may help."
        ) from error


def _metadata(trained: Trained, size: tuple[int, int] | None) -> dict[str, str]:
    spec = trained.input_spec
    values: dict[str, Any] = {"classes": trained.classes, "input_spec": spec.to_dict()}
    if trained.task == "segmentation":
        own = trained.meta.get("mask_values") or list(range(len(trained.classes)))
        values |= {"mask_values": own, "palette": trained.palette}
    if size:
        channels = {1: "grey", 3: "BGR" if spec.is_bgr else "RGB"}.get(len(spec.mean), "bands")
        values["input"] = {"channels": channels, "mean": spec.mean, "std": spec.std}
    texts = {key: json.dumps(value, ensure_ascii=False) for key, value in values.items()}
    return texts | {"task": trained.task, "mmuda": mmuda.__version__}

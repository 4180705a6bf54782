"""A trained model as one ONNX file."""

import json
import logging
import warnings
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import mmuda
from mmuda.deploying.onnx_check import check_onnx, sample_images
from mmuda.deploying.preparing import Preparation
from mmuda.deploying.trained import Trained
from mmuda.errors import UserError
from mmuda.files import replacing
from mmuda.models.adapters import merge_adapters


class Graph(nn.Module):
    """What the file computes. With no `preparation`, its input is already the network's."""

    def __init__(self, model: Any, preparation: Preparation | None) -> None:
        super().__init__()
        self.model, self.preparation = model, preparation

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        inputs = self.preparation(image) if self.preparation else image
        if self.model.task == "classification":
            scores = self.model(inputs)
        else:
            logits = self.model.encode_decode(inputs, [])
            if self.preparation:
                logits = F.interpolate(logits, image.shape[1:3], mode="bilinear")
            scores = logits.softmax(1)
        confidence, labels = scores.max(1)
        return labels, confidence


def write_onnx(
    trained: Trained, path: Path, size: tuple[int, int] | None, images: Path | None
) -> dict[str, Any]:
    """`size` is a height and width. The file appears only if it passes its check."""
    samples, origin = sample_images(trained, images)
    exported = Trained(trained.path, "cpu")  # `trained` stays as `predict` has it
    model = exported.model.to(memory_format=torch.contiguous_format)
    merge_adapters(model)
    model.channels_last = model.fuse_heads = False
    preparation = Preparation(exported)
    free = torch.export.Dim.DYNAMIC
    if size:
        example, axes = torch.zeros(2, len(preparation.mean), *size), {0: free}
    else:
        example, axes = (
            torch.zeros(2, 301, 403, 3, dtype=torch.uint8),
            dict.fromkeys(range(3), free),
        )
    graph = Graph(model, None if size else preparation).eval().requires_grad_(False)
    program = _trace(graph, example, axes)
    shape = program.model.graph.inputs[0].shape
    program.rename_axes({shape[axis]: ("images", "height", "width")[axis] for axis in axes})
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    program.model.metadata_props.update(_metadata(trained, preparation, size))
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


def _metadata(
    trained: Trained, preparation: Preparation, size: tuple[int, int] | None
) -> dict[str, str]:
    values: dict[str, Any] = {"classes": trained.classes}
    if trained.task == "segmentation":
        own = trained.meta.get("mask_values") or list(range(len(trained.classes)))
        values |= {"mask_values": own, "palette": trained.palette}
    if size:
        channels = "grey" if len(preparation.mean) == 1 else "BGR" if preparation.is_bgr else "RGB"
        mean, std = (x.flatten().tolist() for x in (preparation.mean, preparation.std))
        values["input"] = {"channels": channels, "mean": mean, "std": std}
    texts = {key: json.dumps(value, ensure_ascii=False) for key, value in values.items()}
    return texts | {"task": trained.task, "mmuda": mmuda.__version__}

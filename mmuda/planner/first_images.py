"""Choosing the first images to label, before there is a source or a model."""

from collections.abc import Sequence
from typing import Any

from mmuda.evaluation.suggestions import most_varied
from mmuda.files import StrPath
from mmuda.models.pretrained import start_backbone
from mmuda.planner.data.checks import check_inputs
from mmuda.planner.data.inputs import Inputs
from mmuda.planner.recipes import RECIPES
from mmuda.registry import DATASETS, MODELS
from mmuda.runs.input_spec import InputSpec
from mmuda.utils.devices import get_device
from mmuda.utils.seeding import seeded


def first_images(target: Sequence[str], count: int, pretrained: StrPath | None) -> dict[int, Any]:
    """Their data infos by their numbers. They are read as a classifier's unlabelled target is."""
    inputs = Inputs.of(None, "classification", ["any"], target=target)
    findings = check_inputs(inputs)
    findings.refuse_problems()
    shared = dict(scaling=findings.profile.domains["target"].scalings[0].to_dict(), pipeline=[])
    parts = [dataset | shared for dataset in inputs.datasets("target")]
    images = DATASETS.build(dict(type="ConcatDataset", datasets=parts))
    model = RECIPES["classification"]["dinov2-s"].settings()["model"]
    with seeded(0):
        backbone = MODELS.build(model["backbone"])
    weights = str(pretrained or model["pretrained"])
    start_backbone(backbone, None if weights.lower() == "none" else weights)
    mean, std = (tuple(model["data_preprocessor"][name]) for name in ("mean", "std"))
    indices = most_varied(images, backbone.to(get_device()).eval(), InputSpec(mean, std), count)
    return {index: images.get_data_info(index) for index in indices}

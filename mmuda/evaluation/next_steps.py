"""What a user can do with a finished run."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from mmuda.runs.verdicts import objection


class Step(NamedTuple):
    purpose: str
    command: str


def next_steps(run: Path, results: Mapping[str, Any]) -> list[Step]:
    name, teacher = shlex.quote(str(run)), results.get("teacher")
    if teacher and teacher["shortfall"]:
        taught_by = shlex.quote(teacher["checkpoint"])
        return [Step("Next: distill again with more --iters, or use the teacher,", taught_by)]
    steps = [Step("Next:", f"mmuda predict {name} IMAGES --out predicted")]
    if teacher:
        if not objection(results):
            steps.append(Step("To ship it:", f"mmuda export {name} --out model.onnx"))
        return steps
    if "to_label" in results["verdict"]:
        masks = " --val-masks MASKS" * (results["task"] == "segmentation")
        steps.append(Step("With labels:", f"mmuda judge {name} --val IMAGES{masks}"))
    suggest = f"mmuda suggest {name} -n 5 --out to_label"
    return [*steps, Step("To improve it with a few labels:", suggest)]

"""What one call of `adapt` asks for."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from torch import nn

from mmuda.planner.data.inputs import ReadingRules
from mmuda.planner.own_model.options import ModelOptions
from mmuda.planner.plan import Plan
from mmuda.planner.rules import Choices
from mmuda.runs.guesses import file_digest
from mmuda.runs.places import Paths


@dataclass(frozen=True)
class Request:
    """`places` has the folders and files by their options, and `training` those of `train`.

    `model_run` is `--model`, if that names a run and not the user's own network.
    """

    out: Path
    places: Mapping[str, Paths]
    rules: ReadingRules
    model: ModelOptions
    choices: Choices
    from_run: Path | None
    model_run: Path | None
    baseline: bool
    select: str
    trust_guesses: bool
    training: Mapping[str, Any]

    def applied_to(self, plan: Plan) -> Plan:
        """With what the user says of training, selecting and comparing. The rest stays."""
        return replace(
            plan,
            options=self.training,
            select=plan.select if self.select == "last" else self.select,
            baseline=plan.baseline if self.baseline else None,
        )

    @property
    def fixed_options(self) -> dict[str, Any]:
        """Those that are used only as a run starts, as its record has them."""
        model, pretrained = self.model, self.training.get("pretrained")
        options = asdict(self.rules) | {
            "ignore": sorted(self.rules.ignore),
            "model": None if isinstance(model.model, nn.Module) else _identity(model.model),
            "checkpoint": _identity(model.checkpoint),
            "pretrained": _identity(pretrained),
            "mean": model.mean,
            "std": model.std,
        }
        return json.loads(json.dumps(options, default=lambda array: array.tolist()))


def is_given(value: Any) -> bool:
    """Of one of the fixed options. A number counts even if it is 0."""
    return value is not None and value is not False and value != []


def _identity(given: Any) -> str | None:
    """A file is known by its content, so that it may move."""
    if given is None:
        return None
    file = Path(given).expanduser()
    return f"a file with the digest {file_digest(file)}" if file.is_file() else str(given)

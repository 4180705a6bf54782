"""What `mmuda.adapt` returns."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from mmuda.deploy import Model, load
from mmuda.evaluation.report.sections import REPORT
from mmuda.runs.results import BASELINE, read_results
from mmuda.utils.errors import UserError


class Adapted(dict[str, Any]):
    """A run. As a dict, it is `results.json` or, if the run is only planned, `plan.json`.

    Attributes:
        folder: the work folder.
        scores: the chosen model's, in percent, or None with no validation labels. The key
            `metrics` has the adapted model's, even where the baseline is chosen.
    """

    def __init__(self, content: Mapping[str, Any], folder: Path, device: str | None) -> None:
        super().__init__(content)
        self.folder, self._device = folder.resolve(), device
        is_baseline = self.get("chosen", {}).get("model") == "source_only"
        results = read_results(self.folder / BASELINE) if is_baseline else self
        self.scores: dict[str, Any] | None = results.get("metrics")

    @property
    def verdict(self) -> dict[str, Any]:
        """Its `status`, its `warnings` and, with validation labels, the `gain`."""
        self._require_trained()
        return self["verdict"]

    @property
    def report(self) -> Path:
        self._require_trained()
        return self.folder / REPORT

    @cached_property
    def model(self) -> Model:
        """The chosen model, which is loaded when it is first used."""
        self._require_trained()
        return load(self.folder, device=self._device)

    def __repr__(self) -> str:
        if "verdict" not in self:
            return f"<mmuda run {self.folder}: planned, and not trained>"
        model = "the baseline" if self["chosen"]["model"] == "source_only" else "the trained model"
        score = "has no score"
        if self.scores:
            score = f"has {self['headline'].replace('_', ' ')} {self.scores[self['headline']]:.1f}"
        return f"<mmuda run {self.folder}: {self.verdict['status']}; {model} is chosen and {score}>"

    def __getstate__(self) -> dict[str, Any]:
        """A copy loads the model for itself."""
        return {name: value for name, value in vars(self).items() if name != "model"}

    def _require_trained(self) -> None:
        if "verdict" not in self:
            raise UserError(f"{self.folder} is only planned. Call `adapt` without `plan_only`.")

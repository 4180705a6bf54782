"""`adapt --model RUN`: an earlier run's chosen model, taken to another domain."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from mmuda.io.scaling import Scaling
from mmuda.planner.data.findings import Findings
from mmuda.planner.data.target_labels import ROLE
from mmuda.planner.earlier_run import EarlierRun, require_same_choices
from mmuda.planner.new_run import NewRun
from mmuda.planner.plan import Baseline, Plan
from mmuda.planner.request import Request
from mmuda.planner.rules import plan_last_stage, use_labels
from mmuda.runs.places import places_of
from mmuda.utils.errors import UserError

_OF_THE_CAMERA = ("value_range", "nodata")  # options that the earlier target's files needed
_OF_THE_NETWORK = ("inverts", "pixel_size", "frame")  # fields of the target's scaling


class NewDomain(NewRun):
    """It uses the earlier run's source if that is still there. Its baseline is that run's model."""

    def __init__(self, request: Request) -> None:
        assert request.model_run
        self._earlier = earlier = EarlierRun(request.model_run, "--model")
        earlier.refuse_holding(request.out)
        require_same_choices(earlier.run, replace(request.choices, method="default"))
        given, known = places_of(**request.places), earlier.run.named_places
        if "target" not in given:
            raise UserError("Give --target, with the images of the new domain.")
        remembered = ["source", "source_masks"]
        sources = [Path(place) for option in remembered for place in known.get(option, ())]
        if "source" not in given and not all(map(Path.exists, sources)):
            remembered = []
        if "classes" not in given and (classes := earlier.run.classes_file(request.out)):
            given["classes"] = [str(classes)]
        inputs = earlier.inputs(given, request.rules, remembered)
        own = {name: getattr(request.rules, name) for name in _OF_THE_CAMERA}
        record = earlier.run.record
        options = {name: value for name, value in record.options.items() if name not in own}
        inputs = replace(inputs, rules=replace(inputs.rules, **own))
        super().__init__(request, inputs, replace(record, options=options))
        print(earlier.chosen.sentence, flush=True)

    def plan(self, findings: Findings) -> Plan:
        plan, inputs = self._earlier.plan(self.inputs, findings), self.inputs
        scaling = self._scaling(plan, findings.profile.domains["target"].scalings[0])
        for role in plan.streams.keys() - {"source"}:
            for dataset in plan.streams[role].datasets:
                dataset["scaling"] = scaling.to_dict()
        plan = plan_last_stage(plan, bool(inputs.source), self.request.choices)
        reasons = dict(plan.reasons)
        reasons["source"] = "It has none, so it learns from the target alone."
        if inputs.source:
            reasons["source"] = f"It goes on learning from {inputs.source[0]}."
        if labelled := findings.profile.domains.get(ROLE):
            reasons["labels"] = use_labels(plan.train_cfg, plan.task, len(labelled.sizes))
        plan = replace(
            plan,
            input_spec=replace(plan.input_spec, scaling=scaling),
            baseline=Baseline(is_untouched=True, start=str(self._earlier.checkpoint)),
            round=1,
            reasons=reasons,
        )
        return self._as_requested(plan)

    def _scaling(self, plan: Plan, measured: Scaling) -> Scaling:
        """The new target's own limits, unless the user set the earlier ones for such values."""
        learnt = plan.input_spec.scaling or Scaling()
        if measured.channels != learnt.channels:
            raise UserError(
                f"--model takes {learnt.channels} bands, and the images give {measured.channels}. "
                "Choose its bands with --bands."
            )
        kept: dict[str, Any] = {name: getattr(learnt, name) for name in _OF_THE_NETWORK}
        was_set = self._earlier.run.record.options.get("value_range") not in (None, "auto")
        is_alike = (measured.dtype, len(measured.bands)) == (learnt.dtype, len(learnt.bands))
        if was_set and is_alike and self.request.rules.value_range is None:
            kept |= {"low": learnt.low, "high": learnt.high}
        return replace(measured, **kept)

"""A run that has not started: its inputs, their check, its plan, and what it writes first."""

from abc import ABC, abstractmethod
from dataclasses import replace
from pathlib import Path

from mmuda.evaluation.selection import SNAPSHOTS
from mmuda.files import replacing
from mmuda.planner.config import build_config
from mmuda.planner.data.checks import check_inputs
from mmuda.planner.data.findings import Findings
from mmuda.planner.data.inputs import Inputs
from mmuda.planner.looks import likeness_of_looks, with_best_look
from mmuda.planner.own_model.best_start import Weights, with_best_start
from mmuda.planner.plan import Baseline, Plan
from mmuda.planner.recipes import require_offered
from mmuda.planner.request import Request, is_given
from mmuda.planner.rules import Hardware, is_fine_tuned, make_plan
from mmuda.planner.stored_run import TRAINING_ROLES
from mmuda.planner.untouched import UNTOUCHED
from mmuda.runs.checkpoints import save_plain
from mmuda.runs.record import EARLIER, Record, write_record
from mmuda.utils.errors import UserError


class NewRun(ABC):
    """`before` is the record of what has trained the weights that it starts from."""

    def __init__(self, request: Request, inputs: Inputs, before: Record | None = None) -> None:
        self.request, self.inputs, self.before = request, inputs, before or Record()
        self._require_fitting_choices()

    def check(self) -> Findings:
        """Read all the data, and refuse any problem in it."""
        trust = self.request.trust_guesses
        findings = check_inputs(self.inputs, trained=self.before.labelled, trust_guesses=trust)
        print(findings.summary(), flush=True)
        findings.refuse_problems()
        return findings

    @abstractmethod
    def plan(self, findings: Findings) -> Plan: ...

    def begin(self, findings: Findings) -> None:
        """Write the record. A label that trained an earlier run stays in it, as in the weights."""
        samples = findings.samples_of(*TRAINING_ROLES)
        now = {sample.piece for sample in samples if sample.role != "target"}
        samples += [replace(s, role=EARLIER) for s in self.before.labelled if s.piece not in now]
        given = self.request.fixed_options
        kept = {
            name: own for name, own in self.before.options.items() if not is_given(given.get(name))
        }
        write_record(self.request.out, Record(samples, given | kept))

    def _as_requested(self, plan: Plan) -> Plan:
        plan = self.request.applied_to(plan)
        if plan.select == "dev" and not build_config(plan).train_dataloader.get("source", {}).get(
            "hold_out"
        ):
            raise UserError("--select dev needs 20 source images or more, to hold some out.")
        return plan if plan.select == "last" else replace(plan, snapshots=SNAPSHOTS)

    def _require_fitting_choices(self) -> None:
        task, choices = self.inputs.task, self.request.choices
        require_offered(task, choices.backbone, choices.method)
        if self.request.model.model is not None and choices.backbone:
            raise UserError("--model is the whole network, so it takes no --backbone.")
        if choices.tile and (choices.size or task != "segmentation"):
            raise UserError(
                "--tile is for segmentation at native resolution, so it takes no --size."
            )
        for option, size in (("--size", choices.size), ("--tile", choices.tile)):
            if size and min(size) < 32:
                raise UserError(
                    f"{option} needs 32 pixels a side or more, not {size[1]}x{size[0]}."
                )


class FreshRun(NewRun):
    """It starts from a pretrained backbone, or from the user's own network.

    With neither a source nor such a network, the labelled target images are its source.
    """

    def __init__(self, request: Request) -> None:
        inputs, self._start = request.model.with_inputs(request.rules, **request.places)
        super().__init__(request, inputs)
        self._weights: dict[str, Weights] = {}  # by the file that the plan names

    def plan(self, findings: Findings) -> Plan:
        start = self._start or self.request.model.for_data(self.inputs.task, findings.classes)
        choices = replace(self.request.choices, start=start, reading=findings.reading)
        plan = make_plan(findings.profile, self.inputs, Hardware.here(), choices)
        # Any snapshot keeps the start of the last stage, from which the baseline goes on.
        plan = self._as_requested(replace(plan, snapshots=1))
        if start and is_fine_tuned(start, self.inputs):
            return self._starting_from(*with_best_start(plan, start))
        network = plan.model.get("backbone", {}).get("type")
        has_patches = plan.task == "segmentation" and network == "DINOv2"
        if has_patches and self.inputs.source and not start and plan.method == "default":
            return with_best_look(plan, likeness_of_looks(build_config(plan)))
        return plan

    def _starting_from(self, plan: Plan, weights: dict[str, Weights]) -> Plan:
        out = self.request.out.resolve()
        start, untouched = str(out / "start.pth"), str(out / f"{UNTOUCHED}.pth")
        self._weights[start] = weights["load_from"]
        if plan.baseline:
            self._weights[untouched] = weights[UNTOUCHED]
            plan = replace(plan, baseline=Baseline(is_untouched=True, start=untouched))
        return replace(plan, extras={**plan.extras, "load_from": start})

    def begin(self, findings: Findings) -> None:
        super().begin(findings)
        for file, tensors in self._weights.items():
            with replacing(Path(file)) as scratch:
                save_plain(scratch, tensors)

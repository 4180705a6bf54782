"""What comes before a new run trains: the check of its data, its plan, and its record."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mmengine import Config

from mmuda.files import replacing
from mmuda.planner.announcement import plan_round, plan_run
from mmuda.planner.data.checks import check_inputs
from mmuda.planner.data.findings import Findings
from mmuda.planner.data.inputs import Inputs
from mmuda.planner.own_model.best_start import Weights
from mmuda.planner.own_model.options import ModelOptions
from mmuda.planner.recipes import require_offered
from mmuda.planner.request import Request, is_given
from mmuda.planner.rounds import EarlierRun, require_same_choices
from mmuda.planner.rules import Choices
from mmuda.planner.stored_run import TRAINING_ROLES
from mmuda.planner.untouched import UNTOUCHED
from mmuda.runs.checkpoints import save_plain
from mmuda.runs.record import EARLIER, Record, Sample, write_record
from mmuda.utils.errors import UserError


@dataclass(frozen=True)
class Planned:
    """`plan` is what is in `plan.json`, and `weights` must be saved for the config's keys."""

    plan: dict[str, Any]
    config: Config
    record: Record
    weights: Mapping[str, Weights]

    def begin(self, out: Path) -> Config:
        """Write what the run starts from, and return its config."""
        write_record(out, self.record)
        for key, tensors in self.weights.items():
            file = out.resolve() / f"{'start' if key == 'load_from' else key}.pth"
            is_needed = self.record.options["baseline"] or key != UNTOUCHED
            self.config[key] = str(file) if is_needed else None
            if is_needed:
                with replacing(file) as scratch:
                    save_plain(scratch, tensors)
        return self.config


def planned(request: Request) -> Planned:
    """Check the data, and write and explain the plan."""
    given = request.model
    inputs, start = given.with_inputs(request.rules, **request.places)
    _require_fitting(inputs.task, request.choices, given)
    if request.from_run:
        return _planned_round(request, inputs, EarlierRun(request.from_run))
    findings = _checked(inputs, request)
    choices = replace(request.choices, start=start or given.for_data(inputs.task, findings.classes))
    plan, cfg, weights = plan_run(
        inputs, findings, choices, request.out, request.select, request.baseline, request.training
    )
    return Planned(plan, cfg, _record(request, findings, Record()), weights)


def _planned_round(request: Request, inputs: Inputs, earlier: EarlierRun) -> Planned:
    require_same_choices(earlier.run, request.choices)
    inputs, record = earlier.with_its_labels(inputs), earlier.run.record
    request.model.admit()
    print(earlier.chosen.sentence, flush=True)
    findings = _checked(inputs, request, record.labelled)
    plan, cfg = plan_round(earlier, inputs, findings, request.out, request.select, request.training)
    return Planned(plan, cfg, _record(request, findings, record), {})


def _checked(inputs: Inputs, request: Request, trained: Sequence[Sample] = ()) -> Findings:
    findings = check_inputs(inputs, trained=trained, trust_guesses=request.trust_guesses)
    print(findings.summary(), flush=True)
    findings.refuse_problems()
    return findings


def _record(request: Request, findings: Findings, earlier: Record) -> Record:
    """A label that trained an earlier round stays in the record, as it stays in the weights."""
    samples = findings.samples_of(*TRAINING_ROLES)
    labelled = {sample.piece for sample in samples if sample.role != "target"}
    samples += [replace(s, role=EARLIER) for s in earlier.labelled if s.piece not in labelled]
    options = request.fixed_options | {"baseline": request.baseline, "select": request.select}
    if request.from_run:
        kept = {name for name, value in request.fixed_options.items() if not is_given(value)}
        options |= {name: value for name, value in earlier.options.items() if name in kept}
    return Record(samples, options)


def _require_fitting(task: str, choices: Choices, given: ModelOptions) -> None:
    require_offered(task, choices.backbone, choices.method)
    segments = task == "segmentation"
    if given.model is not None and choices.backbone:
        raise UserError("--model is the whole network, so it takes no --backbone.")
    if choices.tile and (choices.size or not segments):
        raise UserError("--tile is for segmentation at native resolution, so it takes no --size.")
    for option, size in (("--size", choices.size), ("--tile", choices.tile)):
        if size and min(size) < 32:
            raise UserError(f"{option} needs 32 pixels a side or more, not {size[1]}x{size[0]}.")

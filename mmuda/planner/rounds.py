"""`adapt --from`: a short round on new labels, which goes on from an earlier run."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from mmuda.engine.config import stage_configs
from mmuda.planner.data.findings import Findings
from mmuda.planner.data.inputs import Inputs
from mmuda.planner.data.target_labels import ROLE
from mmuda.planner.earlier_run import EarlierRun, require_same_choices
from mmuda.planner.new_run import NewRun
from mmuda.planner.plan import Plan
from mmuda.planner.request import Request
from mmuda.planner.rules import use_labels
from mmuda.registry import ADDONS
from mmuda.runs.places import label_places, places_of
from mmuda.runs.record import EARLIER, read_record
from mmuda.runs.results import BASELINE, checkpoint_of, read_results
from mmuda.utils.errors import UserError, some

_SHORTER = {"segmentation": 3, "classification": 6}  # times than the first run


class Round(NewRun):
    """Whatever the request leaves out is as the earlier run had it."""

    def __init__(self, request: Request) -> None:
        assert request.from_run
        self._earlier = earlier = EarlierRun(request.from_run)
        earlier.refuse_holding(request.out)
        require_same_choices(earlier.run, request.choices)
        request.model.admit()
        given = places_of(**request.places)
        remembered = ["source", "source_masks", "classes", "target"]
        if "target" not in given:  # A command that names its data anew may leave these out.
            remembered += ["val", "val_masks"]
        inputs = self._with_earlier_labels(earlier.inputs(given, request.rules, remembered))
        super().__init__(request, inputs, earlier.run.record)
        print(earlier.chosen.sentence, flush=True)

    def _with_earlier_labels(self, inputs: Inputs) -> Inputs:
        earlier = self._earlier
        option = "target_masks" if inputs.task == "segmentation" else "target_labels"
        if not (labels := tuple(earlier.label_places(inputs.labels, inputs.target))):
            raise UserError(f"--from goes on with labels. Give --{option.replace('_', '-')}.")
        empty_in = tuple(
            earlier.now_at(Path(place), inputs.target)
            for dataset in earlier.run.datasets(ROLE)
            if "undrawn_left_out" in dataset
            for number, place in enumerate(dataset["masks"])
            if number not in dataset["undrawn_left_out"]
        )
        changes: dict[str, Any] = {option: labels, "empty_in": empty_in}
        return replace(inputs, **changes)

    def plan(self, findings: Findings) -> Plan:
        plan, compared = self._earlier.plan(self.inputs, findings), self._earlier.folder / BASELINE
        self._require_earlier_labels(findings)
        baseline = None
        if plan.baseline and read_results(compared):
            baseline = replace(plan.baseline, start=str(checkpoint_of(compared)))
        train_cfg, images = dict(plan.train_cfg), len(findings.profile.domains[ROLE].sizes)
        reasons = dict(plan.reasons, schedule=_shorten(train_cfg, plan.task, plan.round > 1))
        reasons["labels"] = use_labels(train_cfg, plan.task, images)
        plan = replace(plan, train_cfg=train_cfg, baseline=baseline, reasons=reasons)
        return self._as_requested(replace(plan, round=plan.round + 1))

    def _require_earlier_labels(self, findings: Findings) -> None:
        """Every image that was labelled then must be labelled now."""
        run, folder = self._earlier.run, self._earlier.folder
        gone = [place for place in label_places(run.settings) if not place.exists()]
        now = {sample.piece for sample in findings.samples_of(ROLE)}
        if read_record(folder):
            lost = [sample.path for sample in run.record.of(ROLE) if sample.piece not in now]
        else:  # Only the digests in its config tell of labels that are gone.
            known = findings.profile.domains[ROLE].files
            digests = (sample.image.digest for sample in run.record.of(EARLIER) if gone)
            lost = [f"the image with the digest {d}" for d in digests if d not in known]
        if lost:
            option = "--target-masks" if run.task == "segmentation" else "--target-labels"
            raise UserError(
                f"The label of {some(dict.fromkeys(lost), 3)} trained {folder}, and is no "
                f"longer in {some(gone or label_places(run.settings))}. Give its new place "
                f"as one more {option}, ahead of the others. To train without it, leave --from out."
            )


def _shorten(train_cfg: dict[str, Any], task: str, is_round: bool) -> str:
    """Keep the last stage, less the default's add-ons that alter images, which are slow."""
    *earlier, last = stages = list(stage_configs(train_cfg).values())
    if not is_round:
        last["iters"] = max(sum(stage["iters"] for stage in stages) // _SHORTER[task], 1)
    for stage in earlier:
        stage["iters"] = 0
    if last["method"].get("name") == "default":
        addons = last["method"]["addons"].items()
        last["method"]["addons"] = {
            name: addon for name, addon in addons if addon and not _alters_images(addon)
        }
    return f"It has {last['iters']} iterations of {last['batch_size']} images a domain."


def _alters_images(addon: dict[str, Any]) -> bool:
    return bool(ADDONS.build(dict(addon)).new_images)

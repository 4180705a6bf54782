"""`adapt --from`: a short round on new labels, which goes on from an earlier run."""

import json
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from mmengine import Config

from mmuda.datasets.configs import dataset_configs
from mmuda.datasets.varying import ZOOMS
from mmuda.engine.config import LOADERS, config_name, stage_configs
from mmuda.files import relative_path
from mmuda.planner.config import add_labelled_target, named_config
from mmuda.planner.data.findings import Findings
from mmuda.planner.data.inputs import Inputs
from mmuda.planner.data.target_labels import ROLE
from mmuda.planner.plan import PLAN
from mmuda.planner.rules import Choices, use_labels
from mmuda.planner.stored_run import StoredRun
from mmuda.planner.untouched import UNTOUCHED
from mmuda.registry import ADDONS
from mmuda.runs.checkpoints import read_checkpoint
from mmuda.runs.choice import chosen_model
from mmuda.runs.places import label_places, read_places, with_places
from mmuda.runs.record import EARLIER, read_record
from mmuda.runs.results import BASELINE, checkpoint_of, read_results
from mmuda.utils.errors import UserError, some

ROUND = "round"  # In a run's config: its number, and the checkpoint that its baseline starts from.
_SHORTER = {"segmentation": 3, "classification": 6}  # times than the first run
_MASK_RULES = ("ignore", "mask_pattern", "mask_threshold")


class EarlierRun:
    """A finished run of `adapt`. It is only ever read."""

    def __init__(self, run: Path) -> None:
        self.chosen = chosen_model(run)
        self.checkpoint = self.chosen.checkpoint.resolve()
        self.folder = (run.parent if run.is_file() else run).resolve()
        if not read_results(self.folder):
            raise UserError(f"--from {run} holds no finished run. Give the --out of `adapt`.")
        self.run = _stored(self.checkpoint if run.is_file() else checkpoint_of(self.folder))
        if self.chosen.model == "source_only":
            self.run = _prepared_as(self.run, _stored(self.checkpoint))

    @property
    def has_baseline(self) -> bool:
        return bool(read_results(self.folder / BASELINE))

    def holds(self, path: Path) -> bool:
        return path.resolve().is_relative_to(self.folder)

    def label_places(self, given: Sequence[Path], target: Sequence[Path]) -> list[Path]:
        """Where the earlier rounds' labels are still to be found, and then the `given` places."""
        found = (self._now_at(place, target) for place in label_places(self.run.settings))
        return [*(place for place in found if place.exists() and place not in given), *given]

    def _now_at(self, place: Path, target: Sequence[Path]) -> Path:
        """Labels that are gone may have moved along with the target."""
        if place.exists():
            return place
        return Path(
            os.path.normpath(target[0] / relative_path(place, self.run.places("target")[0]))
        )

    def with_its_labels(self, inputs: Inputs) -> Inputs:
        """A round learns from the earlier rounds' labels too, and reads masks as they did."""
        if inputs.task != self.run.task:
            raise UserError(f"--from {self.folder} is a run of {self.run.task}. Repeat its data.")
        labels = tuple(self.label_places(inputs.labels, inputs.target))
        option = "target_masks" if inputs.task == "segmentation" else "target_labels"
        if not labels:
            raise UserError(f"--from goes on with labels. Give --{option.replace('_', '-')}.")
        if bool(inputs.source) != bool(self.run.datasets("source")):
            raise UserError(f"Give --source if and only if {self.folder} had it.")
        before = self.run.options_in_config
        rules = {n: before[n] for n in _MASK_RULES if getattr(inputs.rules, n) in (None, ())}
        empty_in = tuple(
            self._now_at(Path(place), inputs.target)
            for dataset in self.run.datasets(ROLE)
            if "undrawn_left_out" in dataset
            for number, place in enumerate(dataset["masks"])
            if number not in dataset["undrawn_left_out"]
        )
        changes: dict[str, Any] = {option: labels, "empty_in": empty_in}
        return replace(inputs, rules=replace(inputs.rules, **rules), **changes)

    def require_its_labels(self, findings: Findings) -> None:
        """Every image that was labelled then must be labelled now."""
        gone = [place for place in label_places(self.run.settings) if not place.exists()]
        now = {sample.piece for sample in findings.samples_of(ROLE)}
        if read_record(self.folder):
            lost = [sample.path for sample in self.run.record.of(ROLE) if sample.piece not in now]
        else:  # Only the digests in its config tell of labels that are gone.
            known = findings.profile.domains[ROLE].files
            digests = (sample.image.digest for sample in self.run.record.of(EARLIER) if gone)
            lost = [f"the image with the digest {d}" for d in digests if d not in known]
        if lost:
            option = "--target-masks" if self.run.task == "segmentation" else "--target-labels"
            raise UserError(
                f"The label of {some(dict.fromkeys(lost), 3)} trained {self.folder}, and is no "
                f"longer in {some(gone or label_places(self.run.settings))}. Give its new place "
                f"as one more {option}, ahead of the others. To train without it, leave --from out."
            )

    def next_round(self, inputs: Inputs, findings: Findings) -> tuple[dict[str, Any], Config]:
        """The round's `plan.json` and config."""
        run = self.run
        if findings.classes != run.classes:
            raise UserError(
                f"--from {self.folder} has the classes {some(run.classes, 12)}, and the data has "
                f"{some(findings.classes, 12)}. Give the same classes, in the same order."
            )
        self.require_its_labels(findings)
        settings: dict[str, Any] = run.settings | dict.fromkeys(
            ("val_dataloader", "test_dataloader")
        )
        settings["train_dataloader"] = settings["train_dataloader"] | {ROLE: None}
        settings = with_places(settings, inputs.places)
        # The masks are read as they have just been checked.
        checked = inputs.datasets("target")[0]
        for dataset in (own for key in LOADERS for own in dataset_configs(settings[key])):
            dataset.update({name: checked[name] for name in _MASK_RULES if name in checked})
        add_labelled_target(settings, inputs.datasets(ROLE), run.classes)
        number = run.settings.get(ROUND, {}).get("number", 1) + 1
        baseline = self.has_baseline and str(checkpoint_of(self.folder / BASELINE))
        settings |= {"load_from": str(self.checkpoint), "resume": False}
        if UNTOUCHED in settings:
            settings[UNTOUCHED] = baseline
        settings[ROUND] = {"number": number, "baseline_from": baseline}
        train_cfg = settings["train_cfg"]
        reasons = {
            "start": f"It goes on from {self.checkpoint}, and prepares images as that does.",
            "schedule": _shorten(train_cfg, run.task, is_round=ROUND in run.settings),
            "labels": use_labels(train_cfg, run.task, len(findings.profile.domains[ROLE].sizes)),
        }
        file = self.folder / PLAN
        plan = json.loads(file.read_bytes()) if file.is_file() else {"reasons": {}}
        plan = {key: value for key, value in plan.items() if key not in ("baseline", "minutes")}
        plan |= {"train_cfg": train_cfg, "reasons": plan["reasons"] | reasons}
        plan["streams"] = {role: {"datasets": inputs.datasets(role)} for role in inputs.roles}
        return plan, named_config(settings, config_name(run.config))


def _stored(checkpoint: Path) -> StoredRun:
    return StoredRun.of(checkpoint, read_checkpoint(checkpoint)["meta"])


def _prepared_as(run: StoredRun, baseline: StoredRun) -> StoredRun:
    """The run's method, on images of the size and the look that its baseline has learnt."""
    keys = (*LOADERS, "test_pipeline", "tta_pipeline")
    settings = run.settings | {key: own for key, own in baseline.settings.items() if key in keys}
    settings.pop("zoom_search", None)
    return replace(run, settings=with_places(settings, read_places(run.folder)))


def require_same_choices(run: StoredRun, choices: Choices) -> None:
    """A round or a resumed run is not planned again, so it takes no options for another plan."""
    cfg = run.config
    name = config_name(cfg)
    dataset = cfg.train_dataloader.target.dataset
    pipeline = dataset.get("datasets", [dataset])[0].pipeline
    steps = {step.type: step for step in pipeline}
    zooming: Any = next((steps[kind] for kind in ZOOMS if kind in steps), {})
    size = steps["Resize"].scale[::-1] if "Resize" in steps else zooming.get("size")
    differing = {
        "--method": choices.method != "default" and not name.startswith(f"{choices.method}_"),
        "--backbone": choices.backbone and not name.endswith(f"_{choices.backbone}"),
        "--size": choices.size not in (None, size),
        "--tile": choices.tile not in (None, steps.get("CropNearClass", {}).get("crop_size")),
    }
    if options := [option for option, differs in differing.items() if differs]:
        raise UserError(
            f"{run.folder} was started as {name}, with another {' and '.join(options)}. Repeat its "
            "options, or give another --out."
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

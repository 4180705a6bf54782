"""A finished run of `adapt` that a new one goes on from. It is only ever read."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from mmuda.datasets.varying import ZOOMS
from mmuda.engine.config import LOADERS
from mmuda.files import relative_path
from mmuda.io.mask_sets import classes_of_run
from mmuda.planner.data.findings import Findings
from mmuda.planner.data.inputs import Inputs, ReadingRules
from mmuda.planner.plan import Plan, Stream
from mmuda.planner.request import is_given
from mmuda.planner.rules import Choices
from mmuda.planner.stored_run import StoredRun
from mmuda.runs import migrations
from mmuda.runs.choice import chosen_model
from mmuda.runs.places import Places, label_places
from mmuda.runs.results import checkpoint_of, read_results
from mmuda.utils.errors import UserError, some


class EarlierRun:
    """`option` is the one that named it."""

    def __init__(self, run: Path, option: str = "--from") -> None:
        self.chosen = chosen_model(run)
        self.checkpoint = self.chosen.checkpoint.resolve()
        self.folder = (run.parent if run.is_file() else run).resolve()
        if not read_results(self.folder):
            raise UserError(f"{option} {run} holds no finished run. Give the --out of `adapt`.")
        self.run = StoredRun.of(self.checkpoint if run.is_file() else checkpoint_of(self.folder))
        if not self.run.has_own_folders:
            raise UserError(f"{option} {run} is a run on a benchmark. Give a run of `adapt`.")
        self._option = option

    def holds(self, path: Path) -> bool:
        return path.resolve().is_relative_to(self.folder)

    def refuse_holding(self, out: Path) -> None:
        if self.holds(out):
            raise UserError(f"{self._option} only reads {self.folder}. Give an --out outside it.")

    def label_places(self, given: Sequence[Path], target: Sequence[Path]) -> list[Path]:
        """Where the earlier rounds' labels are still to be found, and then the `given` places."""
        found = (self.now_at(place, target) for place in label_places(self.run.settings))
        return [*(place for place in found if place.exists() and place not in given), *given]

    def now_at(self, place: Path, target: Sequence[Path]) -> Path:
        """Labels that are gone may have moved along with the target."""
        if place.exists():
            return place
        moved = target[0] / relative_path(place, self.run.places("target")[0])
        return Path(os.path.normpath(moved))

    def inputs(self, given: Places, rules: ReadingRules, remembered: Sequence[str]) -> Inputs:
        """The `given` places and rules, and for the rest the run's places of `remembered`."""
        run, places = self.run, self.run.named_places
        if "source" in given and "source" not in places:
            raise UserError(f"{self.folder} was started with no --source. Leave it out.")
        if "source_masks" in given and run.task != "segmentation":
            raise UserError(f"{self.folder} is a run of {run.task}. Leave --source-masks out.")
        for option in [name for name in remembered if name in places and name not in given]:
            if gone := [place for place in places[option] if not Path(place).exists()]:
                raise UserError(
                    f"{self.folder} had --{option.replace('_', '-')} {gone[0]}, which is gone. "
                    "Give the new place of each folder and file that has moved."
                )
            given = {**given, option: places[option]}
        # Only a source's masks say in which order the classes are.
        classes = () if "source_masks" in given else run.classes
        if rules.flat_masks and run.outputs.table:
            raise UserError(f"{self.folder} was started without --flat-masks. Leave it out.")
        inputs = Inputs.of(self._rules(rules), run.task, classes, **given)
        return replace(inputs, outputs=run.outputs)

    def _rules(self, given: ReadingRules) -> ReadingRules:
        """`undrawn_is_empty` was said of the labels that came with it, and not of later ones."""
        options, kept = self.run.record.options, dict[str, Any]()
        for name in {field.name for field in fields(given)} - {"undrawn_is_empty"}:
            value = getattr(given, name)
            if (value == () or not is_given(value)) and is_given(own := options.get(name)):
                kept[name] = tuple(own) if isinstance(own, list) else own
        return replace(given, **kept)

    def plan(self, inputs: Inputs, findings: Findings) -> Plan:
        """The run's plan on other data. It starts from the chosen model, and sees as that does."""
        self._require_its_classes(inputs, findings)
        plan, seeing = self.run.plan, self.run
        config = migrations.without_state(self.run.settings)
        if self.chosen.model == "source_only":
            seeing = StoredRun.of(self.checkpoint)
            config |= {key: seeing.settings[key] for key in (*LOADERS, "test_pipeline")}
            config["tta_pipeline"] = seeing.settings.get("tta_pipeline")
            plan = replace(plan, baseline=plan.baseline and replace(plan.baseline, size=None))
        return replace(
            plan,
            inherited=config,
            input_spec=seeing.input_spec,
            streams={role: self._stream(seeing, inputs, role) for role in inputs.roles},
            extras={"load_from": str(self.checkpoint)},
            snapshots=0,
            reasons={
                "start": f"It goes on from {self.checkpoint}, and prepares images as that does."
            },
        )

    def _stream(self, seeing: StoredRun, inputs: Inputs, role: str) -> Stream:
        """Each source has its own scaling, and all other images have the target's."""
        datasets = inputs.datasets(role)
        models = seeing.datasets("target")[:1] * len(datasets)
        if role == "source":
            models = seeing.datasets("source")
        if len(models) != len(datasets):
            raise UserError(f"The run has {len(models)} of --source. Give each, in its order.")
        for dataset, model in zip(datasets, models, strict=True):
            dataset |= {"scaling": model.get("scaling"), "classes": list(self.run.classes)}
            if "regions" in model and role != "val":
                dataset["regions"] = model["regions"]
        return Stream(datasets)

    def _require_its_classes(self, inputs: Inputs, findings: Findings) -> None:
        classes, found = self.run.classes, findings.classes
        if inputs.task == "segmentation" and not inputs.source:
            found = classes_of_run(inputs.classes[0], classes).names
        if list(found) != list(classes):
            raise UserError(
                f"{self._option} {self.folder} has the classes {some(classes, 12)}, and the data "
                f"has {some(found, 12)}. Give the same classes, in the same order."
            )


def require_same_choices(run: StoredRun, choices: Choices) -> None:
    """A run that goes on keeps its network and its views, so it takes no options for others."""
    plan = run.plan
    steps: Mapping[str, Any] = {
        step["type"]: step for step in run.datasets("target")[0]["pipeline"]
    }
    zooming: Any = next((steps[kind] for kind in ZOOMS if kind in steps), {})
    size = steps["Resize"]["scale"][::-1] if "Resize" in steps else zooming.get("size")
    differing = {
        "--method": choices.method not in ("default", plan.method),
        "--backbone": choices.backbone not in (None, plan.backbone),
        "--size": choices.size not in (None, size),
        "--tile": choices.tile not in (None, steps.get("CropNearClass", {}).get("crop_size")),
    }
    if options := [option for option, differs in differing.items() if differs]:
        raise UserError(
            f"{run.folder} was started as {plan.name}, with another {' and '.join(options)}. "
            "Repeat its options, or give another --out."
        )

"""A run of `adapt` as its folder has it: its config, its data, and the record of that data."""

import copy
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from mmuda.datasets.configs import dataset_configs
from mmuda.io.fingerprints import Fingerprint
from mmuda.io.listing import images_in
from mmuda.io.mask_sets import classes_of_run
from mmuda.io.tables import write_csv
from mmuda.planner.data.checks import check_datasets
from mmuda.planner.data.findings import Findings
from mmuda.planner.data.reading import Outputs
from mmuda.planner.data.target_labels import ROLE
from mmuda.planner.plan import PLAN, Baseline, Plan, Views, training_parts
from mmuda.runs import migrations
from mmuda.runs.checkpoints import read_checkpoint
from mmuda.runs.input_spec import InputSpec
from mmuda.runs.places import OWN_FOLDERS, Places, places_of, read_places, with_places
from mmuda.runs.record import EARLIER, Record, Sample, read_record
from mmuda.runs.results import read_json
from mmuda.runs.trained import inert
from mmuda.utils.errors import UserError, some
from mmuda.utils.label_table import LabelTable

TRAINING_ROLES = ("source", "target", ROLE)


@dataclass(frozen=True)
class StoredRun:
    """`settings` is its config, with the data where it was last seen. No stored text is run."""

    folder: Path
    settings: dict[str, Any]
    task: str
    classes: Sequence[str]
    method: str
    input_spec: InputSpec
    mask_values: Sequence[Any] | None

    @classmethod
    def of(cls, checkpoint: Path, meta: Mapping[str, Any] | None = None) -> Self:
        meta = meta or read_checkpoint(checkpoint)["meta"]
        stored = inert(meta["config"], checkpoint, dropped=("custom_imports", "_scope_"))
        settings = with_places(stored, read_places(checkpoint.parent))
        spec = InputSpec.from_dict(meta.get("input_spec") or dict(mean=(), std=()))
        about = meta["task"], list(meta["classes"]), meta["method"]
        return cls(checkpoint.parent, settings, *about, spec, meta.get("mask_values"))

    def at(self, places: Places) -> Self:
        return replace(self, settings=with_places(self.settings, places))

    @property
    def plan(self) -> Plan:
        """The one that repeats the run. `plan.json` gives what its config does not."""
        decided = read_json(self.folder / PLAN)
        if "round" not in decided:
            decided = migrations.plan_of(self.folder, self.settings, self.method) | {
                key: decided[key] for key in ("method", "backbone", "reasons") if key in decided
            }
        if baseline := decided["baseline"]:
            baseline = Baseline(baseline["is_untouched"], baseline["start"], baseline["size"])
        steps = (step for dataset in self.datasets("taught") for step in dataset["pipeline"])
        return Plan(
            task=self.task,
            classes=self.classes,
            input_spec=self.input_spec,
            views=Views(),
            streams={},
            inherited=self.settings,
            taught=next((step["folder"] for step in steps if step["type"] == "LoadTaught"), None),
            snapshots=self.settings["default_hooks"]["checkpoint"].get("snapshots", 0),
            baseline=baseline or None,
            **{key: decided[key] for key in ("method", "backbone", "select", "round", "reasons")},
            **training_parts(self.settings),
        )

    @property
    def outputs(self) -> Outputs:
        return Outputs("run", LabelTable.of(self.settings["model"]))

    def datasets(self, role: str) -> list[dict[str, Any]]:
        loaders = self.settings["train_dataloader"] | {"val": self.settings.get("val_dataloader")}
        return list(dataset_configs(loaders.get(role)))

    @property
    def has_own_folders(self) -> bool:
        """Whether its data is as `adapt` takes it, and no benchmark."""
        target = self.datasets("target")
        return bool(target) and all(d["type"] in OWN_FOLDERS and "data_root" in d for d in target)

    def places(self, role: str) -> list[Path]:
        """The folders or lists of the source's, the target's or the validation images."""
        return [Path(d["data_root"], d.get("images") or d["domain"]) for d in self.datasets(role)]

    @property
    def named_places(self) -> dict[str, list[str]]:
        """Its folders and files, but for the target's labels, by the options of `adapt`."""
        places: dict[str, Any] = {role: self.places(role) for role in ("source", "target", "val")}
        for role in ("source", "val"):
            places[f"{role}_masks"] = [dataset.get("masks") for dataset in self.datasets(role)]
        datasets = (d for role in (*TRAINING_ROLES, "val") for d in self.datasets(role))
        files = (d.get("classes_from") or d.get("classes_file") for d in datasets)
        if (file := next(filter(None, files), None)) not in places["source_masks"]:
            places["classes"] = file  # A source's COCO file needs none beside it.
        return places_of(**places)

    def classes_file(self, folder: Path) -> Path | None:
        """The one that it read, if any. If that is gone, one like it is written in `folder`."""
        places = self.named_places
        known = places.get("classes") or places.get("source_masks")
        if not known or Path(known[0]).exists():
            return Path(known[0]) if known else None
        header, rows = ["name"], [[name] for name in self.classes]
        values = self.mask_values
        if values and list(values) != [0, 255]:  # Masks of 0 and 255 are known by themselves.
            header += ["value"] if np.ndim(values) == 1 else ["r", "g", "b"]
            rows = [[*row, *np.ravel(own).tolist()] for row, own in zip(rows, values, strict=True)]
        write_csv(file := folder.resolve() / "classes.csv", header, rows)
        return file

    def check(
        self, roles: Iterable[str], trained: Sequence[Sample] = (), trust_guesses: bool = True
    ) -> Findings:
        """Read the files of these roles by the run's own rules."""
        configs = {role: own for role in roles if (own := copy.deepcopy(self.datasets(role)))}
        datasets = [dataset for own in configs.values() for dataset in own]
        for dataset in datasets:
            dataset.pop("regions", None)  # The record is of whole images.
        findings = check_datasets(
            self.task, configs, None, None, self.classes, None, trained, trust_guesses, self.outputs
        )
        for file in {dataset["classes_from"] for dataset in datasets if "classes_from" in dataset}:
            with suppress(UserError):  # It is among the problems already.
                if (names := classes_of_run(Path(file), self.classes).names) != self.classes:
                    findings.problems.append(
                        f"{file} has the classes {some(names, 12)}, and {self.folder} has "
                        f"{some(self.classes, 12)}. Give --classes with those, in that order."
                    )
        return findings

    @cached_property
    def record(self) -> Record:
        """A run that kept none gets one from whatever is left of its labelled data."""
        if record := read_record(self.folder):
            return replace(record, samples=self._followed(record.samples))
        findings = self.check(("source", ROLE))
        labelled = findings.profile.domains.get(ROLE)
        lost = migrations.labelled_digests(self.settings) - set(labelled.files if labelled else ())
        samples = [Sample(EARLIER, "", Fingerprint(digest, (0, 0))) for digest in sorted(lost)]
        return Record([*findings.samples, *samples], migrations.options_of(self.settings))

    def _followed(self, samples: Sequence[Sample]) -> list[Sample]:
        """Labelled target images that have moved get their paths in the target's new folders."""
        gone = {s.path for s in samples if s.role in (ROLE, EARLIER) and not Path(s.path).exists()}
        endings = defaultdict(list)
        for folder in self.places("target") if gone else ():
            for file in images_in(folder):
                endings[file.name].append((file, folder))
        moved = {
            path: str(folder / file)
            for path in gone
            for file, folder in endings[Path(path).name]
            if Path(path).parts[-len(file.parts) :] == file.parts
        }
        return [replace(s, path=moved[s.path]) if s.path in moved else s for s in samples]

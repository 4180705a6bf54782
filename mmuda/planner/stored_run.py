"""A run of `adapt` as its folder has it: its config, its data, and the record of that data."""

import copy
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from mmengine import Config

from mmuda.datasets.configs import dataset_configs
from mmuda.datasets.pieces import ENDINGS
from mmuda.files import list_images
from mmuda.io.fingerprints import Fingerprint
from mmuda.io.mask_sets import classes_of_run
from mmuda.planner.config import named_config
from mmuda.planner.data.checks import check_datasets
from mmuda.planner.data.findings import Findings
from mmuda.planner.data.target_labels import ROLE, TRAINED
from mmuda.runs.places import OWN_FOLDERS, Places, read_places, with_places
from mmuda.runs.record import EARLIER, Record, Sample, read_record
from mmuda.runs.results import read_results
from mmuda.runs.trained import inert
from mmuda.utils.errors import UserError, some

TRAINING_ROLES = ("source", "target", ROLE)


@dataclass(frozen=True)
class StoredRun:
    """`settings` is its config, with the data where it was last seen. No stored text is run."""

    folder: Path
    settings: dict[str, Any]
    task: str
    classes: Sequence[str]
    method: str

    @classmethod
    def of(cls, checkpoint: Path, meta: Mapping[str, Any]) -> Self:
        stored = inert(meta["config"], checkpoint, dropped=("custom_imports", "_scope_"))
        settings = with_places(stored, read_places(checkpoint.parent))
        return cls(checkpoint.parent, settings, meta["task"], list(meta["classes"]), meta["method"])

    def at(self, places: Places) -> Self:
        return replace(self, settings=with_places(self.settings, places))

    @property
    def config(self) -> Config:
        saved = min((file.stem for file in self.folder.glob("*_*.py")), default=None)
        name = read_results(self.folder).get("config") or saved or f"{self.method}_resumed"
        return named_config(self.settings, name)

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

    def check(
        self, roles: Iterable[str], trained: Sequence[Sample] = (), trust_guesses: bool = True
    ) -> Findings:
        """Read the files of these roles by the run's own rules."""
        configs = {role: own for role in roles if (own := copy.deepcopy(self.datasets(role)))}
        datasets = [dataset for own in configs.values() for dataset in own]
        for dataset in datasets:
            dataset.pop("regions", None)  # The record is of whole images.
        findings = check_datasets(
            self.task, configs, None, None, self.classes, None, trained, trust_guesses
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
        # Its config has digests of the images' stored values, and nothing more.
        lost = set(self.settings.get(TRAINED) or ()) - set(labelled.files if labelled else ())
        samples = [Sample(EARLIER, "", Fingerprint(digest, (0, 0))) for digest in sorted(lost)]
        return Record([*findings.samples, *samples], self.options_in_config)

    @property
    def options_in_config(self) -> dict[str, Any]:
        """As a record would have them, as far as the config shows them."""
        target = self.datasets("target")[0]
        options = {name: target.get(name) for name in ("mask_pattern", "mask_threshold")}
        options["ignore"] = sorted(target.get("ignore", ()))
        if scaling := target.get("scaling"):
            options |= {"bands": list(scaling["bands"]), "nodata": scaling["nodata"]}
            if {*scaling["low"], *scaling["high"]} == {0, 255}:
                options["value_range"] = [0, 255]
        return options

    def _followed(self, samples: Sequence[Sample]) -> list[Sample]:
        """Labelled target images that have moved get their paths in the target's new folders."""
        gone = {s.path for s in samples if s.role in (ROLE, EARLIER) and not Path(s.path).exists()}
        endings = defaultdict(list)
        for folder in self.places("target") if gone else ():
            for file in list_images(folder, ENDINGS):
                endings[file.name].append((file, folder))
        moved = {
            path: str(folder / file)
            for path in gone
            for file, folder in endings[Path(path).name]
            if Path(path).parts[-len(file.parts) :] == file.parts
        }
        return [replace(s, path=moved[s.path]) if s.path in moved else s for s in samples]

"""`adapt --from`: a short round on new labels, which goes on from an earlier run."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from mmengine import Config

from mmuda.adapting.building import add_labelled_target, named_config
from mmuda.adapting.findings import Findings
from mmuda.adapting.inputs import Inputs
from mmuda.adapting.plan import PLAN
from mmuda.adapting.planner import use_labels
from mmuda.adapting.target_labels import ROLE, TRAINED, scored_and_trained
from mmuda.adapting.untouched import UNTOUCHED
from mmuda.engine.config import stage_configs
from mmuda.errors import UserError, some
from mmuda.registry import ADDONS
from mmuda.storage.checkpoints import read_checkpoint
from mmuda.storage.places import label_places, read_places, with_places
from mmuda.storage.results import BASELINE, checkpoint_of, read_results
from mmuda.storage.trained import inert

ROUND = "round"  # In a run's config: its number, and the checkpoint that its baseline starts from.
_SHORTER = 6  # times than the first run


class EarlierRun:
    """A finished run of `adapt`. It is only ever read."""

    def __init__(self, run: Path) -> None:
        self.folder = (run.parent if run.is_file() else run).resolve()
        self.results = read_results(self.folder)
        if not self.results:
            raise UserError(f"--from {run} holds no finished run. Give the --out of `adapt`.")
        self.checkpoint = checkpoint_of(run).resolve()
        meta = read_checkpoint(self.checkpoint)["meta"]
        self.task, self.classes = meta["task"], list(meta["classes"])
        stored = inert(meta["config"], self.checkpoint, dropped=("custom_imports", "_scope_"))
        self.settings = with_places(stored, read_places(self.folder))

    @property
    def config(self) -> Config:
        return named_config(self.settings, self.results["config"])

    @property
    def has_baseline(self) -> bool:
        return bool(read_results(self.folder / BASELINE))

    def with_its_labels(self, inputs: Inputs) -> Inputs:
        """A round learns from the earlier rounds' labels too, where they are still to be found."""
        if inputs.task != self.task:
            raise UserError(f"--from {self.folder} is a run of {self.task}. Repeat its data.")
        earlier = [place for place in label_places(self.settings) if place not in inputs.labels]
        if gone := [place for place in earlier if not place.exists()]:
            print(f"Warning: the earlier labels in {some(gone)} are gone, and are left out.")
        labels: Any = (*filter(Path.exists, earlier), *inputs.labels)
        option = "target_masks" if self.task == "segmentation" else "target_labels"
        if not labels:
            raise UserError(f"--from goes on with labels. Give --{option.replace('_', '-')}.")
        if bool(inputs.source) != bool(self.settings["train_dataloader"].get("source")):
            raise UserError(f"Give --source if and only if {self.folder} had it.")
        return replace(inputs, **{option: labels})

    def next_round(self, inputs: Inputs, findings: Findings) -> tuple[dict[str, Any], Config]:
        """The round's `plan.json` and config."""
        if findings.classes != self.classes:
            raise UserError(
                f"--from {self.folder} has the classes {some(self.classes, 12)}, and the data has "
                f"{some(findings.classes, 12)}. Give the same classes, in the same order."
            )
        findings.problems += scored_and_trained(findings.profile, self.settings.get(TRAINED, ()))
        findings.refuse_problems()
        settings: dict[str, Any] = self.settings | dict.fromkeys(
            ("val_dataloader", "test_dataloader")
        )
        settings["train_dataloader"] = settings["train_dataloader"] | {ROLE: None}
        settings = with_places(settings, inputs.places)
        add_labelled_target(settings, inputs.datasets(ROLE), self.classes)
        number = self.settings.get(ROUND, {}).get("number", 1) + 1
        baseline = self.has_baseline and str(checkpoint_of(self.folder / BASELINE))
        settings |= {"load_from": str(self.checkpoint), "resume": False}
        if UNTOUCHED in settings:
            settings[UNTOUCHED] = baseline
        settings[ROUND] = {"number": number, "baseline_from": baseline}
        train_cfg = settings["train_cfg"]
        reasons = {
            "start": f"It goes on from {self.checkpoint}, and prepares images as that does.",
            "schedule": _shorten(train_cfg, is_round=ROUND in self.settings),
            "labels": use_labels(train_cfg, self.task, len(findings.profile.domains[ROLE].sizes)),
        }
        file = self.folder / PLAN
        plan = json.loads(file.read_bytes()) if file.is_file() else {"reasons": {}}
        plan = {key: value for key, value in plan.items() if key not in ("baseline", "minutes")}
        plan |= {"train_cfg": train_cfg, "reasons": plan["reasons"] | reasons}
        plan["streams"] = {role: {"datasets": inputs.datasets(role)} for role in inputs.roles}
        return plan, named_config(settings, self.results["config"])


def _shorten(train_cfg: dict[str, Any], is_round: bool) -> str:
    """Keep the last stage, less the default's add-ons that alter images, which are slow."""
    *earlier, last = stages = list(stage_configs(train_cfg).values())
    if not is_round:
        last["iters"] = max(sum(stage["iters"] for stage in stages) // _SHORTER, 1)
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

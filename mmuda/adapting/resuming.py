"""Going on with a run from its stored config, wherever its data is now."""

import json
from pathlib import Path
from typing import Any

from mmengine import Config

from mmuda.adapting.building import named_config
from mmuda.adapting.checking import check_inputs
from mmuda.adapting.inputs import Inputs
from mmuda.adapting.profile import PROFILE
from mmuda.adapting.target_labels import ROLE, TRAINED, scored_and_trained
from mmuda.datasets.configs import dataset_configs
from mmuda.engine.resume import latest_whole_checkpoint
from mmuda.errors import UserError
from mmuda.files import ALL_IMAGE_ENDINGS, list_files
from mmuda.storage.places import label_places, read_places, record_places, with_places
from mmuda.storage.results import BASELINE, read_results
from mmuda.storage.trained import inert


def stored_config(run: Path) -> Config:
    """That of the run's last whole checkpoint. No stored text is run, and nothing is imported."""
    found = latest_whole_checkpoint(run)
    if not (found and found[1]["meta"]):
        raise UserError(f"{run} has no checkpoint to resume. Give another --out.")
    path, meta = found[0], found[1]["meta"]
    settings = inert(meta["config"], path, dropped=("custom_imports", "_scope_"))
    names = sorted(file.stem for file in run.glob("*_*.py"))
    name = read_results(run).get("config") or next(iter(names), f"{meta['method']}_resumed")
    return named_config(with_places(settings, read_places(run)), name)


def follow_data(run: Path, cfg: Config, inputs: Inputs) -> bool:
    """Record any new place of the run's data, and say whether its validation data is new."""
    if inputs.labels and not cfg.train_dataloader.get(ROLE):
        raise UserError(
            f"{run} was started with no target labels. To add them, give --from {run} and "
            "another --out."
        )
    if inputs.source and not cfg.train_dataloader.get("source"):
        raise UserError(f"{run} was started with no --source. Leave it out, or give another --out.")
    old, new = cfg.to_dict(), with_places(cfg.to_dict(), inputs.places)
    moved = {role for role in inputs.roles if _places(old, role) != _places(new, role)}
    if not moved:
        return False
    findings = check_inputs(inputs)
    findings.problems += scored_and_trained(findings.profile, cfg.get(TRAINED, ()))
    findings.refuse_problems()
    profile = json.loads((run / PROFILE).read_bytes()) if (run / PROFILE).is_file() else {}
    for role in sorted(moved - {"val"}):
        pairs = zip(_places(old, role), _places(new, role), strict=True)
        if role in profile:
            is_same = profile[role]["digest"] == findings.profile.domains[role].digest
        else:  # A run of the first release has no profile.
            is_same = all(_holds_the_same(before[0], now[0]) for before, now in pairs)
        if not is_same:
            option = "The labelled target" if role == ROLE else f"--{role}"
            raise UserError(
                f"{option} holds other images than {run} was started on. Give those, wherever "
                "they are now, or start a new run with another --out."
            )
    for folder in (run, run / BASELINE):
        if folder.is_dir():
            record_places(folder, inputs.places)
    return "val" in moved


def _places(config: dict[str, Any], role: str) -> list[tuple[Path, Any, Any]]:
    if role == ROLE:
        return [(place, None, None) for place in label_places(config)]
    loader = config.get("val_dataloader") if role == "val" else config["train_dataloader"].get(role)
    return [
        (
            Path(d["data_root"], d.get("images") or d["domain"]),
            d.get("masks"),
            d.get("classes_from") or d.get("classes_file"),
        )
        for d in dataset_configs(loader)
    ]


def _holds_the_same(old: Path, new: Path) -> bool:
    """By the files' names. If the old place is gone, nothing speaks against it."""
    return not old.is_dir() or list_files(old, ALL_IMAGE_ENDINGS) == list_files(
        new, ALL_IMAGE_ENDINGS
    )

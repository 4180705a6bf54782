"""Choosing among a sweep's runs with no target label."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from mmuda.assessing import select_among
from mmuda.datasets.configs import dataset_configs
from mmuda.files import write_json
from mmuda.storage.input_spec import SIMULATED_SHIFTS
from mmuda.sweeping.plan import Run


def select_runs(sweep_dir: Path, runs: Sequence[Run], score: str) -> dict[str, Path]:
    """The best run of each target and seed. All scores go to `selection.json`."""
    groups = defaultdict(list)
    for run in runs:
        target = next(dataset_configs(run.cfg.train_dataloader.target))
        shifts = [step.type for step in target.pipeline if step.type in SIMULATED_SHIFTS]
        name = " ".join([run.pair or target.type, *shifts])
        groups[f"{name}, seed {run.seed}"].append(sweep_dir / run.folder)
    selected, record = {}, {}
    for group, folders in groups.items():
        selected[group], scores = select_among(folders, score)
        names = {folder: folder.relative_to(sweep_dir).as_posix() for folder in folders}
        record[group] = {
            "best": names[selected[group]],
            "scores": {names[f]: scores[f] for f in folders},
        }
    write_json(sweep_dir / "selection.json", {"selected_by": score, "groups": record})
    return selected

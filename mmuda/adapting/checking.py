"""`mmuda check`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mmengine import Config
from mmengine.registry import init_default_scope

from mmuda.adapting.contact_sheet import save_contact_sheet
from mmuda.adapting.data import Folders
from mmuda.adapting.inspecting import Findings, inspect
from mmuda.engine.config import dataset_configs
from mmuda.engine.options import resolve_config
from mmuda.engine.work_folder import make_folder
from mmuda.errors import UserError, blame_config
from mmuda.files import StrPath
from mmuda.registry import DATASETS

SHEET = "contact_sheet.png"


def check(
    config: StrPath | Config | None = None,
    *,
    out: StrPath | None = None,
    data_root: StrPath | None = None,
    pair: str | None = None,
    cfg_options: Mapping[str, Any] | None = None,
    ignore: Sequence[int] = (),
    **places: StrPath | None,
) -> Findings:
    """Read every file of a config's data, or of the `source`, `target`, ... that `adapt` takes.

    Args:
        out: the folder for the contact sheet.
    """
    if config is None:
        if data_root or pair or cfg_options:
            raise UserError("--data-root, --pair and --cfg-options go with a CONFIG.")
        return check_folders(Folders.of(ignore, **places), out)
    if ignore or any(places.values()):
        raise UserError("Give either a CONFIG or --source and --target.")
    cfg = resolve_config(config, data_root=data_root, pair=pair, cfg_options=cfg_options)
    loaders = {role: cfg.train_dataloader.get(role) for role in ("source", "target")}
    configs = {}
    for role, loader in (loaders | {"val": cfg.get("val_dataloader")}).items():
        for number, dataset in enumerate(dataset_configs(loader)):
            name = f"{role} {number + 1}" if number else role
            configs[name] = {"data_root": cfg.get("data_root", "data"), **dataset}
    return _check(configs, out)


def check_folders(folders: Folders, out: StrPath | None = None) -> Findings:
    load = dict(type="LoadMask" if folders.task == "segmentation" else "LoadLabel")
    return _check(
        {r: folders.dataset(r, [] if r == "target" else [load]) for r in folders.roles}, out
    )


def _check(configs: Mapping[str, dict[str, Any]], out: StrPath | None) -> Findings:
    init_default_scope("mmuda")
    findings, datasets = Findings(), dict[str, Any]()
    for role, cfg in configs.items():
        if cfg["type"] == "MaskFolders":
            cfg["lenient"] = True
        elif role == "val" and hasattr(datasets.get("source"), "labels"):
            cfg["classes"] = datasets["source"].metainfo["classes"]
        try:
            with blame_config(role):
                datasets[role] = DATASETS.build(cfg)
        except UserError as error:
            findings.problems.append(str(error))
    inspect(datasets, findings)
    if out and "source" in datasets:
        make_folder(Path(out), "--out")
        findings.sheet = Path(out, SHEET)
        save_contact_sheet(findings.sheet, datasets)
    return findings

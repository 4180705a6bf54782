"""Choosing a benchmark's source and target domain."""

from collections.abc import Mapping
from itertools import permutations
from typing import Any

from mmengine import Config

from mmuda.datasets.configs import dataset_configs
from mmuda.engine.config import dataset_type
from mmuda.io.locating import full_domain_name
from mmuda.utils.errors import UserError


def pair_of(cfg: Config) -> str | None:
    """`<source>-to-<target>`, or None if the config's data sets have no domains."""
    roles = _roles(cfg)
    if not all(
        len(roles[role]) == 1 and "domain" in roles[role][0] for role in ("source", "target")
    ):
        return None
    return "-to-".join(_full_name(roles[r][0], roles[r][0]["domain"]) for r in ("source", "target"))


def all_pairs(cfg: Config) -> list[str | None]:
    """Every pair of the config's benchmark."""
    if (own := pair_of(cfg)) is None:
        return [None]
    kind = dataset_type(_roles(cfg)["source"][0])
    pairs = map("-to-".join, permutations(getattr(kind, "DOMAINS", ()), 2))
    return list(getattr(kind, "PAIRS", pairs)) or [own]


def set_pair(cfg: Config, pair: str) -> None:
    """Also applies the config's `pair_options` for that pair."""
    if pair_of(cfg) is None:
        raise UserError("--pair does not apply: this config's data sets have no `domain`.")
    source, _, target = pair.partition("-to-")
    if not (source and target):
        raise UserError(f"--pair is SOURCE-to-TARGET, as in {pair_of(cfg)}, not {pair!r}.")
    roles = _roles(cfg)
    # An oracle's labelled data is the target's.
    is_oracle = roles["source"][0]["domain"] == roles["target"][0]["domain"]
    for role, datasets in roles.items():
        for dataset in datasets:
            given = source if role == "source" and not is_oracle else target
            dataset["domain"] = _full_name(dataset, given)
    cfg.merge_from_dict(dict(cfg.get("pair_options", {}).get(pair_of(cfg), {})))


def _roles(cfg: Config) -> dict[str, list[Any]]:
    domains = cfg.get("train_dataloader") or {}
    loaders = {role: domains.get(role) for role in ("source", "target")}
    loaders |= {role: cfg.get(f"{role}_dataloader") for role in ("val", "test")}
    return {role: list(dataset_configs(loader)) for role, loader in loaders.items()}


def _full_name(dataset: Mapping[str, Any], domain: str) -> str:
    kind = dataset_type(dataset)
    return full_domain_name(domain, getattr(kind, "DOMAINS", {}), kind.__name__)

"""Applying a command's options to a config."""

from collections.abc import Mapping
from typing import Any

from mmengine import Config

from mmuda.engine.config import (
    load_config,
    merge_options,
    require_count,
    rescale_iters,
    set_data_root,
    stage_configs,
)
from mmuda.engine.pairs import set_pair
from mmuda.files import StrPath
from mmuda.models.pretrained import split_off_pretrained
from mmuda.utils.errors import UserError


def resolve_config(
    config: StrPath | Config,
    *,
    data_root: StrPath | None = None,
    pair: str | None = None,
    iters: int | None = None,
    batch_size: int | None = None,
    seed: int | None = None,
    pretrained: StrPath | None = None,
    amp: bool = False,
    compile: bool = False,
    cfg_options: Mapping[str, Any] | None = None,
) -> Config:
    """The config as it will be run."""
    cfg = load_config(config, cfg_options)
    if pair is not None:
        set_pair(cfg, pair)
        merge_options(cfg, cfg_options)  # the user's word goes before the pair's
    if data_root is not None:
        set_data_root(cfg, data_root)
    if iters is not None:
        rescale_iters(cfg, iters)
    if batch_size is not None:
        require_count("--batch-size", batch_size)
        for stage in stage_configs(cfg.get("train_cfg")).values():
            stage.batch_size = batch_size
    if seed is not None:
        if not 0 <= seed < 2**32:
            raise UserError(f"--seed must be from 0 to {2**32 - 1}, not {seed}.")
        cfg.merge_from_dict({"randomness.seed": seed})
    if pretrained is not None:
        if "backbone" not in cfg.model:
            raise UserError("--pretrained does not go with --model, whose weights are all given.")
        cfg.model.backbone, _ = split_off_pretrained(cfg.model.backbone)
        cfg.model.pretrained = None if str(pretrained).lower() == "none" else str(pretrained)
    if amp:
        cfg.merge_from_dict({"train_cfg.amp": True})
    if compile:
        cfg.compile = cfg.get("compile") or True
    return cfg

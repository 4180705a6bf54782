"""`mmuda fetch`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine import Config

from mmuda.engine.options import resolve_config
from mmuda.files import StrPath
from mmuda.models.pretrained import locate, split_off_pretrained


def fetch(
    config: StrPath | Config,
    *,
    pretrained: StrPath | None = None,
    cfg_options: Mapping[str, Any] | None = None,
) -> Path | None:
    """Cache a config's pretrained weights, and return their file; None if it names none."""
    model = resolve_config(config, pretrained=pretrained, cfg_options=cfg_options).model
    source = model.get("pretrained") or split_off_pretrained(model.backbone)[1]
    return locate(source) if source else None

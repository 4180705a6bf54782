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
    """Download a config's pretrained weights into the cache, so that later runs need no network.

    Args:
        config: a config file, or the name of one that comes with mmuda.
        pretrained: other weights than the config's.
        cfg_options: changes to the config, by dotted key.

    Returns:
        The weights' file, or None if the config names none.

    Raises:
        UserError: if they cannot be downloaded.

    Examples:
        >>> mmuda.fetch("bcdm_r50_amazon-to-webcam")
    """
    model = resolve_config(config, pretrained=pretrained, cfg_options=cfg_options).model
    source = model.get("pretrained") or split_off_pretrained(model.backbone)[1]
    return locate(source) if source else None

"""A model out of its checkpoint alone."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine import ConfigDict
from mmengine.registry import init_default_scope

from mmuda.compat import silence_stock_warnings
from mmuda.datasets.palettes import palette_for
from mmuda.devices import get_device, require_device
from mmuda.engine.checkpoints import read_checkpoint
from mmuda.engine.exchange import with_fitting_norms
from mmuda.engine.results import checkpoint_of
from mmuda.errors import UserError, blame_config
from mmuda.files import StrPath
from mmuda.models.weights import load_exactly
from mmuda.registry import MODELS

# Settings that would fetch weights, write files or import a package.
_NOT_REPEATED = ("pretrained", "init_cfg", "cache_dir", "checkpoint_path", "_scope_")


class Trained:
    """`run` is a work folder or a checkpoint. Nothing is fetched, and no stored text is run."""

    def __init__(self, run: StrPath, device: str | None = None, cached: bool = False) -> None:
        self.device = require_device(device) if device else get_device()
        self.path = checkpoint_of(Path(run))
        checkpoint = read_checkpoint(self.path)
        if not checkpoint["meta"]:
            raise UserError(f"{self.path} has weights alone. Give a checkpoint that mmuda wrote.")
        self.meta: dict[str, Any] = checkpoint["meta"]
        self.task: str = self.meta["task"]
        self.classes: list[str] = self.meta["classes"]
        self.palette = self.meta.get("palette") or palette_for(self.classes)
        self.method_state = (checkpoint.get("training") or {}).get("method", {})
        init_default_scope("mmuda")
        silence_stock_warnings()
        cfg = self.stored("model")
        if "cache_mb" in cfg.backbone and not cached:
            cfg.backbone.cache_mb = 0
        with blame_config(f"model` of {self.path}; import your own modules first. `model"):
            model = MODELS.build(cfg)
        load_exactly(model, checkpoint["state_dict"], str(self.path))
        self.model: Any = with_fitting_norms(model.to(self.device), False).eval()

    def stored(self, key: str) -> Any:
        """A part of the run's config that is safe to build."""
        return ConfigDict(part=self._inert(self.meta["config"].get(key))).part

    @property
    def test_pipeline(self) -> list[Any]:
        pipeline = self.meta["preprocessing"]["test_pipeline"]
        if pipeline is None:
            raise UserError(
                f"{self.path} was trained with no test_dataloader, so it does not say how to "
                "prepare images. Give its config that, or a top-level `test_pipeline`."
            )
        return ConfigDict(part=self._inert(pipeline)).part

    def _inert(self, node: Any) -> Any:
        if isinstance(node, list | tuple):
            return type(node)(map(self._inert, node))
        if not isinstance(node, Mapping):
            return node
        # mmengine would import any other dotted name, and call it.
        if not re.fullmatch(r"((mmuda|mmseg|mmengine)\.)?\w+", str(node.get("type", "none"))):
            raise UserError(f"{self.path} names {node['type']!r}, which is no registered type.")
        return {key: self._inert(item) for key, item in node.items() if key not in _NOT_REPEATED}

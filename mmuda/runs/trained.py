"""A model out of its checkpoint alone."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from mmengine import ConfigDict
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import init_default_scope

from mmuda.files import StrPath
from mmuda.io.palettes import palette_for
from mmuda.models.weights import load_exactly
from mmuda.registry import MODELS
from mmuda.runs.checkpoints import read_checkpoint
from mmuda.runs.input_spec import InputSpec
from mmuda.runs.places import Places, read_places, with_places
from mmuda.runs.results import checkpoint_of
from mmuda.utils.compat import silence_stock_warnings
from mmuda.utils.devices import get_device, require_device
from mmuda.utils.errors import UserError, blame_config
from mmuda.utils.label_table import LabelTable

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
        self.meta["config"] = with_places(self.meta["config"], read_places(self.path.parent))
        self.task: str = self.meta["task"]
        self.classes: list[str] = self.meta["classes"]
        self.palette = self.meta.get("palette") or palette_for(self.classes)
        self.label_table = LabelTable.of(self.meta["config"].get("model") or {})
        self.method_state = (checkpoint.get("training") or {}).get("method", {})
        init_default_scope("mmuda")
        silence_stock_warnings()
        cfg = self.stored("model")
        if "cache_mb" in cfg.get("backbone", ()) and not cached:
            cfg.backbone.cache_mb = 0
        with blame_config(f"model` of {self.path}; import your own modules first. `model"):
            model = MODELS.build(cfg)
        load_exactly(model, checkpoint["state_dict"], str(self.path))
        self.model: Any = revert_sync_batchnorm(model.to(self.device)).eval()

    def stored(self, key: str) -> Any:
        """A part of the run's config that is safe to build."""
        return ConfigDict(part=inert(self.meta["config"].get(key), self.path)).part

    def relocate(self, places: Places) -> None:
        """Look for the run's data at `places` from now on."""
        self.meta["config"] = with_places(self.meta["config"], places)

    @cached_property
    def input_spec(self) -> InputSpec:
        """A checkpoint from before there were specs gets the one that its config amounts to."""
        if stored := self.meta.get("input_spec"):
            return InputSpec.from_dict(stored)
        spec = InputSpec.of_run(self.model, self.meta["config"], self.test_pipeline)
        return replace(spec, may_align_corners="input_spec" in self.meta)

    @property
    def test_pipeline(self) -> list[Any]:
        pipeline = self.meta["preprocessing"]["test_pipeline"]
        if pipeline is None:
            raise UserError(
                f"{self.path} was trained with no test_dataloader, so it does not say how to "
                "prepare images. Give its config that, or a top-level `test_pipeline`."
            )
        return ConfigDict(part=inert(pipeline, self.path)).part


def inert(node: Any, origin: Path, dropped: Sequence[str] = _NOT_REPEATED) -> Any:
    """A stored config without the keys in `dropped`. It may name only registered types."""
    if isinstance(node, list | tuple):
        return type(node)(inert(item, origin, dropped) for item in node)
    if not isinstance(node, Mapping):
        return node
    # mmengine would import any other dotted name, and call it.
    if not re.fullmatch(r"((mmuda|mmseg|mmengine)\.)?\w+", str(node.get("type", "none"))):
        raise UserError(f"{origin} names {node['type']!r}, which is no registered type.")
    return {key: inert(item, origin, dropped) for key, item in node.items() if key not in dropped}

"""The papers' own figures, for runs on the same data."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from mmuda.engine.config import configs_folder, shipped_configs
from mmuda.sweeps.plan import Run


class Published(NamedTuple):
    score: float
    is_longer: bool  # its schedule, than the run's


def published_score(run: Run, results: Mapping[str, Any]) -> Published | None:
    """None for a user's own config, another network or method, or a part of the data."""
    shipped = shipped_configs().get(run.name)
    if not shipped or shipped.resolve() != Path(run.cfg.filename).resolve():
        return None
    changed = list(run.arguments["cfg_options"])
    if any(key.startswith("model") or key.endswith(("method", "method.type")) for key in changed):
        return None
    if not results.get("whole_data"):
        return None
    entry = published_entry(run.name)
    scores = entry.get("scores")
    score = scores.get(run.pair) if isinstance(scores, dict) else scores
    return None if score is None else Published(score, results["iterations"] < entry["iterations"])


def published_entry(config: str) -> dict[str, Any]:
    """Its `scores` and `iterations` in `published.toml`, or an empty dict."""
    text = (configs_folder() / "published.toml").read_text(encoding="utf-8")
    return next(
        (entry for entry in tomllib.loads(text)["figures"] if config in entry["configs"]), {}
    )

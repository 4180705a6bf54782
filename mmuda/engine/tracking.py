"""`--track`: sending a run's losses and scores to MLflow or Weights & Biases."""

from importlib.util import find_spec
from typing import Any

from mmengine import Config, visualization

from mmuda.registry import VISBACKENDS
from mmuda.utils.errors import UserError


@VISBACKENDS.register_module()
class MLflowTracker(visualization.MLflowVisBackend):
    """Logs where MLflow is set to, such as `MLFLOW_TRACKING_URI`, which the config never holds."""

    def __init__(self, save_dir: str, **kwargs: Any) -> None:
        import mlflow

        super().__init__(save_dir, tracking_uri=mlflow.get_tracking_uri(), **kwargs)

    def _flatten(self, d: Any, parent_key: str = "", sep: str = ".") -> dict:
        """MLflow refuses values of over 6,000 characters, such as a long list of classes."""
        return {key: str(v)[:500] for key, v in super()._flatten(d, parent_key, sep).items()}


@VISBACKENDS.register_module()
class WandbTracker(visualization.WandbVisBackend):
    """mmengine's own would also upload every Python file below the current folder."""

    def add_config(self, config: Config, **kwargs: Any) -> None:
        self.experiment.config.update(config.to_dict())

    def close(self) -> None:
        if hasattr(self, "_wandb"):
            self._wandb.finish()


def require_tracker(name: str) -> None:
    if name not in ("mlflow", "wandb"):
        raise UserError(f"--track is mlflow or wandb, not {name!r}.")
    if find_spec(name) is None:
        raise UserError(f"--track {name} needs its package. Run `pip install {name}`.")


def add_tracker(cfg: Config, name: str, run_name: str) -> None:
    require_tracker(name)
    backend: dict[str, Any] = dict(type="mmuda.MLflowTracker", exp_name="mmuda", run_name=run_name)
    if name == "wandb":
        backend = dict(type="mmuda.WandbTracker", init_kwargs=dict(name=run_name))
    visualizer = cfg.setdefault("visualizer", dict(type="Visualizer"))
    others = [own for own in visualizer.get("vis_backends", ()) if own["type"] != backend["type"]]
    cfg.visualizer.vis_backends = [*others, backend]

"""`--track`: MLflow or Weights & Biases gets a run's losses, scores and config, and no more."""

import os
from importlib.util import find_spec
from typing import Any

from mmengine import Config, visualization

from mmuda.registry import VISBACKENDS
from mmuda.utils.errors import UserError

# Unless told so, wandb sends the console's output, the command line, the host's name and hardware,
# the installed packages, and the address and state of the git repository.
_WANDB_SETTINGS = dict(
    console="off",
    host="",
    save_code=False,
    disable_code=True,
    disable_git=True,
    x_disable_meta=True,
    x_disable_stats=True,
    x_disable_machine_info=True,
    x_save_requirements=False,
)


class _NoPictures:
    def add_image(self, *args: Any, **kwargs: Any) -> None:
        """A visualisation hook draws on the user's images, which stay on this machine."""

    def add_graph(self, *args: Any, **kwargs: Any) -> None:
        """So does the network."""


@VISBACKENDS.register_module()
class MLflowTracker(_NoPictures, visualization.MLflowVisBackend):
    """Logs where MLflow is set to, such as `MLFLOW_TRACKING_URI`, which the config never holds."""

    def __init__(self, save_dir: str, run_name: str | None = None, **kwargs: Any) -> None:
        import mlflow

        super().__init__(save_dir, tracking_uri=mlflow.get_tracking_uri(), **kwargs)
        self._name = run_name

    def _init_env(self) -> None:
        super()._init_env()
        mlflow = self._mlflow
        if not (mlflow.active_run() or os.environ.get("MLFLOW_RUN_ID")):
            # `start_run` would tag a new run with the user, the script and the git repository.
            experiment = mlflow.get_experiment_by_name(self._exp_name).experiment_id
            mlflow.start_run(mlflow.MlflowClient().create_run(experiment).info.run_id)
        if self._name:
            mlflow.set_tag("mlflow.runName", self._name)

    def close(self) -> None:
        """mmengine's own would upload the logs, scripts and JSON files below the work folder."""
        if hasattr(self, "_mlflow"):
            self._mlflow.end_run()

    def _flatten(self, d: Any, parent_key: str = "", sep: str = ".") -> dict:
        """MLflow refuses values of over 6,000 characters, such as a long list of classes."""
        return {key: str(v)[:500] for key, v in super()._flatten(d, parent_key, sep).items()}


@VISBACKENDS.register_module()
class WandbTracker(_NoPictures, visualization.WandbVisBackend):
    """mmengine's own would also upload every Python file below the current folder."""

    def __init__(self, save_dir: str, init_kwargs: dict | None = None, **kwargs: Any) -> None:
        given = dict(init_kwargs or {})
        given["settings"] = _WANDB_SETTINGS | dict(given.get("settings") or {})
        super().__init__(save_dir, given, **kwargs)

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

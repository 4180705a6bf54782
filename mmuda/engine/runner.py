"""mmengine's Runner, with an optimiser per part and checkpoints of plain values."""

import copy
import logging
from contextlib import closing, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any
from uuid import uuid4

import torch
from mmengine import Config, MMLogger
from mmengine.dist import broadcast, master_only
from mmengine.runner import Runner

from mmuda.datasets.configs import dataset_configs, share_classes
from mmuda.engine.classes import classes_of, require_model_classes, require_same_classes
from mmuda.engine.config import LOADERS, config_name
from mmuda.engine.exchange import with_fitting_norms
from mmuda.engine.hooks.bars import ProgressBars
from mmuda.engine.launch import join_ranks
from mmuda.engine.optimisers import PartOptimisers
from mmuda.engine.pairs import pair_of
from mmuda.engine.resume import latest_whole_checkpoint, require_same_recipe
from mmuda.models.pretrained import refuse_other_weight_files
from mmuda.models.protocol import missing_members
from mmuda.models.weights import load_exactly
from mmuda.registry import RUNNERS
from mmuda.runs.checkpoints import compact_weights, read_checkpoint, write_checkpoint
from mmuda.runs.input_spec import InputSpec
from mmuda.utils import ranks
from mmuda.utils.compat import (
    import_formatter,
    is_worth_showing,
    keep_log_writable,
    package_versions,
    silence_stock_warnings,
)
from mmuda.utils.devices import get_device
from mmuda.utils.errors import DivergedError, UserError, blame_config
from mmuda.utils.signals import outlive_stop_signals


@RUNNERS.register_module()
class UDARunner(Runner):
    """Build it with `from_cfg`. Data sets with no `data_root` take the config's top-level one."""

    def __init__(self, *, cfg: Config, **kwargs: Any) -> None:
        _refuse_unsupported(cfg)
        join_ranks(cfg)
        kwargs["launcher"] = "pytorch" if ranks.count() > 1 else "none"  # mmengine joins no more
        ranks.on_first(import_formatter)
        silence_stock_warnings()
        for key in LOADERS:
            # On copies, so that --data-root still works on the config that the run saves.
            kwargs[key] = copy.deepcopy(kwargs.get(key))
            for dataset in dataset_configs(kwargs[key]):
                dataset.setdefault("data_root", cfg.get("data_root", "data"))
        for kind in ("val", "test"):
            if kwargs[f"{kind}_dataloader"] is None:
                kwargs[f"{kind}_cfg"] = kwargs[f"{kind}_evaluator"] = None
            else:
                _score_each_image_once(kwargs[f"{kind}_dataloader"])
        # mmengine shares the log and its scalars between runners of one name and second.
        name = kwargs.get("experiment_name") or config_name(cfg)
        kwargs["experiment_name"] = f"{name}_{uuid4().hex[:6]}"
        super().__init__(cfg=cfg, **kwargs)
        self._bars = ProgressBars()
        if cfg.get("progress_bars") and ranks.index() == 0:
            self.register_hook(self._bars)
        else:
            self._console.setLevel(self._console_level)
        self.checkpoint_meta: dict[str, Any] = {}

    def train(self) -> torch.nn.Module:
        with closing(self._bars):
            return super().train()

    def build_logger(self, *args: Any, **kwargs: Any) -> MMLogger:
        """The pages of environment, config and hooks that follow go to the log file alone."""
        logger = super().build_logger(*args, **kwargs)
        self._console, *files = logger.handlers
        for handler in files:
            keep_log_writable(handler)
        self._console.addFilter(is_worth_showing)
        self._console_level = self._console.level
        self._console.setLevel(max(self._console_level, logging.WARNING))
        return logger

    def build_model(self, model: Any) -> torch.nn.Module:
        with blame_config("model"):
            built = super().build_model(model)
        if missing := missing_members(getattr(built, "module", built)):
            raise UserError(
                "Set model.type to mmuda.BiDecoderSegmentor or mmuda.Classifier, or give your "
                f"model what it lacks of `mmuda.models.Adaptable`: {', '.join(missing)}."
            )
        refuse_other_weight_files(built)
        return built

    def wrap_model(self, model_wrapper_cfg: Any, model: torch.nn.Module) -> torch.nn.Module:
        """No wrapper: DDP expects one update an iteration, so the loop exchanges gradients."""
        return self.fit_to_job(model)

    def fit_to_job(self, module: torch.nn.Module, trains_norms: bool = False) -> torch.nn.Module:
        """On this rank's device, with SyncBN if there are several GPUs."""
        synchronised = self.distributed and get_device() == "cuda"
        return with_fitting_norms(module.to(get_device()), synchronised, trains_norms)

    def build_evaluator(self, evaluator: Any) -> Any:
        built = super().build_evaluator(evaluator)
        for metric in built.metrics:
            metric.collect_device = "gpu"  # by a collective, on CPUs too, and not through files
        return built

    def register_hooks(self, *args: Any, **kwargs: Any) -> None:
        with blame_config("default_hooks` and `custom_hooks"):
            super().register_hooks(*args, **kwargs)

    def build_val_loop(self, loop: Any) -> Any:
        classes = self.train_dataloader.classes
        share_classes(self.network, self._val_dataloader, classes)
        with blame_config("val_dataloader"):
            loop = super().build_val_loop(loop)
        require_same_classes(source=classes, validation=classes_of(loop.dataloader.dataset))
        loader = loop.dataloader
        loader.worker_init_fn = partial(outlive_stop_signals, then=loader.worker_init_fn)
        return loop

    def build_test_loop(self, loop: Any) -> Any:
        if classes := self.checkpoint_meta.get("classes"):
            share_classes(self.network, self._test_dataloader, classes)
        with blame_config("test_dataloader"):
            loop = super().build_test_loop(loop)
        require_model_classes(self.network, classes_of(loop.dataloader.dataset), "the test data")
        if classes:
            require_same_classes(checkpoint=classes, data=classes_of(loop.dataloader.dataset))
        return loop

    def build_optim_wrapper(self, optim_wrapper: Any) -> PartOptimisers:
        return self.train_loop.build_optimisers()

    def _maybe_compile(self, target: str) -> None:
        """The loop does: mmengine would compile a `train_step` that is never called."""

    def _init_model_weights(self) -> None:
        if not (self._resumable or self._load_from):  # which have every weight: nothing is fetched
            ranks.on_first(self.network.init_weights)
            for tensor in self.network.state_dict().values():
                broadcast(tensor)

    @cached_property
    def _resumable(self) -> tuple[Path, dict[str, Any]] | None:
        """Read by one rank, so that all go on from the same place and need no shared disk."""
        read = partial(latest_whole_checkpoint, Path(self.work_dir))
        return ranks.on_first(read) if self._resume else None

    def load_or_resume(self) -> None:
        """Resume from the work folder if asked to and able to; else start from `load_from`."""
        if self._has_loaded:
            return
        if self._resumable:
            self._resume_from(*self._resumable)
            del self._resumable  # its tensors would stay in memory for the whole run
            return
        if self._resume:
            self.logger.info(f"Nothing to resume in {self.work_dir}; starting afresh.")
        if self._load_from:
            self.load_checkpoint(self._load_from)

    def load_checkpoint(self, filename: str | Path, *args: Any, **kwargs: Any) -> dict[str, Any]:
        checkpoint = ranks.on_first(partial(read_checkpoint, Path(filename)))
        self._load(Path(filename), checkpoint)
        return checkpoint

    def resume(self, filename: str | Path, *args: Any, **kwargs: Any) -> None:
        self._resume_from(Path(filename), ranks.on_first(partial(read_checkpoint, Path(filename))))

    def _resume_from(self, path: Path, checkpoint: dict[str, Any]) -> None:
        require_same_recipe(checkpoint, self.cfg, path)
        meta = checkpoint["meta"]
        require_same_classes(checkpoint=meta["classes"], source=self.train_dataloader.classes)
        self._load(path, checkpoint)
        self.train_loop.resume_at(meta["iteration"], checkpoint["training"])
        self.logger.info(f"Resuming after iteration {meta['iteration']} of {self.max_iters}")

    def _load(self, path: Path, checkpoint: dict[str, Any]) -> None:
        self.call_hook("after_load_checkpoint", checkpoint=checkpoint)
        weights = checkpoint["state_dict"]
        if hasattr(self.network, "from_stock") and not any("second_head." in k for k in weights):
            weights = self.network.from_stock(weights)
            self.logger.info(f"{path} has one head, which both of ours start from.")
        load_exactly(self.network, weights, str(path))
        self.checkpoint_meta = checkpoint["meta"]
        self._has_loaded = True
        self.logger.info(f"Loaded {path}")

    @master_only
    def save_checkpoint(
        self,
        out_dir: str,
        filename: str,
        *args: Any,
        save_optimizer: bool = True,
        meta: dict | None = None,
        **kwargs: Any,
    ) -> None:
        """`meta` may give the iteration, as mmengine's hooks do."""
        loop, state_dict = self.train_loop, compact_weights(self.network)
        iteration = (meta or {}).get("iter", self.iter)
        if not all(t.isfinite().all() for t in (*state_dict.values(), *loop.trained_tensors())):
            raise DivergedError(
                f"The weights are not finite at iteration {iteration} and were not saved. "
                "Lower the learning rate, or set optim_wrapper.clip_grad."
            )
        dataset_meta = loop.stage.dataset.metainfo
        checkpoint = {
            "state_dict": state_dict,
            "meta": {
                "task": self.network.task,
                "method": loop.method_name,
                "pair": pair_of(self.cfg),
                "seed": self.seed,
                "iteration": iteration,
                "total_iterations": loop.max_iters,
                "classes": loop.stage.classes,
                "palette": dataset_meta.get("palette"),
                "mask_values": dataset_meta.get("mask_values"),
                "preprocessing": self._preprocessing(),
                "input_spec": self._input_spec(),
                "config": self.cfg.to_dict(),
                "versions": package_versions(),
            },
            "training": loop.state_dict() if save_optimizer else None,
        }
        self.call_hook("before_save_checkpoint", checkpoint=checkpoint)
        write_checkpoint(Path(out_dir, filename), checkpoint)

    @property
    def network(self) -> Any:
        """The model without the wrapper of test-time augmentation."""
        return getattr(self.model, "module", self.model)

    def _input_spec(self) -> dict[str, Any] | None:
        """None if the test pipeline is absent, or has steps that only `mmuda test` can follow."""
        with suppress(UserError):
            if self.test_pipeline is not None:
                return InputSpec.of_run(self.network, self.cfg, self.test_pipeline).to_dict()
        return None

    @property
    def test_pipeline(self) -> Any:
        datasets = dataset_configs(self.cfg.get("test_dataloader"))
        pipelines = (dataset.get("pipeline") for dataset in datasets)
        return next(pipelines, self.cfg.get("test_pipeline"))

    def _preprocessing(self) -> dict[str, Any]:
        preprocessor = self.cfg.model.get("data_preprocessor")
        return {"data_preprocessor": preprocessor, "test_pipeline": self.test_pipeline}


def _score_each_image_once(loader_cfg: dict[str, Any]) -> None:
    """mmengine's sampler would repeat some to make the ranks' shares equal."""
    if loader_cfg.get("sampler", {}).get("type") == "DefaultSampler":
        loader_cfg["sampler"]["round_up"] = False


def _refuse_unsupported(cfg: Config) -> None:
    """Settings of stock configs that would otherwise do nothing, or the wrong thing."""
    if cfg.get("param_scheduler") or (cfg.get("auto_scale_lr") or {}).get("enable"):
        raise UserError(
            "Remove `param_scheduler` and `auto_scale_lr`; each stage in train_cfg has its own "
            "`schedule` and `lr_mult`."
        )
    if (cfg.get("default_hooks", {}).get("checkpoint") or {}).get("save_best"):
        raise UserError(
            "default_hooks.checkpoint.save_best would choose a checkpoint with the target's "
            "labels. Remove it: the result of a run is its last checkpoint."
        )

"""The training loop that every method runs in."""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from functools import partial
from typing import Any

import torch
from mmengine.hooks import LoggerHook
from mmengine.runner import BaseLoop
from torch import Tensor, nn
from torch.amp import GradScaler

from mmuda.engine.classes import require_model_classes
from mmuda.engine.compiling import compiled_run, compiler
from mmuda.engine.config import require_count, stage_configs
from mmuda.engine.domains import to_batch
from mmuda.engine.guard import Guard
from mmuda.engine.hooks.method_steps import MethodStepsHook
from mmuda.engine.ledger import Ledger
from mmuda.engine.optimisers import PartOptimisers, check_part_names
from mmuda.engine.precision import autocast_type
from mmuda.engine.stage import Stage, require_even_shares
from mmuda.engine.updater import Updater
from mmuda.engine.whole_target import TestedTarget
from mmuda.methods import Batch, Network
from mmuda.models.heads import separate_equal_heads
from mmuda.registry import LOOPS
from mmuda.utils import ranks
from mmuda.utils.errors import Stopped, UserError, blame_config, some
from mmuda.utils.seeding import derive_seed, seed_all, seeded
from mmuda.utils.signals import StopRequest

_UNLOGGED_INTERVAL = 50


@LOOPS.register_module()
class StagedLoop(BaseLoop):
    """Runs `stage1`, `stage2`, ... under one iteration counter. Optimisers restart with each.

    Args:
        val_interval: score the validation data every so many iterations, as well as at the end.
        micro_batch_size: the most images in one pass; larger batches are accumulated.
        amp: run the network in "bfloat16" or "float16"; True picks the one for the device.
    """

    epoch, max_epochs = 0, 1  # mmengine's hooks ask; the whole run is one epoch

    def __init__(
        self,
        runner: Any,
        dataloader: Mapping[str, Any],
        val_interval: int | None = None,
        micro_batch_size: int | None = None,
        amp: bool | str = False,
        **stages: Any,
    ) -> None:
        configs = stage_configs(stages)
        if unknown := [key for key in stages if key not in configs and stages[key]]:
            raise UserError(
                f"train_cfg has no setting {some(unknown)}. It takes stage1, stage2, ..., "
                "val_interval, micro_batch_size and amp; --iters sets the length."
            )
        for key, value in dict(
            val_interval=val_interval, micro_batch_size=micro_batch_size
        ).items():
            if value is not None:
                require_count(f"train_cfg.{key}", value)
        require_even_shares(configs)
        self.val_interval, self.micro_batch_size = val_interval, micro_batch_size
        device = next(runner.model.parameters()).device
        self.autocast_type = autocast_type(amp, device)
        self.scaler = GradScaler(device.type, enabled=self.autocast_type is torch.float16)
        self._compiler = compiler(runner.cfg.get("compile"))
        self._ledger, self._defers_reading = Ledger(), device.type != "cpu"
        self._steps, self._stop = _steps_hook(runner), StopRequest()
        self._saved_at: int | None = None
        self.resumed_at: int | None = None
        self.pauses_before_last_stage = False
        self.iter = self.max_iters = 0
        self.metrics: dict[str, Any] | None = None
        self.history: dict[int, dict[str, Any]] = {}  # every validation, by iteration
        self._started = time.monotonic()
        self._resumed: Mapping[str, Any] | None = None
        self.stages: list[Stage] = []
        for name, cfg in configs.items():
            if cfg["iters"]:
                with blame_config(f"train_cfg.{name}"):
                    self.stages.append(Stage(name, self.max_iters, runner.seed, dataloader, **cfg))
                self.max_iters += cfg["iters"]
        require_count("The stages' total of iterations", self.max_iters)
        super().__init__(runner, self.stages[0])
        require_model_classes(runner.model, self.stage.classes, "the source")
        if any(stage.method.trains_norms for stage in self.stages):
            runner.fit_to_job(runner.model, trains_norms=True)
        whole_target = TestedTarget(dataloader.get("target"), runner.test_pipeline, runner.model)
        for stage in self.stages:
            stage.method.whole_target = whole_target
        self._nets = {s.name: s.attach(runner.model, self.autocast_type) for s in self.stages}
        for stage in self.stages:
            runner.fit_to_job(stage.method)
            if self._compiler:
                self._nets[stage.name].compile_with(self._compiler)
        parts = {part for stage in self.stages for part in stage.parts(runner.model)}
        check_part_names(runner.cfg.optim_wrapper, parts)

    @property
    def stage(self) -> Stage:
        return self.dataloader

    @property
    def method_name(self) -> str:
        return self.stages[-1].method.name

    @property
    def guards(self) -> dict[str, Guard]:
        return {stage.name: stage.guard for stage in self.stages if stage.guard}

    @property
    def seconds(self) -> float:
        """Since the run began, without the time between a stop and its resuming."""
        return time.monotonic() - self._started

    def build_optimisers(self) -> PartOptimisers:
        return PartOptimisers(self.stage.parts(self.runner.model), self.runner.cfg.optim_wrapper)

    def state_dict(self) -> dict[str, Any]:
        """What resuming inside the current stage needs. Samplers and generators have no state."""
        return {
            "optimisers": self.runner.optim_wrapper.states(),
            "scaler": self.scaler.state_dict(),
            "method": self._method_state(),
            "guards": {name: guard.state_dict() for name, guard in self.guards.items()},
            "history": self.history,
            "seconds": self.seconds,
        }

    def _method_state(self) -> dict[str, Any]:
        """Without the frozen weights that a teacher shares with the network."""
        shared = set(map(id, self.runner.model.parameters()))
        state = self.stage.method.state_dict(keep_vars=True)
        return {
            k: v for k, v in self.stage.method.state_dict().items() if id(state[k]) not in shared
        }

    def trained_tensors(self) -> Iterator[Tensor]:
        """The method's own weights, and the optimisers' state."""
        yield from self.stage.method.parameters()
        for states in self.runner.optim_wrapper.states().values():
            for state in states["state"].values():
                yield from filter(torch.is_tensor, state.values())

    def save(self, iteration: int) -> None:
        """Write `iter_N.pth`, unless it has been written."""
        self._log(self._ledger.settle())
        if iteration != self._saved_at:
            runner, name = self.runner, f"iter_{iteration}.pth"
            runner.logger.info(f"Saving {name}")
            meta = {"iter": iteration}
            ranks.on_first(partial(runner.save_checkpoint, runner.work_dir, name, meta=meta))
            self._saved_at = iteration

    def resume_at(self, iteration: int, state: Mapping[str, Any]) -> None:
        self.iter = self.resumed_at = self._saved_at = iteration
        self._resumed = state
        if state.get("scaler"):
            self.scaler.load_state_dict(state["scaler"])
        for name, guard in self.guards.items():
            if name in state["guards"]:  # A first stage that runs share knows of no later guard.
                guard.load_state_dict(state["guards"][name])
        self.history = dict(state["history"])
        self._started -= state["seconds"]

    def run(self) -> nn.Module:
        self.runner.call_hook("before_train")
        self.runner.call_hook("before_train_epoch")
        with self._stop, compiled_run() if self._compiler else nullcontext():
            for stage in self.stages[:-1] if self.pauses_before_last_stage else self.stages:
                if self.iter < stage.end:
                    self._run_stage(stage)
            self.save(self.iter)
            if not self.pauses_before_last_stage:
                self.metrics = self._validate()
            self._stop_if_asked()
        self.runner.call_hook("after_train_epoch")
        self.runner.call_hook("after_train")
        return self.runner.model

    def _run_stage(self, stage: Stage) -> None:
        updater = self._enter(stage)
        first_step = self.iter - stage.start
        for step, data in stage.batches(first_step):
            # Here and not after the iteration, so that resuming from its checkpoint loses none.
            if self.val_interval and self.iter and self.iter % self.val_interval == 0:
                self._validate()
            for module in (self.runner.model, stage.method):
                if not module.training or step == first_step:
                    module.train()
            self.runner.optim_wrapper.scale_lr(stage.lr_mult, stage.schedule_factor(step))
            self.runner.call_hook("before_train_iter", batch_idx=step, data_batch=data)
            self._run_iter(updater, step, data)
            losses = None
            if self._reads_terms(step):
                *earlier, losses = self._ledger.settle()
                self._log(earlier)
            if stage.guard and step + 1 == stage.iters:  # before any hook saves these weights
                self._judge(stage.guard)
            self.runner.call_hook(
                "after_train_iter", batch_idx=step, data_batch=data, outputs=losses
            )
            self.iter += 1
            self._stop_if_asked()

    def _judge(self, guard: Guard) -> None:
        model, stage = self.runner.model, self.stage
        probe: dict[str, list[Batch]] = defaultdict(list)
        self.runner.logger.info("Guard: comparing the weights from before and after the stage.")
        for domain in [name for name in ("source", "target") if name in stage.streams]:
            for data in stage.probe(domain, guard.probe):
                probe[domain] += to_batch(domain, data, model).split(self.micro_batch_size)
        guard.judge(Network(model, stage.classes, self.autocast_type), probe)

    def _stop_if_asked(self) -> None:
        """All ranks stop here if any has had a signal."""
        if number := max(ranks.gathered(self._stop.signal)):
            self.save(self.iter)
            place = f"Iteration {self.iter} of {self.max_iters} is saved"
            raise Stopped(number, f"{place}; --resume goes on from there.")

    def _enter(self, stage: Stage) -> Updater:
        runner = self.runner
        self.dataloader = stage
        stage.method.to(next(runner.model.parameters()))
        runner.optim_wrapper = self.build_optimisers()
        net = self._nets[stage.name]
        if self.iter == stage.start:
            seed_all(derive_seed(stage.seed, "start"))
            if "distinct_heads" in stage.method.needs:
                with seeded(derive_seed(stage.seed, "heads")):
                    separate_equal_heads(net.heads)
            if stage.guard:
                stage.guard.start(runner.model)
            stage.method.start(net)
        else:
            assert self._resumed is not None
            if self._resumed["optimisers"] is None:
                raise UserError(
                    f"iter_{self.iter}.pth is a finished run's snapshot, with no optimiser state "
                    "to resume. Start from it with load_from."
                )
            stage.method.load_state_dict(stage.method.state_dict() | self._resumed["method"])
            runner.optim_wrapper.load_states(self._resumed["optimisers"])
        self._resumed = None

        # The log would go on showing the last stage's terms.
        scalars = runner.message_hub.log_scalars
        for key in [key for key in scalars if key.startswith("train/")]:
            del scalars[key]
        sizes = ", ".join(f"{len(s.dataset)} {domain}" for domain, s in stage.streams.items())
        runner.logger.info(
            f"{stage.name}: {stage.method.name}, iterations {self.iter + 1} to {stage.end}, "
            f"batches of {stage.batch_size} from {sizes} images"
        )
        parts = stage.parts(runner.model)
        return Updater(net, parts, runner.optim_wrapper, self.micro_batch_size, self.scaler)

    def _run_iter(self, updater: Updater, step: int, data: dict[str, dict]) -> None:
        means = self._steps.run_steps(self.runner, updater, step, data)
        self._ledger.add(f"iteration {self.iter + 1} ({self.stage.name})", means)

    def _reads_terms(self, step: int) -> bool:
        """Reading makes the host wait for a GPU, so there it is put off until a line is logged."""
        if not self._defers_reading or step + 1 == self.stage.iters:
            return True
        intervals = [hook.interval for hook in self.runner.hooks if isinstance(hook, LoggerHook)]
        return any((step + 1) % interval == 0 for interval in intervals or [_UNLOGGED_INTERVAL])

    def _log(self, rows: list[dict[str, float]]) -> None:
        for terms in rows:
            self.runner.message_hub.update_scalars({f"train/{k}": v for k, v in terms.items()})

    def _validate(self) -> dict[str, Any] | None:
        self._log(self._ledger.settle())
        if self.runner.val_loop is None:
            return None
        self.history[self.iter] = self.runner.val_loop.run()
        return self.history[self.iter]


def _steps_hook(runner: Any) -> MethodStepsHook:
    if not any(isinstance(hook, MethodStepsHook) for hook in runner.hooks):
        runner.register_hook(MethodStepsHook())
    return next(hook for hook in runner.hooks if isinstance(hook, MethodStepsHook))

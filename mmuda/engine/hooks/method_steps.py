"""The hook that runs a method's steps, such as the three of BCDM."""

from collections import defaultdict
from dataclasses import replace
from functools import partial
from typing import Any

from mmengine.hooks import Hook
from torch import Tensor, nn

from mmuda.engine.domains import to_batch
from mmuda.engine.exchange import live_norms, share_buffers, summing_tallies
from mmuda.engine.updater import Updater
from mmuda.registry import HOOKS
from mmuda.utils import ranks
from mmuda.utils.seeding import derive_seed, seed_all


@HOOKS.register_module()
class MethodStepsHook(Hook):
    """Makes every update that `Method.updates` yields for one iteration.

    `StagedLoop` registers it, unless `custom_hooks` has it or a subclass of it.
    """

    def run_steps(
        self, runner: Any, updater: Updater, step: int, data: dict[str, dict]
    ) -> dict[str, list[Tensor]]:
        """Returns each term's mean in each of its updates. Nothing here waits for a GPU."""
        stage, model, net = runner.train_loop.stage, runner.model, updater.net
        seed = derive_seed(stage.seed, "network", step)
        seed_all(derive_seed(seed, ranks.index()) if ranks.index() else seed)
        batches = {
            domain: stage.augmented(net, to_batch(domain, samples, model))
            for domain, samples in data.items()
        }
        if "source" not in batches and stage.method.uses_source:
            batches["source"] = batches.pop("labelled_target")
        labelled = batches.pop("labelled_target", None)
        batches = stage.method.views(net, batches, step)
        means: dict[str, list[Tensor]] = defaultdict(list)
        were_live: set[nn.Module] = set()
        for update in stage.method.updates(net, step / stage.iters):
            if labelled is not None and (
                update.source or update.both or not stage.method.uses_source
            ):
                loss = partial(stage.labelled_loss, net)
                update = replace(update, views={**update.views, "labelled_target": loss})
                batches["labelled_target"] = labelled
            were_live |= live_norms(model)
            with summing_tallies(stage.method):
                for term, mean in updater.apply(update, batches).items():
                    means[f"{update.name}.{term}"].append(mean)
        share_buffers(model, stage.method, were_live)
        return means

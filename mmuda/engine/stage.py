"""One stage of a recipe: a method, its data, a length and a learning-rate schedule."""

import math
import traceback
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from mmuda.datasets.configs import STREAMS
from mmuda.datasets.stream import RecurringStream
from mmuda.engine.classes import classes_of, require_same_classes
from mmuda.engine.config import require_count
from mmuda.engine.domains import build_stream
from mmuda.engine.guard import Guard
from mmuda.losses import Term
from mmuda.methods import Batch, LabelledBatch, Method, Network
from mmuda.methods.interface.looks import vary_looks
from mmuda.registry import METHODS, SCHEDULES
from mmuda.utils import ranks
from mmuda.utils.errors import UserError, blame_config, some
from mmuda.utils.seeding import derive_seed, seeded


class Stage:
    """Built from `train_cfg.stageN`. To mmengine's hooks it is the training data loader.

    Args:
        batch_size: images per domain and iteration, however they are split.
        lr_mult: multiplies every learning rate of `optim_wrapper`.
        schedule: the learning rate's course over the stage; constant if None.
        source_augment, target_augment: pipeline steps that only this stage has.
        varies_looks: whether labelled batches go through `vary_looks` on the device.
        guard: arguments of the `Guard` that judges the stage when it ends.
        uses_labelled_target: whether the stage reads that stream, if the run has it.
        labelled_weight: multiplies the loss on that stream.
    """

    def __init__(
        self,
        name: str,
        start: int,
        run_seed: int,
        loader_cfg: Mapping[str, Any],
        *,
        method: dict,
        iters: int,
        batch_size: int,
        lr_mult: float = 1.0,
        schedule: dict | None = None,
        source_augment: Sequence[dict] | None = None,
        target_augment: Sequence[dict] | None = None,
        varies_looks: bool = False,
        guard: Mapping[str, Any] | None = None,
        uses_labelled_target: bool = True,
        labelled_weight: float = 1.0,
    ) -> None:
        if unknown := set(loader_cfg) - {*STREAMS, "classes", "views", "num_workers"}:
            raise UserError(
                f"train_dataloader takes {some(STREAMS)}, classes, views and num_workers, not "
                f"{some(unknown)}. Set the batch with --batch-size, or per stage in train_cfg."
            )
        self.name, self.start, self.iters, self.batch_size = name, start, iters, batch_size
        self.seed = derive_seed(run_seed, name)
        self.num_workers = loader_cfg.get("num_workers", 0)
        require_count("train_dataloader.num_workers", self.num_workers, least=0)
        self.lr_mult, self.labelled_weight = float(lr_mult), float(labelled_weight)
        self.varies_looks = varies_looks
        self.schedule = SCHEDULES.build(schedule) if schedule else None
        with seeded(derive_seed(self.seed, "method")):  # the network's start must not depend on it
            self.method: Method = METHODS.build(method)
        if not hasattr(self.method, "name"):
            raise ValueError(f"{type(self.method).__name__} needs a class attribute `name`")
        self.guard = Guard(**guard) if guard is not None and self.method.uses_target else None
        augments = {"source": source_augment, "target": target_augment}
        augments["labelled_target"] = augments["taught"] = source_augment
        if not uses_labelled_target:
            loader_cfg = {**loader_cfg, "labelled_target": None}
        self.streams, views = {}, loader_cfg.get("views")
        if views is not None:
            require_count("train_dataloader.views", views)
        for role in self._stream_names(loader_cfg):
            # All stages share the views.
            seed = derive_seed(run_seed if views else self.seed, role)
            stream = build_stream(role, loader_cfg[role], augments.get(role) or (), seed)
            # A handful of labelled images needs fewer views.
            count = views and (math.ceil(views / 2) if role == "labelled_target" else views)
            self.streams[role] = RecurringStream(stream, count, self.seed) if count else stream
        self.views: int | None = views
        if self.method.reads_indices:
            self.streams["target"].gives_indices = True
        named = self.dataset
        if not ("source" in self.streams or loader_cfg.get("classes")) and loader_cfg.get("source"):
            named = build_stream("source", loader_cfg["source"], (), self.seed).dataset
        self.classes = list(loader_cfg.get("classes") or classes_of(named))
        labelled = self.streams.keys() - {"target"}
        require_same_classes(
            run=self.classes, **{n: classes_of(self.streams[n].dataset) for n in labelled}
        )

    def _stream_names(self, loader_cfg: Mapping[str, Any]) -> list[str]:
        """Those that the method reads. Labelled target images can stand in for the source."""
        method, given = self.method, [name for name in STREAMS if loader_cfg.get(name)]
        if method.uses_source and not {"source", "labelled_target"} & set(given):
            raise UserError(f"{method.name} needs train_dataloader.source.")
        if method.uses_target and "target" not in given:
            raise UserError(f"{method.name} needs train_dataloader.target.")
        used = {"source": method.uses_source, "target": method.uses_target}
        return [name for name in given if used.get(name, True)]

    def __len__(self) -> int:
        return self.iters

    @property
    def end(self) -> int:
        return self.start + self.iters

    @property
    def dataset(self) -> Any:
        """The first stream's, which is the source's if there is one."""
        return next(iter(self.streams.values())).dataset

    @property
    def cost(self) -> float:
        return self.method.cost * self.batch_size

    def parts(self, model: Any) -> dict[str, nn.Module]:
        """The model's parts and the method's own."""
        return model.parts() | self.method.own_parts()

    def attach(self, model: Any, autocast_type: torch.dtype | None) -> Network:
        """Let the method make its own parts for `model`, and return the network as it sees it."""
        if model.task not in self.method.tasks:
            raise UserError(
                f"{self.method.name} is for {some(self.method.tasks)}, not {model.task}."
            )
        net = Network(model, self.classes, autocast_type)
        with seeded(derive_seed(self.seed, "parts")), blame_config(f"train_cfg.{self.name}"):
            self.method.build(net)
        return net

    def augmented(self, net: Network, batch: Batch) -> Batch:
        if not (self.varies_looks and isinstance(batch, LabelledBatch)):
            return batch
        return replace(batch, images=net.from_pixels(vary_looks(net.to_pixels(batch.images))))

    def labelled_loss(self, net: Network, batch: LabelledBatch) -> dict[str, Term]:
        terms = self.method.labelled_loss(net, batch)
        return {name: self.labelled_weight * term for name, term in terms.items()}

    def schedule_factor(self, step: int) -> float:
        return self.schedule(step / self.iters) if self.schedule else 1

    def probe(self, domain: str, images: int) -> Iterator[dict]:
        """The batches that would follow the stage's last, until so many images or all are drawn."""
        stream = self.streams[domain]
        count = math.ceil(min(images, self.views or len(stream.dataset)) / self.batch_size)
        steps = range(self.iters, self.iters + count)
        return stream.batches(self.batch_size, steps, self.num_workers)

    def batches(self, first_step: int = 0) -> Iterator[tuple[int, dict[str, dict]]]:
        """Each step from `first_step` on, with every domain's collated samples."""
        steps = range(first_step, self.iters)
        loaders = {
            domain: stream.batches(self.batch_size, steps, self.num_workers)
            for domain, stream in self.streams.items()
        }
        try:
            for step in steps:
                yield step, {domain: next(loader) for domain, loader in loaders.items()}
        except Exception as error:
            # The traceback would keep the loaders, and so their workers, alive. The garbage
            # collector could then no longer stop them, and would wait five seconds for each.
            if self.num_workers:
                traceback.clear_frames(error.__traceback__)
                loaders.clear()
            raise


def require_even_shares(stages: Mapping[str, Mapping[str, Any]]) -> None:
    """The ranks divide each stage's batch; it is never changed to suit them."""
    batches: dict[str, Any] = {n: s.get("batch_size") for n, s in stages.items() if s["iters"]}
    for name, size in batches.items():
        require_count(f"train_cfg.{name}.batch_size", size)
    if (common := math.gcd(*batches.values())) % ranks.count():
        sizes = some(f"{size} in {name}" for name, size in batches.items())
        fitting = some((count for count in range(1, common + 1) if common % count == 0), 20)
        raise UserError(
            f"{ranks.count()} ranks cannot share a batch of {sizes}. These rank counts fit: "
            f"{fitting}. Start one of them, or change --batch-size."
        )

"""The network as a method sees it: features, heads and logits."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from mmuda.methods.interface.batch import Batch
from mmuda.methods.interface.output import Output
from mmuda.models import Adaptable, ResNet, predict_logits
from mmuda.utils.errors import UserError

Features = Sequence[Any]  # a tensor per stage; a few backbones nest them


@dataclass
class _KeptPass:
    batch: Batch
    features: Features
    # Each live BN statistic, with what one more pass over this batch would add to it.
    repeats: list[tuple[Tensor, Tensor]]


class Network:
    """Runs a model for a method, in the run's precision and with no needless backbone pass."""

    def __init__(
        self, model: Adaptable, classes: Sequence[str], autocast_type: torch.dtype | None = None
    ) -> None:
        self.model: Any = model
        layer = getattr(model, "label_layer", None)  # To a method, each of its labels is a class.
        self.classes = list(classes) if layer is None else layer.table.names(classes)
        self.autocast_type = autocast_type
        self._backbone = model.parts()["backbone"]
        self._extract_feat, self._coarse_logits = model.extract_feat, model.coarse_logits
        self._backbone_moves = True
        self._may_keep = False
        self._kept: _KeptPass | None = None
        self._joined: tuple[Batch, Batch, Batch] | None = None
        self._is_random = False
        self._recorded: dict[Batch, Output] | None = None
        backbone = getattr(model, "backbone", None)
        self._has_frozen_stages = isinstance(backbone, ResNet) and backbone.frozen_stages > 0
        self._frozen: WeakKeyDictionary[Batch, tuple[Tensor, dict]] = WeakKeyDictionary()

    @property
    def heads(self) -> Sequence[nn.Module]:
        return self.model.heads

    @property
    def feature_channels(self) -> int:
        """Of `Output.features`."""
        return self.model.feature_channels

    def forward(self, batch: Batch, keep: bool = False) -> Output:
        return self.classify(self.features(batch, keep), batch)

    def forward_both(
        self, source: Batch, target: Batch, joint: bool = False, keep: bool = False
    ) -> tuple[Output, Output]:
        """Both domains' outputs. If `joint`, they pass as one batch, and share BN's statistics."""
        if not joint:
            return self.forward(source), self.forward(target, keep)
        whole = self.forward(self._join(source, target), keep)

        def part(batch: Batch, rows: slice) -> Output:
            logits = [z[rows] for z in whole.coarse_logits]
            return self._output(batch, whole.last_features[rows], logits)

        return part(source, slice(len(source))), part(target, slice(len(source), None))

    def features(self, batch: Batch, keep: bool = False) -> Features:
        """The backbone's output, detached when the current update does not move the backbone.

        Such an update can `keep` the pass: if the next one asks for the same batch, it gets these
        features and their graph. This never changes the result: where it would, they are redone.
        """
        kept, self._kept = self._kept, None
        if kept is not None and kept.batch is batch:
            for statistic, change in kept.repeats:
                statistic.data += change  # as BN's kernel does, unseen by the saved graph
            features = kept.features
        elif keep and self._may_keep and not self._backbone_moves:
            features = self._run_and_keep(batch)
        else:
            del kept  # frees its graph before the new one is built
            with torch.set_grad_enabled(self._backbone_moves and torch.is_grad_enabled()):
                return self._run(batch)
        return features if self._backbone_moves else _detached(features)

    def classify(self, features: Features, batch: Batch) -> Output:
        """Run the heads."""
        with self._precision(batch):
            return self._output(batch, features[-1], self._coarse_logits(features))

    @contextmanager
    def replacing_heads(self, logits: Callable[[Features], list[Tensor]]) -> Iterator[None]:
        """Inside it, `logits` is run in place of the heads."""
        usual, self._coarse_logits = self._coarse_logits, logits
        try:
            yield
        finally:
            self._coarse_logits = usual

    @contextmanager
    def evaluating_heads(self) -> Iterator[None]:
        """Inside it, the heads drop nothing out and leave their BN statistics alone."""
        heads, training = nn.ModuleList(self.heads), self.model.training
        heads.eval()
        try:
            yield
        finally:
            heads.train(training)

    def without_dropout(self) -> AbstractContextManager:
        """Inside it, BN alone stays in training mode."""
        return self.in_modes(lambda module: module.training and isinstance(module, _BatchNorm))

    @contextmanager
    def in_modes(self, trains: Callable[[nn.Module], bool]) -> Iterator[None]:
        """Inside it, the modules for which `trains` holds are in training mode, and no other."""
        usual = {module: module.training for module in self.model.modules()}
        for module in usual:
            module.training = trains(module)
        try:
            yield
        finally:
            for module, training in usual.items():
                module.training = training

    @contextmanager
    def recording(self) -> Iterator[dict[Batch, Output]]:
        """Collects the last output for each batch, so that a pass can serve another loss too."""
        self._recorded = {}
        try:
            yield self._recorded
        finally:
            self._recorded = None

    def to_pixels(self, images: Tensor) -> Tensor:
        """Undo the normalisation: 0 is black and 1 is white."""
        preprocessor = self.model.data_preprocessor
        return (images * preprocessor.std + preprocessor.mean) / 255

    def from_pixels(self, pixels: Tensor) -> Tensor:
        preprocessor = self.model.data_preprocessor
        return (255 * pixels - preprocessor.mean) / preprocessor.std

    def predict(self, batch: Batch) -> Tensor:
        """N×K×h×w logits as at test time, at the heads' own resolution where that can be had."""
        with self._precision(batch):
            return predict_logits(self.model, batch.images, coarse=True).whole()

    def compile_with(self, compiler: Callable[[Callable], Callable]) -> None:
        """For the loop. The model itself stays as it is, and so do its checkpoints."""
        self._has_frozen_stages = False  # a graph has no place for what they remember
        self._extract_feat = compiler(self.model.extract_feat)
        self._coarse_logits = compiler(self.model.coarse_logits)

    def begin_update(self, backbone_moves: bool, whole_batches: bool) -> None:
        """For the loop. Keeping every micro-batch's graph would undo what splitting saves."""
        if self._backbone_moves:  # in the update before, so anything kept is stale
            self._kept = None
        self._backbone_moves = backbone_moves
        self._may_keep = whole_batches and not self._is_random

    def _output(self, batch: Batch, last_features: Tensor, logits: list[Tensor]) -> Output:
        output = Output(self.model, batch, last_features, logits)
        if self._recorded is not None:
            self._recorded[batch] = output
        return output

    def _join(self, source: Batch, target: Batch) -> Batch:
        """The same object for the same two, so that a kept pass is recognised."""
        if self._joined is None or self._joined[:2] != (source, target):
            if source.images.shape[1:] != target.images.shape[1:]:
                raise UserError("`joint` needs both domains' images at one size. Turn it off.")
            self._joined = source, target, Batch(images=torch.cat([source.images, target.images]))
        return self._joined[2]

    def _precision(self, batch: Batch) -> AbstractContextManager:
        return torch.autocast(
            batch.images.device.type, self.autocast_type, self.autocast_type is not None
        )

    def _run(self, batch: Batch) -> Features:
        with self._precision(batch):
            if not self._has_frozen_stages:
                return self._extract_feat(batch.images)
            if batch not in self._frozen:  # laid out here, so that the backbone sees one tensor
                layout = torch.channels_last if self.model.channels_last else torch.preserve_format
                self._frozen[batch] = batch.images.to(memory_format=layout), {}
            images, memo = self._frozen[batch]
            with self.model.backbone.remembering(memo):
                return self._extract_feat(images)

    def _run_and_keep(self, batch: Batch) -> Features:
        live = [
            (statistic, statistic.clone(), norm.momentum)
            for norm in self._backbone.modules()
            if isinstance(norm, _BatchNorm) and norm.training
            for statistic in norm.buffers()
        ]
        random_state = _random_state(batch.images.device)
        features = self._run(batch)
        # Dropout and drop-path, however they are written, show in the generators' state.
        self._is_random = not torch.equal(random_state, _random_state(batch.images.device))
        if not self._is_random and all(momentum is not None for _, _, momentum in live):
            repeats = [
                (now, (now - before) * (1 - (momentum or 0) if now.is_floating_point() else 1))
                for now, before, momentum in live
            ]
            self._kept = _KeptPass(batch, features, repeats)
        return features


def _random_state(device: torch.device) -> Tensor:
    states = [torch.get_rng_state()]
    if device.type != "cpu":
        states.append(torch.get_device_module(device).get_rng_state(device))
    return torch.cat(states)


def _detached(features: Any) -> Any:
    if isinstance(features, Tensor):
        return features.detach()
    return type(features)(_detached(part) for part in features)

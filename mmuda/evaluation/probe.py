"""What a trained model makes of a fixed sample of its run's data."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import starmap
from operator import gt
from typing import Any

import numpy as np
import torch
from mmengine.dataset import default_collate, pseudo_collate
from torch import Tensor
from torch.utils.data import DataLoader, Subset

from mmuda.datasets.scenes import subjects_of
from mmuda.datasets.shape_loading import shapes_of
from mmuda.evaluation.bootstrap import Tallies
from mmuda.evaluation.confusion import headline_for
from mmuda.evaluation.object_scores import ObjectScores
from mmuda.io.masks import IGNORE
from mmuda.io.names import foreground
from mmuda.io.overlays import object_classes
from mmuda.models.descriptors import describing
from mmuda.models.inference import as_classes, predict_logits, windows_of
from mmuda.models.rows import Rows
from mmuda.runs.familiar import Familiar
from mmuda.runs.run_data import RunData, spread
from mmuda.runs.trained import Trained
from mmuda.utils.progress import tracked

_IMAGES = {"segmentation": 24, "classification": 1000}
_SOURCE_IMAGES = {"segmentation": 16, "classification": 1000}
_PIXELS = 128  # of each image
_CENTRE = 4  # of ten crops


@dataclass(frozen=True)
class Samples:
    """A row for each image or, in segmentation, for each of some pixels of each image."""

    probabilities: np.ndarray
    features: np.ndarray
    votes: np.ndarray  # each head's class
    labels: np.ndarray  # IGNORE where a pixel has none, and −1 throughout in the target
    descriptors: np.ndarray = field(default_factory=lambda: np.empty(0))  # always one per image

    @property
    def predicted(self) -> np.ndarray:
        return self.probabilities.argmax(1)


class Probe:
    """Every model of one task is asked about the same images, and the same places in them."""

    def __init__(self, trained: Trained, data: RunData | None = None) -> None:
        self.trained, self.data = trained, data or RunData(trained)
        self._segments = trained.task == "segmentation"
        self._scores: dict[tuple[Any, int], tuple[Tallies, ObjectScores]] = {}

    @property
    def headline(self) -> str:
        """The metric that a verdict is about."""
        if self._segments:
            return headline_for(self.trained.classes)
        return (self.trained.stored("val_evaluator") or {}).get("headline", "accuracy")

    @cached_property
    def target(self) -> Samples:
        return self.samples(self.data.target)

    @cached_property
    def source(self) -> Samples:
        return self.samples(self.data.source, _SOURCE_IMAGES[self.trained.task])

    def labelled(self, dataset: Any) -> Samples:
        """Without the pixels that have no label."""
        samples = self.samples(dataset)
        kept = (samples.labels != IGNORE) | (not self._segments)
        rows = {name: own[kept] for name, own in vars(samples).items() if name != "descriptors"}
        return replace(samples, **rows)

    def remember_images(self) -> None:
        """Store what the run's images look like to the model, for `predict` to compare with."""
        domains = [self.target, self.source] if self.data.has_source else [self.target]
        if familiar := Familiar.of_domains([samples.descriptors for samples in domains]):
            familiar.save(self.trained)

    def samples(self, dataset: Any, images: int | None = None) -> Samples:
        rows = [self._look(*batch) for batch in self._inputs(dataset, self.chosen(dataset, images))]
        return Samples(*(torch.cat(part).cpu().numpy() for part in zip(*rows, strict=True)))

    def chosen(self, dataset: Any, images: int | None = None) -> list[int]:
        return spread(len(dataset), images or _IMAGES[self.trained.task])

    def mixes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The classes of the target's samples, of their partners, and of 55:45 mixes of the two."""
        target = self.data.target
        chosen = np.array(self.chosen(target))
        partners = np.random.default_rng(0).permutation(len(chosen))
        sides = (self._inputs(target, indices.tolist()) for indices in (chosen, chosen[partners]))
        mixed = []
        for (first, _, places), (second, _, _) in zip(*sides, strict=True):
            second = torch.nn.functional.interpolate(second, first.shape[2:])
            mixed.append(self._look(0.55 * first + 0.45 * second, None, places)[0].argmax(1))
        own = self.target.predicted.reshape(len(chosen), -1)
        return own.ravel(), own[partners].ravel(), torch.cat(mixed).cpu().numpy()

    def tallies(self, dataset: Any, images: int | None = None) -> Tallies:
        """Of all the labelled images, or of so many, as `mmuda test` predicts them."""
        return self._scored(dataset, images)[0]

    def object_metrics(self) -> dict[str, float]:
        """On the validation masks, if they number their objects."""
        return self._scored(self.data.val)[1].metrics() if self._segments and self.data.val else {}

    @torch.no_grad()
    def _scored(self, dataset: Any, images: int | None = None) -> tuple[Tallies, ObjectScores]:
        """Both from one pass of the network. Objects are scored only on all validation images."""
        chosen, classes = self.chosen(dataset, images or len(dataset)), self.trained.classes
        if (key := (dataset, len(chosen))) in self._scores:
            return self._scores[key]
        is_all_of_val = len(chosen) == len(dataset) and dataset is vars(self.data).get("val")
        table = self.trained.label_table
        objects = ObjectScores(object_classes(classes), table.rimmed if table else ())

        def outcome(index: int, output: Any) -> tuple[np.ndarray, np.ndarray]:
            if not self._segments:
                return np.array([int(output["scores"].argmax())]), np.array([int(output["labels"])])
            if is_all_of_val and (shapes := shapes_of(dataset.get_data_info(index))):
                objects.add(output, shapes)
            return _labelled_pixels(output)

        batches = tracked(self.batches(dataset, chosen), "Judging: scoring")
        outputs = (own for batch in batches for own in self.trained.model.test_step(batch))
        outcomes = starmap(outcome, zip(chosen, outputs, strict=True))
        tallies = Tallies(outcomes, len(classes), foreground(classes), subjects_of(dataset, chosen))
        self._scores[key] = tallies, objects
        return tallies, objects

    def batches(self, dataset: Any, indices: Sequence[int]) -> DataLoader:
        size, collate = (1, pseudo_collate) if self._segments else (16, default_collate)
        return DataLoader(Subset(dataset, indices), size, collate_fn=collate)

    def _inputs(
        self, dataset: Any, indices: Sequence[int]
    ) -> Iterator[tuple[Tensor, Tensor | None, Tensor | None]]:
        """Normalised images, any labels, and the places to look at, as shares of the sides."""
        places = torch.rand(2, _PIXELS, generator=torch.Generator().manual_seed(0))
        for batch in tracked(self.batches(dataset, indices), "Judging: predicting"):
            data = self.trained.model.data_preprocessor(batch, False)
            images = data["inputs"][:, _CENTRE] if data["inputs"].ndim == 5 else data["inputs"]
            if not self._segments:
                yield images, data.get("labels"), None
                continue
            mask = data["data_samples"][0].get("gt_sem_seg")
            yield images, None if mask is None else mask.data[None], places

    @torch.no_grad()
    def _look(self, images: Tensor, labels: Tensor | None, places: Tensor | None) -> list[Tensor]:
        def rows(maps: Tensor) -> Tensor:
            if places is None:
                return maps
            y, x = (places * torch.tensor(maps.shape[2:])[:, None]).long()
            return maps[0, :, y, x].T

        def at_pixels(logits: Rows) -> Tensor:
            assert places is not None
            y, x = (places * torch.tensor(images.shape[2:])[:, None]).long()
            found, top = images.new_empty(len(y), logits.shape[1]), 0
            for strip in logits.resized(images.shape[2:], model.align_corners).strips():
                inside = (y >= top) & (y < top + strip.shape[2])
                found[inside] = strip[0, :, y[inside] - top, x[inside]].T
                top += strip.shape[2]
            return found

        model = self.trained.model
        with describing(model) as descriptors:
            features = model.extract_feat(images)
            heads = model.coarse_logits(features)
            if (windows := windows_of(model)) and any(map(gt, images.shape[2:], windows.size)):
                descriptors.take()  # `predict` describes an image by its windows.
            predicted = predict_logits(model, images, coarse=True, heads=heads)
            joint = at_pixels(predicted) if self._segments else predicted.whole().flatten(1)
        logits = torch.stack(
            [
                at_pixels(as_classes(model, Rows.of(z.float()))) if self._segments else z
                for z in heads
            ]
        )
        labels = torch.full((len(joint),), -1) if labels is None else rows(labels).flatten()
        return [
            joint.softmax(1),
            rows(features[-1]),
            logits.argmax(2).T,
            labels,
            descriptors.take(),
        ]


def _labelled_pixels(output: Any) -> tuple[np.ndarray, np.ndarray]:
    """The predicted and the true classes, as `Tallies` takes them."""
    predicted, labels = (
        own.data[0].cpu().numpy() for own in (output.pred_sem_seg, output.gt_sem_seg)
    )
    counted = labels != IGNORE
    if "gt_layers" in output:
        predicted, labels = output.pred_layers.data.cpu().numpy(), output.gt_layers
    return predicted[..., counted], labels[..., counted]

"""The decision regions of source-only, MCD, SWD and BCDM on two moons; the target is turned by 30°.

It drives the methods without a runner or a config: a `Network`, an `Updater` and two batches.
"""

from argparse import ArgumentParser
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from sklearn.datasets import make_moons
from torch import Tensor

from mmuda.engine.optimisers import PartOptimisers
from mmuda.engine.updater import Updater
from mmuda.methods import BCDM, MCD, SWD, Batch, LabelledBatch, Method, Network, SourceOnly
from mmuda.models import Classifier


def moons(seed: int, degrees: float) -> tuple[Tensor, Tensor]:
    points, labels = make_moons(200, noise=0.05, random_state=seed)
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    turned = (points - points.mean(0)) @ np.array([[cos, sin], [-sin, cos]])
    return torch.tensor(turned).float(), torch.tensor(labels)


def fit(method: Method, batches: dict[str, Batch], steps: int, seed: int) -> Classifier:
    torch.manual_seed(seed)
    model = Classifier(
        backbone=dict(type="MLP", in_channels=2, hidden=(15, 15), out_channels=15),
        head=dict(type="MLP", hidden=(15, 15)),
        num_heads=2,
        num_classes=2,
    )
    net = Network(model, classes=["upper", "lower"])
    optimisers = PartOptimisers(model.parts(), dict(optimizer=dict(type="Adam", lr=0.02)))
    updater = Updater(net, model.parts(), optimisers)
    for step in range(steps):
        for update in method.updates(net, step / steps):
            updater.apply(update, batches)
    return model.eval().requires_grad_(False)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("work_dirs/two_moons.png"))
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    torch.set_num_threads(1)  # on tensors this small, more threads only wait for each other

    source, labels = moons(2 * arguments.seed, 0)
    target, truth = moons(2 * arguments.seed + 1, 30)
    batches = {
        "source": LabelledBatch(images=source, labels=labels),
        "target": Batch(images=target),
    }
    methods = {
        "Source only": SourceOnly(),
        "MCD": MCD(beta=0, k=1),
        "SWD": SWD(beta=0, k=1),
        "BCDM": BCDM(alpha=0.3, beta=0, k=1),
    }
    x, y = torch.meshgrid(torch.linspace(-2, 2, 300), torch.linspace(-1.5, 1.5, 225), indexing="xy")

    figure = Figure(figsize=(10, 8.6), layout="constrained")
    for axes, (title, method) in zip(figure.subplots(2, 2).flat, methods.items(), strict=True):
        model = fit(method, batches, arguments.steps, arguments.seed)
        accuracy = 100 * (model(target).argmax(1) == truth).float().mean()
        caption = f"{title}: {accuracy:.1f}% of the target"
        print(caption)
        lower = model(torch.stack([x, y], -1).view(-1, 2))[:, 1].view_as(x)
        axes.contourf(x, y, lower, levels=[-1, 0.5, 2], colors=["#fbe3d0", "#d6e6f4"])
        for label, colour in enumerate(("#d95f02", "#1f6fb2")):
            axes.scatter(*source[labels == label].T, s=10, c=colour, label=f"source, class {label}")
        axes.scatter(*target.T, s=12, c="#333333", marker="+", linewidths=0.8, label="target")
        axes.set(title=caption, xticks=[], yticks=[], aspect="equal")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3)
    arguments.out.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(arguments.out, dpi=120)
    print(f"Picture: {arguments.out}")


if __name__ == "__main__":
    main()

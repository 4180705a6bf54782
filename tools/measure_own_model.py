"""Score source-free adaptation of a U-Net that is trained and scored in plain PyTorch.

The layout is that of measure_shifts.py, and what has finished is not repeated.
"""

import argparse
import random
from pathlib import Path

import numpy as np
import segmentation_models_pytorch as smp
import timm
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

import mmuda
from mmuda.io.tables import markdown_table
from mmuda.process import tune_process

MEAN, STD = (torch.tensor(v).view(3, 1, 1) for v in ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]))
ITERATIONS, BATCH, CROP = 300, 4, 128


def read(split: Path) -> list[tuple[Tensor, Tensor]]:
    """Each normalised image, and its mask."""
    pairs = []
    for file in sorted((split / "images").iterdir()):
        image = torch.tensor(np.array(Image.open(file).convert("RGB"))).permute(2, 0, 1) / 255
        mask = torch.tensor(np.array(Image.open(split / "labels" / f"{file.stem}.png")))
        pairs.append(((image - MEAN) / STD, mask[None]))
    return pairs


def unet(weights: Path | None = None) -> smp.Unet:
    net = smp.Unet("resnet18", encoder_weights=None, classes=1)
    if weights:
        net.load_state_dict(torch.load(weights))
    return net.to(memory_format=torch.channels_last)


def random_crop(image: Tensor, mask: Tensor) -> Tensor:
    top, left = (random.randint(0, side - CROP) for side in image.shape[1:])
    both = torch.cat([image, mask])[:, top : top + CROP, left : left + CROP]
    return both.flip([axis for axis in (1, 2) if random.random() < 0.5])


def train(split: Path, seed: int) -> dict[str, Tensor]:
    random.seed(seed)
    torch.manual_seed(seed)
    net, pairs = unet(), read(split)
    net.encoder.load_state_dict(timm.create_model("resnet18.a1_in1k", True).state_dict())
    optimiser = torch.optim.AdamW(net.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 2e-3, ITERATIONS, pct_start=0.1)
    dice = smp.losses.DiceLoss("binary")
    for _ in range(ITERATIONS):
        batch = torch.stack([random_crop(*random.choice(pairs)) for _ in range(BATCH)])
        logits, masks = net(batch[:, :3]).contiguous(), (batch[:, 3:] == 1).float()
        optimiser.zero_grad()
        (F.binary_cross_entropy_with_logits(logits, masks) + dice(logits, masks)).backward()
        optimiser.step()
        schedule.step()
    return net.state_dict()


@torch.no_grad()
def score(weights: Path, split: Path) -> float:
    net, overlap, union = unet(weights).eval(), 0, 0
    for image, mask in read(split):
        predicted = (net(image[None])[0] > 0) & (mask != 255)
        overlap += int((predicted & (mask == 1)).sum())
        union += int((predicted | (mask == 1)).sum())
    return 100 * overlap / union


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("root", type=Path, metavar="ROOT")
    add("shifts", nargs="+", metavar="FIELD:SOURCE:TARGET")
    add("--seed", type=int, default=0)
    add("--work-dir", type=Path, default=Path("work_dirs/shifts"))
    options = parser.parse_args()
    rows = []
    for shift in options.shifts:
        name, source, target = shift.split(":")
        field, folder = options.root / name, options.work_dir / name / f"seed{options.seed}"
        own, run = folder / f"unet-{source}.pt", folder / f"unet-{source}-to-{target}"
        if not own.is_file():
            folder.mkdir(parents=True, exist_ok=True)
            torch.save(train(field / source / "train", options.seed), own)
        if not (adapted := run / "adapted.pt").is_file():
            mmuda.adapt(
                target=field / target / "train/images",
                out=run,
                model="smp:Unet:resnet18",
                checkpoint=own,
                classes=field / "classes.txt",
                seed=options.seed,
                resume=True,
            )
            mmuda.export(run, adapted, format="state_dict")
        scores = (score(weights, field / target / "val") for weights in (own, adapted))
        rows.append([f"{name}, {source}→{target}", *(f"{value:.1f}" for value in scores)])
    print(markdown_table(["Shift", "Untouched", "Adapted"], rows))


if __name__ == "__main__":
    tune_process()
    main()

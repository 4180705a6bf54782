"""Small images of discs with their masks, and a network that is quick to learn them."""

import json
from pathlib import Path

import numpy as np
from PIL import Image
from pycocotools import mask as run_lengths
from stand_ins import save

SIDE = 48
NARROW = {
    "model.backbone.stem_channels": 8,
    "model.backbone.base_channels": 8,
    "model.neck.in_channels": [3, 8, 16, 32],
    "model.neck.channels": [16, 16, 16, 16],
    "optim_wrapper.optimizer.lr": 1e-2,
    "train_cfg.stage2.guard.probe": 2,
    "log_level": "WARNING",
}
TINY = dict(backbone="unet-r18", size=(SIDE, SIDE), pretrained="none", cfg_options=NARROW)


def distances(centre):
    return np.hypot(*(np.indices((SIDE, SIDE)) - np.reshape(centre, (2, 1, 1))))


def cells(seed):
    """Two pairs of cells that touch, each darker toward its edge, and their numbers."""
    rng, centres = np.random.default_rng(seed), []
    for middle in ((13, 13), (34, 34)):
        angle, shift = rng.uniform(0, np.pi), rng.uniform(-1, 1, 2)
        step = 5.5 * np.array([np.sin(angle), np.cos(angle)])
        centres += [middle + shift + step, middle + shift - step]
    each = np.array([*map(distances, centres)])
    numbers = (1 + each.argmin(0)) * (each.min(0) < 6.5)
    grey = np.where(numbers, 250 - 4.5 * each.min(0) ** 2, 20) + rng.normal(0, 3, numbers.shape)
    return np.dstack([grey.clip(0, 255)] * 3), numbers


def leaves(seed):
    """A green leaf with a red spot across its edge. Returns them and the pixels of each."""
    rng = np.random.default_rng(seed)
    middle, angle = rng.uniform(20, 28, 2), rng.uniform(0, 2 * np.pi)
    leaf = distances(middle) < 13
    spot = distances(middle + 10 * np.array([np.sin(angle), np.cos(angle)])) < 8
    pixels = 30 + np.dstack([180 * spot, 180 * leaf, 0 * leaf]) + rng.normal(0, 3, (SIDE, SIDE, 3))
    return pixels.clip(0, 255), {"leaf": leaf, "spot": spot}


def write_coco(path, shapes, classes):
    """`shapes` has each image's pairs of a class's name and its pixels."""
    images, annotations = [], []
    for number, (name, own) in enumerate(shapes.items()):
        images.append(dict(id=number, file_name=name, height=SIDE, width=SIDE))
        for label, pixels in own:
            code = run_lengths.encode(np.asfortranarray(pixels, np.uint8))
            code["counts"] = code["counts"].decode()
            about = dict(image_id=number, category_id=classes.index(label))
            annotations.append(dict(id=len(annotations), segmentation=code, **about))
    categories = [dict(id=index, name=name) for index, name in enumerate(classes) if index]
    content = dict(images=images, annotations=annotations, categories=categories)
    Path(path).write_text(json.dumps(content))


def _folders(classes, draw, write_mask):
    Path("classes.txt").write_text("\n".join(classes))
    for first, role in enumerate(("source", "target", "val")):
        for number in range(6):
            pixels, labels = draw(100 * first + number)
            save(Path(role, f"{number}.png"), pixels)
            write_mask(Path(f"{role} masks"), f"{number}.png", labels)
    places = dict(source="source", target="target", val="val", classes="classes.txt")
    return places | dict(source_masks="source masks", val_masks="val masks")


def numbered_cells():
    def write(folder, name, numbers):
        folder.mkdir(exist_ok=True)
        Image.fromarray((300 * numbers).astype(np.uint16)).save(folder / name)

    return _folders(["background", "cell"], cells, write) | dict(mask_threshold=0)


def layered_leaves():
    def write(folder, name, layers):
        for label, pixels in layers.items():
            save(folder / label / name, 255 * pixels)

    return _folders(["background", "leaf", "spot"], leaves, write)

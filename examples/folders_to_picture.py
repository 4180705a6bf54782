"""From folders to a picture of what adaptation changed, in Python alone.

python examples/folders_to_picture.py SOURCE SOURCE_MASKS CLASSES TARGET
"""

import argparse
from pathlib import Path

from PIL import Image

import mmuda
from mmuda.files import ALL_IMAGE_ENDINGS, list_files

parser = argparse.ArgumentParser(description=__doc__)
for name in ("source", "source_masks", "classes", "target"):
    parser.add_argument(name, type=Path)
parser.add_argument("--out", type=Path, default=Path("work_dirs/example"))
parser.add_argument("--iters", type=int, help="fewer make a quick trial")
parser.add_argument("--pretrained", help="`none` needs no download, and learns far less")


def main() -> None:
    options = vars(parser.parse_args())
    run, target = options["out"], options["target"]
    results = mmuda.adapt(**options, resume=True)

    before, after = mmuda.load(run / "source_only"), mmuda.load(run / results["checkpoint"])
    images = [target / name for name in list_files(target, ALL_IMAGE_ENDINGS)[:4]]
    picture = Image.new("RGB", (256 * len(images), 512))
    for column, image in enumerate(images):
        for row, model in enumerate((before, after)):
            picture.paste(model.overlay(image).resize((256, 256)), (256 * column, 256 * row))
    picture.save(run / "before_and_after.png")
    print(f"The source-only model is above the adapted one in {run / 'before_and_after.png'}")


if __name__ == "__main__":
    main()

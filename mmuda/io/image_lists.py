"""Text files that name the images of a split, one on each line."""

from pathlib import Path

from mmuda.files import ALL_IMAGE_ENDINGS, list_images, read_text
from mmuda.io.drawn import as_path
from mmuda.utils.errors import UserError, some


def listed_images(file: Path) -> tuple[Path, list[Path]]:
    """The images' folder, and their paths in it. A name may lack its extension.

    They are looked for in `JPEGImages` or `images`, beside the list or up to two folders above it,
    and then in the list's own folder.
    """
    lines = [line.strip().strip('"') for line in read_text(file, "list of images").splitlines()]
    names = {
        as_path(line if line.lower().endswith(ALL_IMAGE_ENDINGS) else f"{line}.png"): line
        for line in lines
        if line and not line.startswith("#")
    }
    if not names:
        raise UserError(f"The list {file} names no image. Write one name on each line.")
    usual = [above / name for above in file.parents[:3] for name in ("JPEGImages", "images")]
    fewest = list(names.values())
    for folder in (*usual, file.parent):
        images = [i for i in list_images(folder, ALL_IMAGE_ENDINGS) if as_path(str(i)) in names]
        found = {as_path(str(image)) for image in images}
        if not (absent := [line for name, line in names.items() if name not in found]):
            return folder, images
        fewest = min(fewest, absent, key=len)
    raise UserError(
        f"The list {file} names {some(fewest, 3)}, which is no image. Write one path on each "
        "line, from the list's folder or from a folder `images` beside it."
    )

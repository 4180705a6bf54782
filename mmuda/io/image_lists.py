"""Text files that name the images of a split, one on each line."""

from pathlib import Path, PurePosixPath

from mmuda.files import read_text, without_ending
from mmuda.io.drawn import as_path
from mmuda.io.listing import STILL_ENDINGS, images_in
from mmuda.utils.errors import UserError, some


def listed_images(file: Path) -> tuple[Path, list[Path]]:
    """The images' folder, and their paths in it. A name may lack its extension.

    They are looked for in `JPEGImages` or `images`, beside the list or up to two folders above it,
    and then in the list's own folder.
    """
    lines = [line.strip().strip('"') for line in read_text(file, "list of images").splitlines()]
    names = {
        _key(line if line.lower().endswith(STILL_ENDINGS) else f"{line}.png"): line
        for line in lines
        if line and not line.startswith("#")
    }
    if not names:
        raise UserError(f"The list {file} names no image. Write one name on each line.")
    usual = [above / name for above in file.parents[:3] for name in ("JPEGImages", "images")]
    fewest = list(names.values())
    for folder in (*usual, file.parent):
        images = [i for i in images_in(folder, STILL_ENDINGS) if _key(str(i)) in names]
        found = {_key(str(image)) for image in images}
        if not (absent := [line for name, line in names.items() if name not in found]):
            return folder, images
        fewest = min(fewest, absent, key=len)
    raise UserError(
        f"The list {file} names {some(fewest, 3)}, which is no image. Write one path on each "
        "line, from the list's folder or from a folder `images` beside it."
    )


def _key(name: str) -> PurePosixPath:
    return as_path(f"{without_ending(Path(name))}.png")

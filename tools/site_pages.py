"""MkDocs hooks that add the pages outside `docs/` to the site, so that links work in both."""

import posixpath
import re
from functools import partial
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File, Files

_ROOT = Path(__file__).resolve().parents[1]
_OUTSIDE = (
    "README.md",
    "CHANGELOG.md",
    "CONTRIBUTING.md",
    "LICENSE",
    "configs/*/README.md",
    "examples/*.ipynb",
    "examples/*.py",
    "mmuda/engine/hooks/method_steps.py",
    "mmuda/methods/bcdm.py",
    "mmuda/models/decode_heads/*_head.py",
    "mmuda/models/segmentors/bi_decoder.py",
)
_LINK = re.compile(r"(?<=\]\()(?![a-z]+:|#)[^)#]+")
_PICTURE = re.compile(r'(?<=<img src=")[^"]+')


def _in_site(path: str) -> str:
    return "index.md" if path == "README.md" else path.removeprefix("docs/")


def on_files(files: Files, config: Any) -> Files:
    for file in (file for pattern in _OUTSIDE for file in sorted(_ROOT.glob(pattern))):
        place = _in_site(file.relative_to(_ROOT).as_posix())
        files.append(File.generated(config, place, abs_src_path=str(file)))
    return files


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    """Links are written for the repository, in which the pages lie elsewhere."""
    folder = Path(page.file.abs_src_path).resolve().parent.relative_to(_ROOT).as_posix()

    def moved(link: re.Match[str], page_folder: str) -> str:
        target = _in_site(posixpath.normpath(posixpath.join(folder, link[0])))
        return posixpath.relpath(target, page_folder or ".")

    # MkDocs leaves HTML as it is, so a picture's path must start from the finished page.
    for pattern, own in ((_LINK, page.file.src_uri), (_PICTURE, page.file.dest_uri)):
        markdown = pattern.sub(partial(moved, page_folder=posixpath.dirname(own)), markdown)
    return markdown

"""Deciding when two spellings name the same class."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

_SPLITS = {"train": "train(ing)?", "val": "val(id(ation)?)?|dev", "test": "test(ing)?"}


def spelling_key(name: str) -> str:
    """The same for `Real World`, `real_world` and `RealWorld`, but not for `B-` and `B`."""
    return _joined(name).casefold()


def label_key(name: str) -> str:
    """Like `spelling_key`, but short codes keep their case: `A` is not `a`, nor `Co` `CO`."""
    return spelling_key(name) if re.search(r"[^\W\d_]{3}", name) else _joined(name)


def words_of(name: str) -> tuple[str, ...]:
    """The same for `Desk lamp`, `desk_lamp` and `DeskLamp`, but not for `desklamp`."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFC", name))
    return tuple(re.findall(r"\d+|[^\W\d_]+", name.casefold()))


def is_background(name: str) -> bool:
    return spelling_key(name) in ("background", "bg")


def foreground(classes: Sequence[str]) -> list[int]:
    """The ids of all classes but the one named background, or else of all but the first."""
    named = [i for i, name in enumerate(classes) if is_background(name)]
    return [index for index in range(len(classes)) if index != (named or [0])[0]]


def match_names(names: Iterable[str], classes: Sequence[str]) -> dict[str, int | None]:
    """Each name's index in `classes`: that of its own spelling, or of the only one like it."""
    exact = {name: index for index, name in enumerate(classes)}
    alike: dict[str, list[int]] = {}
    for name, index in exact.items():
        alike.setdefault(spelling_key(name), []).append(index)
    names = set(names)

    def index_of(name: str) -> int | None:
        candidates = alike.get(spelling_key(name), [])
        close = [index for index in candidates if label_key(classes[index]) == label_key(name)]
        if not close and len(name) > 1:  # `tv` is `TV`, unless the same file has both.
            close = [index for index in candidates if classes[index] not in names]
        return exact.get(name, close[0] if len(close) == 1 else None)

    return {name: index_of(name) for name in names}


def splits_in(text: str) -> set[str]:
    """Which of train, val and test a name or path mentions, as `train2017` does."""
    words = re.findall(r"[^\W\d_]+", text.casefold())
    return {split for split, form in _SPLITS.items() if any(re.fullmatch(form, w) for w in words)}


def _joined(name: str) -> str:
    """Without the spaces, underscores and hyphens that only join words. Signs stay."""
    name = re.sub(r"[\s_]+", " ", unicodedata.normalize("NFC", name)).strip()
    joint = r"(?: - | |-)"
    return re.sub(rf"(?<=[^\W\d]){joint}(?=\w)|(?<=\d){joint}(?=[^\W\d])", "", name)

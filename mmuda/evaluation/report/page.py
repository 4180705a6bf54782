"""One self-contained HTML page. Whatever is not `Html` is escaped."""

import base64
import io
from collections.abc import Iterable, Sequence
from html import escape

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 70rem; margin: 2rem auto; padding: 0 1rem;
  color: #1c2230; background: #fff; overflow-wrap: anywhere }
h2 { margin: 2.2rem 0 .3rem } p { margin: .3rem 0 } img { max-width: 100% }
table { border-collapse: collapse; margin: .6rem 0 }
td, th { padding: .2rem .5rem; text-align: left; vertical-align: top }
tr { border-bottom: 1px solid #dde }
td img { display: block } .note { color: #566; font-size: .9rem }
code { padding: .1rem .3rem; background: #f3f5f8 } #origin { margin-top: 2.2rem }
#verdict { padding: .8rem 1.2rem; border-left: .5rem solid #789; background: #f3f5f8 }
#verdict h2 { margin: 0 } #verdict.improved { border-color: #2a7 }
#verdict.worse, #verdict.warning, #verdict.unusable { border-color: #d62 }
"""


class Html(str):
    pass


def tag(name: str, *content: object, **attributes: str) -> Html:
    """`class_` stands for `class`."""
    given = "".join(f' {key.rstrip("_")}="{escape(value)}"' for key, value in attributes.items())
    inner = "".join(part if isinstance(part, Html) else escape(str(part)) for part in content)
    return Html(f"<{name}{given}>" if name == "img" else f"<{name}{given}>{inner}</{name}>")


def section(title: str, note: str, *content: Html) -> Html:
    return tag("section", tag("h2", title), tag("p", note, class_="note"), *content)


def table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> Html:
    lines = [tag("tr", *(tag("td", cell) for cell in row)) for row in rows]
    return tag("table", tag("tr", *(tag("th", cell) for cell in header)), *lines)


def picture(content: np.ndarray | Figure, description: str, width: int | None = None) -> Html:
    """An RGB array becomes a JPEG of that width, and a figure a PNG."""
    data = io.BytesIO()
    if isinstance(content, Figure):
        content.savefig(data, format=(kind := "png"), dpi=100)
    else:
        image = Image.fromarray(content)
        size = (width, max(width * image.height // image.width, 1)) if width else image.size
        image.resize(size).save(data, kind := "jpeg", quality=88)
    source = f"data:image/{kind};base64,{base64.b64encode(data.getvalue()).decode()}"
    return tag("img", src=source, alt=description)


def page(title: str, *body: Html) -> str:
    head = Html(
        '<meta charset="utf-8"><meta name="viewport" content="width=device-width">'
        '<meta http-equiv="Content-Security-Policy" '
        "content=\"default-src 'none'; img-src data:; style-src 'unsafe-inline'\">"
    )
    parts = tag("head", head, tag("title", title), tag("style", Html(_STYLE))), tag("body", *body)
    return f"<!DOCTYPE html>{tag('html', *parts, lang='en')}\n"

"""The parts of a report, and the one HTML file that holds them. All text is escaped here."""

import base64
import copy
import html
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from cubicsim.base.errors import SceneError
from cubicsim.base.files import replacing
from cubicsim.base.tables import write_table
from cubicsim.plot.figures import save_figure
from cubicsim.plot.films import write_film

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PAGE = "report.html"

_OPENING = """<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width">
"""
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #222; max-width: 1120px; margin: 2em auto; padding: 0 1em;
       overflow-wrap: anywhere }
h2 { margin-top: 1.8em; border-bottom: 1px solid #ddd }
figure { margin: 1.2em 0 }
img, video { max-width: 100%; height: auto }
figcaption, .file { color: #555; font-size: 0.9em }
.wide { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; overflow-wrap: normal }
td, th { padding: 0.2em 0.9em; border-bottom: 1px solid #e4e4e4; text-align: right; min-width: 5em }
td:first-child, th:first-child { text-align: left }
.opening { font-size: 1.1em }
.opening:first-of-type { font-weight: 600 }
summary { margin-top: 1em; font-size: 1.15em; font-weight: 600; cursor: pointer }
.warning { background: #fff4dc; border-left: 4px solid #e69f00; padding: 0.5em 1em }
"""


class Page:
    """Figures and numbers are also written beside it, as PNG, PDF and CSV."""

    def __init__(self, folder: Path, title: str) -> None:
        self.folder, self._title = folder, title
        self._parts = [_tag("h1", title)]
        self._subject = self.suffix = ""

    def about(self, subject: str, suffix: str) -> "Page":
        """The same page, with `subject` after each heading and `suffix` after each file's name."""
        part = copy.copy(self)
        part._subject, part.suffix = f", {subject}", suffix
        return part

    def heading(self, text: str) -> None:
        self._parts.append(_tag("h2", text + self._subject))

    def opening(self, sentences: Iterable[str]) -> None:
        self._parts += [_tag("p", text, "opening") for text in sentences]

    @contextmanager
    def folded(self, title: str) -> Iterator[None]:
        """What is added in the block stays out of sight until it is asked for."""
        self._parts.append(f"<details>{_tag('summary', title)}")
        yield
        self._parts.append("</details>")

    def items(self, texts: Iterable[str]) -> None:
        self._parts.append(f"<ul>{''.join(_tag('li', text) for text in texts)}</ul>")

    def text(self, text: str) -> None:
        self._parts.append(_tag("p", text))

    def warning(self, text: str) -> None:
        self._parts.append(_tag("p", text, "warning"))

    def table(self, columns: Mapping[str, Mapping[str, Any]]) -> None:
        header, *rows = as_rows(columns)
        lines = [
            "".join(_tag("th", cell) for cell in header),
            *("".join(_tag("td", c) for c in row) for row in rows),
        ]
        self._parts.append(
            f'<div class="wide"><table>{"".join(f"<tr>{line}</tr>" for line in lines)}</table></div>'
        )

    def figure(self, name: str, figure: "Figure", caption: str) -> None:
        name += self.suffix
        picture = save_figure(figure, self.folder / f"{name}.png")
        figure.set_layout_engine("none")  # laying it out is most of the work, and is done
        save_figure(figure, self.folder / f"{name}.pdf")
        image = f'<img src="{_embedded(picture, "image/png")}" alt="{html.escape(caption)}">'
        self._captioned(image, f"{caption} ({name}.png, {name}.pdf)")

    def film(self, name: str, pictures: Iterator[np.ndarray], fps: float, caption: str) -> None:
        path = self.folder / f"{name}.mp4"
        try:
            with replacing(path) as draft:
                write_film(pictures, draft, fps)
        except SceneError as error:  # ffmpeg may be missing, which must not cost the report
            self.warning(f"Missing film {path.name}: {error}")
            return
        video = f'<video src="{_embedded(path, "video/mp4")}" controls autoplay loop muted></video>'
        self._captioned(video, f"{caption} ({path.name})")

    def _captioned(self, element: str, caption: str) -> None:
        self._parts.append(f"<figure>{element}{_tag('figcaption', caption)}</figure>")

    def numbers(self, name: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
        name += self.suffix
        write_table(self.folder / f"{name}.csv", header, rows)
        self._parts.append(_tag("p", f"Numbers: {name}.csv", "file"))

    def write(self) -> Path:
        head = f"{_OPENING}{_tag('title', self._title)}<style>{_STYLE}</style></head><body>"
        content = "\n".join([head, *self._parts, "</body></html>\n"])
        with replacing(self.folder / PAGE) as draft:
            draft.write_text(content, encoding="utf-8", errors="replace")
        return self.folder / PAGE


def as_rows(columns: Mapping[str, Mapping[str, Any]]) -> list[list[str]]:
    """A header, then a row for each figure that any column has."""
    names = dict.fromkeys(name for column in columns.values() for name in column)
    return [
        ["", *columns],
        *([name, *(shown(column.get(name)) for column in columns.values())] for name in names),
    ]


def shown(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.4g}"
    return "-" if value is None else str(value)


def _embedded(path: Path, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(path.read_bytes()).decode()}"


def _tag(name: str, text: str, kind: str = "") -> str:
    opening = f'{name} class="{kind}"' if kind else name
    return f"<{opening}>{html.escape(text)}</{name}>"

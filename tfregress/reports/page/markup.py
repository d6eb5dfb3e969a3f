"""The pieces of a page. Each function takes plain text, unless it says that it takes markup."""

import base64
import html
from collections.abc import Iterable, Mapping, Sequence
from importlib import resources

from tfregress.reports import text
from tfregress.reports.terminal import printable

_LONGEST_CELL = 72
# A table of more rows than this scrolls within the page.
_MOST_ROWS = 24
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"


def escape(value: object) -> str:
    return html.escape(printable(value))


def tag(name: str, content: object, kind: str = "") -> str:
    return wrap(name, [escape(content)], kind)


def wrap(name: str, markup: Iterable[str], kind: str = "") -> str:
    """Put an element of some class around pieces of markup."""
    attribute = f' class="{kind}"' if kind else ""
    return f"<{name}{attribute}>{''.join(markup)}</{name}>"


def section(title: str, *markup: str) -> str:
    """Give some markup a heading, if there is any."""
    return wrap("section", [tag("h2", title), *markup]) + "\n" if any(markup) else ""


def aside(content: str) -> str:
    return tag("p", content, "aside") if content else ""


def facts(pairs: Mapping[str, str]) -> str:
    return wrap("dl", (tag("dt", name) + tag("dd", value) for name, value in pairs.items()))


def table(rows: Sequence[Sequence[str]]) -> str:
    """Tabulate under the first row's headings. The first column names the rows."""
    headings, *body = rows
    lines = (
        wrap("tr", [tag("th", text.cut(name, _LONGEST_CELL)), *(tag("td", c) for c in cells)])
        for name, *cells in body
    )
    return framed((tag("th", text.cut(heading)) for heading in headings), list(lines))


def framed(headings: Iterable[str], rows: Sequence[str], kind: str = "") -> str:
    """Make a table from the markup of its headings and its rows."""
    whole = wrap("table", [wrap("thead", [wrap("tr", headings)]), wrap("tbody", rows)], kind)
    return wrap("div", [whole], "frame long" if len(rows) > _MOST_ROWS else "frame")


def card(title: str, *markup: str, subtitle: str = "") -> str:
    caption = wrap("figcaption", [tag("b", text.cut(title, _LONGEST_CELL)), tag("div", subtitle)])
    return wrap("figure", [caption, *markup]) + "\n"


def grid(cards: Sequence[str]) -> str:
    return wrap("div", cards, "cards") if any(cards) else ""


def folded(summary: str, markup: str) -> str:
    """Show some markup only on a click."""
    return wrap("details", [tag("summary", summary), markup]) if markup else ""


def pictures(images: Mapping[str, bytes]) -> str:
    """Show PNG files, by name, from within the page."""
    return "".join(image(name, "png", png) for name, png in images.items())


def image(name: str, kind: str, content: bytes) -> str:
    encoded = base64.b64encode(content).decode()
    return f'<img alt="{escape(name)}" src="data:image/{kind};base64,{encoded}">'


def swatch(color: str, width: float = 10) -> str:
    """Draw a patch of colour, which needs no style sheet: an untrusted notebook strips that."""
    look = f"display: inline-block; width: {width:.0f}px; height: 10px; background-color: {color}"
    return f'<i style="{look}"></i>'


def fragment(markup: Iterable[str]) -> str:
    """Add the style, which reaches nothing outside. MathJax is told to leave dollar signs alone."""
    style = resources.files(__package__).joinpath("style.css").read_text("utf-8")
    return wrap("div", [wrap("style", [style]), *markup], "tfregress tex2jax_ignore mathjax_ignore")


def document(title: str, markup: str) -> str:
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
        f'{tag("title", title)}</head>\n<body style="margin: 0">{markup}</body></html>\n'
    )

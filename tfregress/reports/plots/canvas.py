"""The look of every figure, and users' text on it."""

import functools
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import matplotlib as mpl
from matplotlib import dates, font_manager
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.textpath import text_to_path

# Matplotlib's own font, then those that hold Chinese, Japanese and Korean on each system.
_FONTS = [
    "DejaVu Sans",
    "Noto Sans CJK SC",
    "Noto Sans CJK JP",
    "WenQuanYi Zen Hei",
    "WenQuanYi Micro Hei",
    "Droid Sans Fallback",
    "Microsoft YaHei",
    "Malgun Gothic",
    "PingFang SC",
    "Arial Unicode MS",
]
_LONGEST_LABEL = 40


def style(more: dict[str, Any] | None = None) -> AbstractContextManager[None]:
    """Give the common look to the figures that are made inside the block."""
    look: Any = {"font.family": _fonts(), "axes.spines.top": False, "axes.spines.right": False}
    look |= {"legend.frameon": False, "axes.titlesize": "medium"}
    return mpl.rc_context(look | (more or {}))


@contextmanager
def canvas(
    columns: int = 1,
    rows: int = 1,
    size: tuple[float, float] = (5.4, 3.9),
    dpi: int = 100,
    **options: Any,
) -> Iterator[tuple[Figure, Any]]:
    """Give a figure and its axes, each of `size` inches, to draw on inside the block."""
    with style():
        figure = Figure((size[0] * columns, size[1] * rows), dpi=dpi, layout="constrained")
        yield figure, figure.subplots(rows, columns, **options)


@contextmanager
def slide(
    title: str, columns: int = 1, rows: int = 1, **options: Any
) -> Iterator[tuple[Figure, Any]]:
    """Give a titled figure of 1600 x 900 pixels, with type that a classroom can read."""
    size = 10 / columns, 5.625 / rows
    with (
        mpl.rc_context({"font.size": 14, "lines.linewidth": 2.2}),
        canvas(columns, rows, size, 160, **options) as drawn,
    ):
        drawn[0].suptitle(title, size="large")
        yield drawn


def plain(name: object) -> str:
    """Keep a user's text from being read as mathematics, or drawn as empty boxes.

    A character that no installed font has is spelled by its number, as `<U+9762>`.
    """
    text = " ".join(str(name).split())
    if len(text) > _LONGEST_LABEL:
        text = text[: _LONGEST_LABEL - 1] + "…"
    spelled = (char if _drawable(char) else f"<U+{ord(char):04X}>" for char in text)
    return "".join(spelled).replace("$", r"\$")


def mark_dates(side: Axis) -> None:
    """Tick a side of some axes with dates."""
    side.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=7))
    side.set_major_formatter(dates.ConciseDateFormatter(locator))


def within(label: str, most: int) -> str:
    """Cut a tick's label in the middle, so that it leaves room for the axes."""
    end = most // 3
    if len(label) <= most:
        return label
    return f"{label[: most - end - 1]}…{label[-end:].lstrip('$')}"


def inches(label: str, points: float) -> float:
    """Measure the width of a label in type of some size."""
    font = font_manager.FontProperties(family=_fonts(), size=points)
    return text_to_path.get_text_width_height_descent(label, font, False)[0] / 72


@functools.cache
def _fonts() -> list[str]:
    installed = font_manager.get_font_names()
    return [name for name in _FONTS if name in installed]


@functools.cache
def _drawable(char: str) -> bool:
    fonts = (font_manager.get_font(font_manager.findfont(name)) for name in _fonts())
    return any(font.get_char_index(ord(char)) for font in fonts)

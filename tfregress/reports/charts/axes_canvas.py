"""A canvas that is a Matplotlib `Axes`, and users' text in Matplotlib's fonts."""

import functools
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib import font_manager, ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.ft2font import LoadFlags
from matplotlib.legend import Legend
from numpy.typing import ArrayLike

from tfregress.reports.charts.canvas import GREY, INK, TYPE_SIZE, Canvas, Pen, points
from tfregress.reports.charts.scales import FIRST_STEP, Scale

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
# The characters to which a name is cut: anywhere, at a tick, and at an upright tick.
_LONGEST_NAME, _LONGEST_TICK, _LONGEST_UPRIGHT = 40, 22, 12
# The sizes of small type, as shares of the usual size.
_SMALL, _SMALLER = 0.89, 0.78
# In ems: how far a text may overhang an end of the axes, the gap between two ticks' texts, and the
# room that a side's label has however short the side is.
_OVERHANG, _GAP, _LEAST_ROOM = 1.6, 0.4, 16
#: Matplotlib's options for the spacings that are not linear.
_SPACINGS: dict[str, dict[str, Any]] = {
    "log": {},
    "symlog": {"linthresh": 1, "linscale": 0.9 * FIRST_STEP},
}


class AxesCanvas(Canvas):
    """Use it inside `style`. It draws a legend only when it is asked to.

    Attributes:
        keys: The label and artist of each mark that has a label.
        has_color_bar: Whether a heat map's key stands to the right of the axes.
    """

    def __init__(self, axes: Axes) -> None:
        self.axes = axes
        self.keys: list[tuple[str, Artist]] = []
        self.has_color_bar = False
        self._size = mpl.rcParams["font.size"]
        self._unit = self._size / TYPE_SIZE

    def set_scales(self, x: Scale, y: Scale) -> None:
        self.x, self.y = x, y
        if x.spacing in _SPACINGS:
            self.axes.set_xscale(x.spacing, **_SPACINGS[x.spacing])
        if y.spacing in _SPACINGS:
            self.axes.set_yscale(y.spacing, **_SPACINGS[y.spacing])
        self.axes.set(xlim=(x.low, x.high), ylim=(y.low, y.high))
        self._mark(self.axes.xaxis, x)
        self._mark(self.axes.yaxis, y)

    def line(self, x: ArrayLike, y: ArrayLike, pen: Pen, label: str | None = None) -> None:
        (line,) = self.axes.plot(*points(x, y).T, **self._look(pen))
        self._name(line, label)

    def segments(
        self,
        x: ArrayLike,
        y: ArrayLike,
        to_x: ArrayLike,
        to_y: ArrayLike,
        pen: Pen,
        label: str | None = None,
    ) -> None:
        ends = points(x, y, to_x, to_y).reshape(-1, 2, 2)
        lines = LineCollection(list(ends), zorder=2, **self._look(pen))
        self._name(self.axes.add_collection(lines, autolim=False), label)

    def band(self, x: ArrayLike, low: ArrayLike, high: ArrayLike, color: str, alpha: float) -> None:
        self.axes.fill_between(*points(x, low, high).T, facecolor=color, alpha=alpha, zorder=2)

    def dots(
        self,
        x: ArrayLike,
        y: ArrayLike,
        color: str,
        radius: float = 3,
        alpha: float = 1,
        label: str | None = None,
    ) -> None:
        size = 2 * radius * self._unit
        (dots,) = self.axes.plot(*points(x, y).T, "o", color=color, alpha=alpha, ms=size, mew=0)
        self._name(dots, label)

    def boxes(
        self, x: ArrayLike, y: ArrayLike, to_x: ArrayLike, to_y: ArrayLike, color: str
    ) -> None:
        corners = points(x, y, to_x, y, to_x, to_y, x, to_y).reshape(-1, 4, 2)
        boxes = PolyCollection(list(corners), facecolors=color, antialiaseds=False, zorder=2)
        self.axes.add_collection(boxes, autolim=False)

    def heat_map(
        self, x_edges: np.ndarray, y_edges: np.ndarray, values: np.ndarray, shading: Scale
    ) -> None:
        axes = self.axes
        axes.set_facecolor(GREY)
        mesh = axes.pcolormesh(
            x_edges, y_edges, values, cmap="RdBu_r", vmin=shading.low, vmax=shading.high
        )
        bar = axes.figure.colorbar(mesh, cax=axes.inset_axes((1.04, 0, 0.045, 1)))
        bar.outline.set_visible(False)
        self._mark(bar.ax.yaxis, shading)
        self.has_color_bar = True

    def note(self, x: float, y: float, words: str) -> None:
        side = "left" if self.x.shares(x)[0] < 0.5 else "right"
        self.axes.text(x, y, plain(words), ha=side, size=_SMALLER * self._size, color=INK)

    def legend(self, most: int = _LONGEST_NAME, **options: Any) -> Legend:
        """Name the marks that have labels, each in at most so many characters."""
        labels = [plain(label, most) for label, _ in self.keys]
        return self.axes.legend([artist for _, artist in self.keys], labels, **options)

    def move(self, box: tuple[float, float, float, float]) -> None:
        """Put the axes in a box, in shares of the figure, and cut their labels to fit it."""
        self.axes.set_position(box)
        self._label(self.axes.xaxis, self.x)
        self._label(self.axes.yaxis, self.y)

    @property
    def level_inches(self) -> float:
        """The width of the longest level's name on the left."""
        if self.y.spacing != "levels":
            return 0
        widest = max(_width(plain(name, _LONGEST_TICK)) for name in self.y.ticks.values())
        return widest * _SMALL * self._size / 72

    def _look(self, pen: Pen) -> dict[str, Any]:
        return {
            "color": pen.color,
            "linewidth": pen.width * self._unit,
            "linestyle": (0, pen.dashes) if pen.dashes else "-",
            "alpha": pen.alpha,
        }

    def _name(self, artist: Artist, label: str | None) -> None:
        if label is not None:
            artist.set_label(plain(label))
            self.keys.append((label, artist))

    def _label(self, side: Axis, scale: Scale) -> None:
        room = max(_ems(side, self._size) + 2 * _OVERHANG, _LEAST_ROOM)
        most = int(3 * room)  # Few letters are narrower than a third of an em.
        while _width(plain(scale.label, most)) > room:
            most -= 2
        side.set_label_text(plain(scale.label, most))

    def _mark(self, side: Axis, scale: Scale) -> None:
        """Give one side its label and its ticks."""
        self._label(side, scale)
        is_foot = side is self.axes.xaxis
        is_upright = is_foot and scale.is_crowded
        size = self._size
        if is_upright or (scale.spacing == "levels" and len(scale.ticks) >= 16):
            size *= _SMALLER
        elif scale.retick is None:  # Names are longer than numbers.
            size *= _SMALL
        side.set_tick_params(labelsize=size, labelrotation=90 if is_upright else 0)
        if scale.spacing == "levels":
            side.set_tick_params(length=0)
        locator = _ScaleLocator(scale, size if is_foot and not is_upright else None)
        side.set_major_locator(locator)
        side.set_major_formatter(
            _ScaleFormatter(locator, _LONGEST_UPRIGHT if is_upright else _LONGEST_TICK)
        )
        side.set_minor_formatter(ticker.NullFormatter())


class _ScaleLocator(ticker.Locator):
    """A scale's ticks. They are chosen on drawing, once the axes have their size and their limits.

    Args:
        size: That of the type, if the ticks' texts stand side by side.
    """

    axis: Axis

    def __init__(self, scale: Scale, size: float | None) -> None:
        self._scale = scale
        self._size = size

    def __call__(self) -> list[float]:
        scale = self.in_view()
        if self._size is None:
            return list(scale.visible_ticks)
        length = _ems(self.axis, self._size)
        return list(scale.ticks_abreast(length, _OVERHANG, lambda name: _width(plain(name)) + _GAP))

    def in_view(self) -> Scale:
        return self._scale.between(*sorted(self.axis.get_view_interval()))


class _ScaleFormatter(ticker.Formatter):
    def __init__(self, locator: _ScaleLocator, most: int) -> None:
        self._locator = locator
        self._most = most

    def __call__(self, x: float, pos: int | None = None) -> str:
        return self.format_ticks([x])[0]

    def format_ticks(self, values: Sequence[float]) -> list[str]:
        names = self._locator.in_view().ticks
        return [plain(names.get(at, f"{at:g}"), self._most) for at in values]


def style(more: dict[str, Any] | None = None) -> AbstractContextManager[None]:
    """Give the common look to the figures that are made inside the block."""
    look: Any = {"font.family": _fonts(), "axes.spines.top": False, "axes.spines.right": False}
    look |= {"legend.frameon": False, "axes.titlesize": "medium"}
    return mpl.rc_context(look | (more or {}))


def plain(name: object, most: int = _LONGEST_NAME) -> str:
    """Keep a user's text from being read as mathematics, or drawn as empty boxes.

    A character that no installed font has is spelled by its number, as `<U+9762>`. A text of more
    than `most` characters loses its middle.
    """
    line = " ".join(str(name).split())
    pieces = [char if _advance(char) is not None else f"<U+{ord(char):04X}>" for char in line]
    if sum(map(len, pieces)) > most:
        end = _first(pieces[::-1], most // 3)[::-1]
        pieces = [*_first(pieces, most - 1 - sum(map(len, end))), "…", *end]
    return "".join(pieces).replace("$", r"\$")


def _first(pieces: list[str], most: int) -> list[str]:
    """Take as many pieces as fit in `most` characters."""
    lengths = np.cumsum([len(piece) for piece in pieces])
    return pieces[: np.count_nonzero(lengths <= most)]


def _ems(side: Axis, size: float) -> float:
    """Measure a side of some axes, as a multiple of a size of type."""
    axes = side.axes
    pixels = axes.bbox.width if side is axes.xaxis else axes.bbox.height
    return 72 * pixels / axes.figure.dpi / size


def _width(label: str) -> float:
    """Measure a `plain` label in ems, which are multiples of the size of its type."""
    return sum(_advance(char) or 0 for char in label)


@functools.cache
def _fonts() -> list[str]:
    installed = font_manager.get_font_names()
    return [name for name in _FONTS if name in installed]


@functools.cache
def _advance(char: str) -> float | None:
    """Measure a character in ems, in the first font that has it, if any has."""
    for name in _fonts():
        font = font_manager.get_font(font_manager.findfont(name))
        if font.get_char_index(ord(char)):
            font.set_size(100, 72)
            return font.load_char(ord(char), LoadFlags.NO_HINTING).linearHoriAdvance / 65536 / 100
    return None

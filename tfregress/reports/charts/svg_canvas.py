"""A canvas that is an SVG file, whose text a browser draws in its own fonts."""

import html
from collections.abc import Iterator
from itertools import cycle

import numpy as np
from numpy.typing import ArrayLike

from tfregress.reports import text
from tfregress.reports.charts.canvas import DARK_GREY, GREY, INK, TYPE_SIZE, Canvas, Pen, points
from tfregress.reports.charts.scales import Scale
from tfregress.reports.terminal import printable

# In the units of the view box, which are about pixels.
_WIDTH, _HEIGHT, _TOP, _RIGHT, _BELOW, _UPRIGHT = 340, 240, 8, 12, 36, 52
_LONGEST_TICK, _LONGEST_UPRIGHT = 160, 68
_FONT = f'font-family="system-ui, sans-serif" font-size="{TYPE_SIZE}" fill="{INK}"'
_GRID = "#eef1f4"
# No common font is wider than DejaVu Sans, whose letters take at most so much.
_NARROW, _LETTER, _CAPITAL, _WIDE = 4.4, 6.7, 8.8, 11.5
# A heat map has so many shades on either side of zero, between these colours.
_SHADES = 10
_COLD, _NEUTRAL, _WARM = (33, 102, 172), (247, 247, 247), (178, 24, 43)


class SvgCanvas(Canvas):
    """It draws no legend: the page writes that beneath it, where the words can wrap.

    Attributes:
        keys: The label and colour of each mark that has a label.
        shading: The scale of the heat map, if it has one.
    """

    def __init__(self) -> None:
        self.keys: list[tuple[str, str]] = []
        self.shading: Scale | None = None
        self._marks: list[str] = []

    def set_scales(self, x: Scale, y: Scale) -> None:
        self.x, self.y = x, y
        self._names = {at: _fitted(name, _LONGEST_TICK) for at, name in y.visible_ticks.items()}
        longest = max(map(_length, self._names.values()), default=0)
        self._left = max(round(longest) + (24 if y.label else 8), 48)
        self._width = _WIDTH - _RIGHT - self._left
        self._height = _HEIGHT - _TOP - _BELOW - (_UPRIGHT if x.is_crowded else 0)

    def line(self, x: ArrayLike, y: ArrayLike, pen: Pen, label: str | None = None) -> None:
        path = "L".join(f"{a} {b}" for a, b in self._places(x, y))
        self._stroke(f"M{path}" if path else "", pen, label)

    def segments(
        self,
        x: ArrayLike,
        y: ArrayLike,
        to_x: ArrayLike,
        to_y: ArrayLike,
        pen: Pen,
        label: str | None = None,
    ) -> None:
        path = "".join(f"M{a} {b}L{c} {d}" for a, b, c, d in self._places(x, y, to_x, to_y))
        self._stroke(path, pen, label)

    def band(self, x: ArrayLike, low: ArrayLike, high: ArrayLike, color: str, alpha: float) -> None:
        outline = self._places(x, low) + self._places(x, high)[::-1]
        if outline:
            path = "L".join(f"{a} {b}" for a, b in outline)
            self._marks.append(f'<path d="M{path}Z" fill="{color}" opacity="{alpha}"/>')

    def dots(
        self,
        x: ArrayLike,
        y: ArrayLike,
        color: str,
        radius: float = 3,
        alpha: float = 1,
        label: str | None = None,
    ) -> None:
        # A line of no length with round ends is the shortest way to write a dot.
        path = "".join(f"M{a} {b}h0" for a, b in self._places(x, y))
        self._stroke(path, Pen(color, 2 * radius, alpha=alpha), label, ends="round")

    def boxes(
        self, x: ArrayLike, y: ArrayLike, to_x: ArrayLike, to_y: ArrayLike, color: str
    ) -> None:
        path = "".join(f"M{a} {b}H{c}V{d}H{a}Z" for a, b, c, d in self._places(x, y, to_x, to_y))
        self._marks.append(f'<path d="{path}" fill="{color}" shape-rendering="crispEdges"/>')

    def heat_map(
        self, x_edges: np.ndarray, y_edges: np.ndarray, values: np.ndarray, shading: Scale
    ) -> None:
        self.shading = shading
        self.boxes(self.x.low, self.y.low, self.x.high, self.y.high, GREY)
        shades = np.round(np.clip(values / shading.high, -1, 1) * _SHADES)
        for shade in np.unique(shades[np.isfinite(shades)]):
            row, column = np.nonzero(shades == shade)
            corners = x_edges[column], y_edges[row], x_edges[column + 1], y_edges[row + 1]
            self.boxes(*corners, _color(shade))

    def note(self, x: float, y: float, words: str) -> None:
        ((across, up),) = self._places(x, y)
        anchor = "start" if across < self._width / 2 else "end"
        self._marks.append(_text(words, across, up, anchor, size=9.5))

    def svg(self) -> str:
        """Return the whole file. The inner `svg` clips the marks, and needs no id to do so."""
        left, width, height = self._left, self._width, self._height
        ups = self._up(list(self._names))
        grid = "".join(f"M0 {up}h{width}" for up in ups)
        centre, middle = left + width / 2, _TOP + height / 2
        return "".join(
            [
                f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {_HEIGHT}" ',
                f'width="{_WIDTH}" height="{_HEIGHT}" {_FONT}>',
                '<rect width="100%" height="100%" fill="#fff"/>',  # A notebook may be dark.
                f'<svg x="{left}" y="{_TOP}" width="{width}" height="{height}">',
                f'<path d="{grid}" stroke="{_GRID}"/>{"".join(self._marks)}</svg>',
                f'<path d="M{left} {_TOP + height}h{width}" stroke="{DARK_GREY}"/>',
                *(
                    _text(name, left - 5, _TOP + up + 3.5, "end", size=height / len(ups))
                    for up, name in zip(ups, self._names.values(), strict=True)
                ),
                *self._foot(),
                _text(_fitted(self.x.label, 2 * (_WIDTH - centre)), centre, _HEIGHT - 4),
                _text(_fitted(self.y.label, 2 * middle), 10, middle, turned=True),
                "</svg>",
            ]
        )

    def _foot(self) -> Iterator[str]:
        foot = _TOP + self._height
        if self.x.is_crowded:
            size = self._width / len(self.x.ticks)
            for at, name in self.x.ticks.items():
                across = self._left + self._across(at)[0] + 3.5
                yield _text(_fitted(name, _LONGEST_UPRIGHT), across, foot + 4, "end", True, size)
            return
        ticks = self.x.ticks_abreast(self._width, _RIGHT + 3, lambda name: _length(name) + 3)
        for at, name in ticks.items():
            across = self._left + self._across(at)[0]
            yield f'<path d="M{across:.1f} {foot}v4" stroke="{DARK_GREY}"/>'
            yield _text(name, across, foot + 15)

    def _stroke(self, path: str, pen: Pen, label: str | None, ends: str = "butt") -> None:
        if label is not None:
            self.keys.append((label, pen.color))
        if not path:
            return
        look = f'stroke="{pen.color}" stroke-width="{pen.width:.1f}" opacity="{pen.alpha:.2f}"'
        look += f' stroke-linejoin="round" stroke-linecap="{ends}"'
        if pen.dashes:
            lengths = " ".join(f"{length * pen.width:.1f}" for length in pen.dashes)
            look += f' stroke-dasharray="{lengths}"'
        self._marks.append(f'<path d="{path}" fill="none" {look}/>')

    def _places(self, *coordinates: ArrayLike) -> list[list[float]]:
        """Convert x, y, x, y and so on to rows of places in the plot area."""
        sides = zip(cycle([self._across, self._up]), coordinates)
        return points(*(side(values) for side, values in sides)).tolist()

    def _across(self, values: ArrayLike) -> np.ndarray:
        return (self.x.shares(values).clip(-50, 50) * self._width).round(1)

    def _up(self, values: ArrayLike) -> np.ndarray:
        return ((1 - self.y.shares(values).clip(-50, 50)) * self._height).round(1)


def ramp() -> list[str]:
    """List a heat map's colours, from the lowest."""
    return [_color(shade) for shade in range(-_SHADES, _SHADES + 1)]


def _color(shade: float) -> str:
    share = abs(shade) / _SHADES
    end = _WARM if shade > 0 else _COLD
    parts = (round(a + (b - a) * share) for a, b in zip(_NEUTRAL, end, strict=True))
    return f"#{bytes(parts).hex()}"


def _length(words: str) -> float:
    """Return how far a text may reach, in whichever font the browser has."""
    return sum(map(_advance, words))


def _advance(char: str) -> float:
    if char in " !'(),-./:;I[]fijlrt|":
        return _NARROW
    if char in "%@MWmw":
        return _WIDE
    if char.isascii():
        return _LETTER if char.islower() or char.isdigit() or char == "_" else _CAPITAL
    return _WIDE


def _fitted(label: str, room: float) -> str:
    most = int(room / _NARROW)
    while _length(text.cut(label, most)) > room:
        most -= 1
    return text.cut(label, most)


def _text(
    words: str, x: float, y: float, anchor: str = "middle", turned: bool = False, size: float = 11
) -> str:
    """Write in the chart's own font, or smaller if only `size` is free."""
    look = f'text-anchor="{anchor}"'
    if turned:
        look += f' transform="rotate(-90 {x:.1f} {y:.1f})"'
    if size < 11:
        look += f' style="font-size: {0.9 * size:.1f}px"'
    return f'<text x="{x:.1f}" y="{y:.1f}" {look}>{html.escape(printable(words))}</text>'

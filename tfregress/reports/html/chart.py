"""One chart, as an SVG image. An untrusted notebook strips inline SVG, but shows images."""

from collections.abc import Iterable, Iterator
from itertools import cycle, pairwise

import numpy as np
from numpy.typing import ArrayLike

from tfregress.reports import text
from tfregress.reports.html.markup import escape, image, swatch, wrap
from tfregress.reports.html.scales import Scale

COLORS = ["#2a6fbb", "#d9822b", "#2f9464", "#c8445a", "#8660c4", "#8a6446", "#d268b4", "#27a5b5"]
GREY, GUIDE, GRID = "#d3d8df", "#8792a1", "#eef1f4"
# In the units of the view box, which are about pixels.
_WIDTH, _HEIGHT, _TOP, _RIGHT, _BELOW = 340, 240, 8, 12, 36
_FONT = 'font-family="system-ui, sans-serif" font-size="10.5" fill="#465160"'
_LONGEST_TICK, _LONGEST_UPRIGHT = 160, 68
# No common font is wider than DejaVu Sans, whose letters take at most so much.
_NARROW, _LETTER, _CAPITAL, _WIDE = 4.4, 6.7, 8.8, 11.5


class Chart:
    """A plot area between two scales. Marks are given in the scales' units, and NaN is left out.

    Args:
        upright: Turn the labels along the foot, so that every one fits.
    """

    def __init__(self, x: Scale, y: Scale, upright: bool = False) -> None:
        self.x, self.y, self._upright = _with_ticks_inside(x), _with_ticks_inside(y), upright
        longest = max(map(_length, self.y.ticks.values()), default=0)
        self._left = max(round(longest) + (24 if y.label else 8), 48)
        self._width = _WIDTH - _RIGHT - self._left
        self._height = _HEIGHT - _TOP - _BELOW - 52 * upright
        self._marks: list[str] = []

    def line(self, x: ArrayLike, y: ArrayLike, color: str, width: float = 1.8) -> None:
        path = "L".join(f"{a} {b}" for a, b in self._points(x, y))
        self._stroke(path and f"M{path}", color, f'stroke-width="{width}" stroke-linejoin="round"')

    def guide(self, x: ArrayLike, y: ArrayLike) -> None:
        """Draw the dashed line that the marks are to be compared with."""
        path = "L".join(f"{a} {b}" for a, b in self._points(x, y))
        self._stroke(path and f"M{path}", GUIDE, 'stroke-dasharray="4 3"')

    def band(self, x: ArrayLike, low: ArrayLike, high: ArrayLike, color: str, alpha: float) -> None:
        outline = self._points(x, low) + self._points(x, high)[::-1]
        if path := "L".join(f"{a} {b}" for a, b in outline):
            self._marks.append(f'<path d="M{path}Z" fill="{color}" opacity="{alpha}"/>')

    def dots(
        self, x: ArrayLike, y: ArrayLike, color: str, radius: float = 3, alpha: float = 1
    ) -> None:
        path = "".join(f"M{a} {b}h0" for a, b in self._points(x, y))
        look = f'stroke-width="{2 * radius:.1f}" stroke-linecap="round" opacity="{alpha:.2f}"'
        self._stroke(path, color, look)

    def segments(
        self, x: ArrayLike, y: ArrayLike, to_x: ArrayLike, to_y: ArrayLike, color: str
    ) -> None:
        path = "".join(f"M{a} {b}L{c} {d}" for a, b, c, d in self._points(x, y, to_x, to_y))
        self._stroke(path, color, 'stroke-width="1.5" opacity="0.7"')

    def boxes(
        self, x: ArrayLike, y: ArrayLike, to_x: ArrayLike, to_y: ArrayLike, color: str
    ) -> None:
        path = "".join(f"M{a} {b}H{c}V{d}H{a}Z" for a, b, c, d in self._points(x, y, to_x, to_y))
        self._marks.append(f'<path d="{path}" fill="{color}" shape-rendering="crispEdges"/>')

    def image(self) -> str:
        """Return the markup of an image that holds the chart."""
        labels = (text.cut(scale.label) for scale in (self.y, self.x) if scale.label)
        return image(", ".join(labels), "svg+xml", self.svg().encode())

    def svg(self) -> str:
        """Return a whole SVG file. The inner `svg` clips the marks, and needs no id to do so."""
        width, height, middle = self._width, self._height, _TOP + self._height / 2
        levels = self._up(list(self.y.ticks))
        grid = "".join(f"M0 {at}h{width}" for at in levels)
        room = 2 * min(self._left + width / 2, _RIGHT + width / 2)
        return "".join(
            [
                f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {_HEIGHT}" ',
                f'width="{_WIDTH}" height="{_HEIGHT}" {_FONT}>',
                '<rect width="100%" height="100%" fill="#fff"/>',  # A notebook may be dark.
                f'<svg x="{self._left}" y="{_TOP}" width="{width}" height="{height}">',
                f'<path d="{grid}" stroke="{GRID}"/>{"".join(self._marks)}</svg>',
                f'<path d="M{self._left} {_TOP + height}h{width}" stroke="{GUIDE}"/>',
                *(
                    _text(name, self._left - 5, _TOP + at + 3.5, "end", size=height / len(levels))
                    for at, name in zip(levels, self.y.ticks.values(), strict=True)
                ),
                *self._foot(),
                _text(_fitted(self.x.label, room), self._left + width / 2, _HEIGHT - 4),
                _text(_fitted(self.y.label, 2 * middle), 10, middle, turned=True),
                "</svg>",
            ]
        )

    def _foot(self) -> Iterator[str]:
        """Label every tick along the foot, or every second or third if they would overlap."""
        foot, names = _TOP + self._height, list(self.x.ticks.values())
        ticks = list(zip(self._left + self._across(list(self.x.ticks)), names, strict=True))
        if self._upright:
            for at, name in ticks:
                name = _fitted(name, _LONGEST_UPRIGHT)
                yield _text(name, at + 3.5, foot + 4, "end", True, self._width / len(ticks))
            return

        def is_clear(some: list[tuple[float, str]]) -> bool:
            return all(b - a > _length(one + two) / 2 + 3 for (a, one), (b, two) in pairwise(some))

        ticks = [(at, name) for at, name in ticks if at + _length(name) / 2 <= _WIDTH + 2]
        stride = next(n for n in range(1, len(ticks) + 2) if is_clear(ticks[::n]))
        for at, name in ticks[::stride]:
            yield f'<path d="M{at:.1f} {foot}v4" stroke="{GUIDE}"/>{_text(name, at, foot + 15)}'

    def _stroke(self, path: str, color: str, look: str) -> None:
        if path:
            self._marks.append(f'<path d="{path}" fill="none" stroke="{color}" {look}/>')

    def _points(self, *coordinates: ArrayLike) -> list[list[float]]:
        """Convert x, y, x, y and so on to rows of places in the plot area."""
        sides = zip(cycle([self._across, self._up]), coordinates)
        places = np.column_stack(np.broadcast_arrays(*(side(values) for side, values in sides)))
        return places[~np.isnan(places).any(axis=1)].tolist()

    def _across(self, values: ArrayLike) -> np.ndarray:
        return (_share(self.x, values) * self._width).round(1)

    def _up(self, values: ArrayLike) -> np.ndarray:
        return ((1 - _share(self.y, values)) * self._height).round(1)


def legend(names: Iterable[str]) -> str:
    """Say which of `COLORS` is which."""
    keys = (
        f"<span>{swatch(color)} {escape(text.cut(name, 40))}</span> "
        for name, color in zip(names, COLORS, strict=False)
    )
    return wrap("div", keys, "legend")


def _share(scale: Scale, values: ArrayLike) -> np.ndarray:
    shares = (np.atleast_1d(np.asarray(values, float)) - scale.low) / (scale.high - scale.low)
    return shares.clip(-50, 50)


def _with_ticks_inside(scale: Scale) -> Scale:
    inside = (at for at in scale.ticks if scale.low <= at <= scale.high)
    return scale._replace(ticks={at: _fitted(scale.ticks[at], _LONGEST_TICK) for at in inside})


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
    while _length(fitted := text.cut(label, most)) > room:
        most -= 1
    return fitted


def _text(
    words: str, x: float, y: float, anchor: str = "middle", turned: bool = False, size: float = 11
) -> str:
    """Write in the chart's own font, or smaller if only `size` is free."""
    look = f' transform="rotate(-90 {x:.1f} {y:.1f})"' * turned
    look += f' style="font-size: {0.9 * size:.1f}px"' * (size < 11)
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}"{look}>{escape(words)}</text>'

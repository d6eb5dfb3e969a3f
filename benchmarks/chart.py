"""One bar for every speed-up in the tables, won or lost."""

import re
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from tfregress.reports import plots

from .harness import NOT_MEASURED, Row

_AHEAD, _SHORT, _BEHIND = "C0", "C1", "C3"
_TARGET = {"color": "black", "marker": "|", "markersize": 9, "markeredgewidth": 2, "linestyle": ""}
# A longer bar runs off the edge, and its figure stands beside it.
_SHOWN, _TICKS = (0.1, 32), [0.2, 0.5, 1, 2, 5, 10, 20]


class Bar(NamedTuple):
    name: str
    peer: str
    #: `None` if the row was not measured.
    ratio: float | None
    target: float | None

    @property
    def note(self) -> str:
        return NOT_MEASURED if self.ratio is None else f"{self.ratio:g}x  {self.peer}"

    @property
    def color(self) -> str:
        if self.ratio < 1:
            return _BEHIND
        return _SHORT if self.target and self.ratio < self.target else _AHEAD


def speed_ups(rows: list[Row]) -> list[Bar]:
    """Read the rows with a speed-up column, and those measured as `2 s against 4 s: 2x`."""
    bars = []
    for row in rows:
        target = re.match(r"([\d.]+)x", row.get("Target", ""))
        if row.get("Speed-up"):
            ratio = float(row["Speed-up"][:-1])
        elif found := re.search(r" against .*: ([\d.]+)x$", row.get("Measured", "")):
            ratio = float(found[1])
        elif target and NOT_MEASURED in row.values():
            ratio = None
        else:
            continue
        name, peer = (
            text.replace("`", "") for text in (next(iter(row.values())), row.get("Peer", ""))
        )
        bars.append(Bar(name, peer, ratio, target and float(target[1])))
    return bars


def draw_chart(tables: dict[str, list[Row]]) -> Figure:
    """Draw a panel for each suite that has speed-ups."""
    suites = {suite: bars for suite, rows in tables.items() if (bars := speed_ups(rows))}
    heights = [len(bars) for bars in suites.values()]
    size = (11, (1 + 0.16 * sum(heights)) / len(suites) + 0.5)
    with plots.subplots(1, len(suites), size, sharex=True, height_ratios=heights) as (
        figure,
        panels,
    ):
        for axes, (suite, bars) in zip(panels, suites.items(), strict=True):
            _draw_suite(axes, suite, bars)
        panels[-1].set_xlabel("times as fast as the peer")
        keys = [
            Patch(color=_AHEAD, label="faster"),
            Patch(color=_SHORT, label="faster, but short of the target"),
            Patch(color=_BEHIND, label="slower"),
            Line2D([], [], label="target", **_TARGET),
        ]
        figure.legend(handles=keys, loc="outside upper right", ncols=len(keys))
    return figure


def _draw_suite(axes: Axes, suite: str, bars: list[Bar]) -> None:
    places = range(len(bars))
    for place, bar in enumerate(bars):
        if bar.ratio is not None:
            axes.barh(place, bar.ratio - 1, left=1, color=bar.color)
        beside = {"transform": axes.get_yaxis_transform(), "va": "center", "size": 8.5}
        axes.text(1.015, place, bar.note, **beside)
    axes.plot([bar.target for bar in bars], places, **_TARGET)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_yticks(places, [bar.name for bar in bars], size=8.5)
    axes.set(xscale="log", xlim=_SHOWN, ylim=(len(bars) - 0.4, -0.6))
    axes.set_xticks(_TICKS, [f"{tick:g}x" for tick in _TICKS])
    axes.minorticks_off()
    axes.set_title(suite, loc="left", weight="bold", size=10)
    axes.tick_params(labelbottom=True, labelsize=8.5)

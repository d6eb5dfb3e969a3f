"""One bar for every speed-up in the tables, won or lost."""

import re
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from tfregress.reports import plots

from .harness import Row

_AHEAD, _SHORT, _BEHIND = "C0", "C1", "C3"
_TARGET = {"color": "black", "marker": "|", "markersize": 11, "markeredgewidth": 2, "linestyle": ""}


class Bar(NamedTuple):
    name: str
    ratio: float
    target: float | None

    @property
    def color(self) -> str:
        if self.ratio < 1:
            return _BEHIND
        return _SHORT if self.target and self.ratio < self.target else _AHEAD


def speed_ups(rows: list[Row]) -> list[Bar]:
    """Read the rows with a speed-up column, and those measured as `2 s against 4 s: 2x`."""
    bars = []
    for row in rows:
        if row.get("Speed-up"):
            name, ratio = f"{row['Job']} against {row['Peer']}", row["Speed-up"]
        elif found := re.search(r" against .*: ([\d.]+x)$", row.get("Measured", "")):
            name, ratio = row["What"], found[1]
        else:
            continue
        target = re.match(r"([\d.]+)x", row.get("Target", ""))
        bars.append(Bar(name.replace("`", ""), float(ratio[:-1]), target and float(target[1])))
    return bars


def draw_chart(tables: dict[str, list[Row]]) -> Figure:
    """Draw a panel for each suite that has speed-ups."""
    suites = {suite: bars for suite, rows in tables.items() if (bars := speed_ups(rows))}
    heights = [len(bars) for bars in suites.values()]
    size = (11, (1 + 0.2 * sum(heights)) / len(suites) + 0.55)
    with plots.canvas(1, len(suites), size, sharex=True, height_ratios=heights) as (figure, panels):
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
    places, ratios = range(len(bars)), [bar.ratio for bar in bars]
    axes.barh(places, [ratio - 1 for ratio in ratios], left=1, color=[bar.color for bar in bars])
    axes.plot([bar.target for bar in bars], places, **_TARGET)
    axes.axvline(1, color="black", linewidth=0.8)
    for place, bar in enumerate(bars):
        end = max(bar.ratio, bar.target or 1, 1)
        axes.text(1.08 * end, place, f"{bar.ratio:g}x", va="center", size=8)
    axes.set_yticks(places, [bar.name for bar in bars], size=9)
    axes.set(xscale="log", ylim=(len(bars) - 0.4, -0.6), xmargin=0.08)
    axes.use_sticky_edges = False
    axes.set_title(suite, loc="left", weight="bold")
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.tick_params(labelbottom=True, labelsize=9)

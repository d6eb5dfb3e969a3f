"""One bar for every speed-up in the results, won or lost."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from .page import duration, times
from .results import Record, Results, races, speed_up

_FASTER, _SLOWER = "#0072b2", "#d55e00"
# A longer bar runs off the edge, and its figure stands beside it.
_SHOWN = (0.1, 70)
_TICKS = [0.2, 0.5, 1, 2, 5, 10, 20, 50]


def draw_chart(results: Results) -> Figure:
    """Draw a panel for each suite that has speed-ups."""
    suites = {suite: races(records) for suite, records in results.items() if races(records)}
    heights = [len(records) for records in suites.values()]
    inches = 1 + 0.16 * sum(heights) + 0.5 * len(suites)
    figure = Figure((12, inches), dpi=100, layout="constrained")
    figure.get_layout_engine().set(hspace=0)
    panels = figure.subplots(len(suites), height_ratios=heights, squeeze=False)[:, 0]
    for axes, (suite, records) in zip(panels, suites.items(), strict=True):
        _draw_suite(axes, suite, records)
    panels[-1].set_xlabel("times as fast as the peer")
    keys = [
        Patch(color=_FASTER, label="tfregress is faster"),
        Patch(color=_SLOWER, label="the peer is faster"),
    ]
    figure.legend(handles=keys, loc="outside upper center", ncols=len(keys), frameon=False)
    return figure


def _draw_suite(axes: Axes, suite: str, records: list[Record]) -> None:
    beside = {"transform": axes.get_yaxis_transform(), "va": "center", "size": 8.5}
    for place, record in enumerate(records):
        ratio = speed_up(record)
        axes.barh(place, ratio - 1, left=1, color=_SLOWER if ratio < 1 else _FASTER)
        note = f"{times(ratio)}  {record['peer']} ({duration(record['peer_seconds'])})"
        axes.text(1.015, place, note.replace("`", ""), **beside)
    axes.axvline(1, color="black", linewidth=0.8)
    names = [record["job"].replace("`", "") for record in records]
    axes.set_yticks(range(len(records)), names)
    axes.set(xscale="log", xlim=_SHOWN, ylim=(len(records) - 0.4, -0.6), axisbelow=True)
    axes.set_xticks(_TICKS, [f"{tick:g}x" for tick in _TICKS])
    axes.minorticks_off()
    axes.grid(axis="x", color="0.9")
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_title(suite, loc="left", weight="bold", size=10)
    axes.tick_params(labelsize=8.5)

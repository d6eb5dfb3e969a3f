"""The figure of a model's effects, and where its panels go."""

import math
import textwrap
from collections.abc import Iterable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tfregress.diagnostics.grids import LevelGrid
from tfregress.reports.curves import Curves, Effect
from tfregress.reports.gallery import Gallery, heading, is_surface
from tfregress.reports.plots.canvas import inches, plain, style, within
from tfregress.reports.plots.panels import draw_panel, is_crowded
from tfregress.reports.plots.ticks import level_label
from tfregress.runs.model import Model

# In inches. The margins are set here, since a layout engine would double the time to draw.
_WIDTH, _HEIGHT, _FOOT = 4.4, 3.3, 0.13
_LEFT, _RIGHT, _BELOW, _ABOVE = 0.85, 0.2, 0.6, 0.46


def plot_effects(run: Model, terms: Iterable[str] | None = None, level: float = 0.95) -> Figure:
    """Draw the effects of some terms or columns, or else the largest."""
    return plot_gallery(Gallery.of(Curves(run), terms, level))


def plot_gallery(shown: Gallery) -> Figure:
    panels, unit, notes = shown.panels(), shown.unit, shown.notes
    columns = 2 if len(panels) == 4 else min(len(panels), 3)
    rows = math.ceil(len(panels) / columns)
    footnote = textwrap.wrap("  ".join(notes), 70 * columns)
    width, height = _WIDTH * columns, _HEIGHT * rows + _FOOT * (1 + len(footnote))
    with style({"font.size": 9, "axes.formatter.useoffset": False}):
        figure = Figure((width, height), dpi=100)
        for at, (effect, limits) in enumerate(panels):
            left, right, below = _margins(effect)
            corner = at % columns * _WIDTH, height - (at // columns + 1) * _HEIGHT
            size = _WIDTH - left - right, _HEIGHT - below - _ABOVE
            box = np.array([corner[0] + left, corner[1] + below, *size]) / ([width, height] * 2)
            axes = figure.add_axes(tuple(box))
            draw_panel(axes, effect, limits, f"effect on {within(plain(unit), 28)}")
            _head(axes, effect, (0.25 - left) / size[0])
        figure.text(0.25 / width, 0.1 / height, "\n".join(footnote), color="0.35", size="small")
    return figure


def _head(axes: Axes, effect: Effect, start: float) -> None:
    """Name the first term, and below it whatever else the panel holds."""
    title, note = heading(effect, lambda name, most: within(plain(name), most))
    axes.set_title(title, x=start, y=1.06, ha="left", weight="bold")
    if note:
        axes.text(start, 1.03, note, transform=axes.transAxes, size=7.5, color="0.35")


def _margins(effect: Effect) -> tuple[float, float, float]:
    """Return the inches to the left of a panel, to its right and below it."""
    left = _LEFT
    if isinstance(effect.axes[0], LevelGrid):
        longest = max(inches(level_label(name), 8) for name in effect.table["x"].unique())
        left = max(left, 0.5 + longest)
    return left, 1.0 if is_surface(effect) else _RIGHT, 1.15 if is_crowded(effect) else _BELOW

"""One chart on both canvases, and what only a Matplotlib figure can do."""

import io
import pickle
import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

from tfregress import LinearRegressor, plot_runs
from tfregress.reports import overview, plots
from tfregress.reports.charts.axes_canvas import plain
from tfregress.reports.charts.effect_charts import effect_chart
from tfregress.reports.charts.svg_canvas import SvgCanvas
from tfregress.reports.effects.curves import Curves
from tfregress.reports.effects.gallery import Gallery

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def history(losses):
    return pd.DataFrame({"epoch": np.arange(len(losses)), "loss": losses})


def ticks(figure, side):
    figure.savefig(io.BytesIO())
    return [tick.get_text() for tick in side.get_ticklabels()]


def test_the_page_and_the_figure_have_the_same_ticks(rng):
    frame = pd.DataFrame({"income": rng.uniform(0, 90_000, 300)})
    model = LinearRegressor().fit(frame, frame.income / 1e4 + rng.normal(size=300))
    gallery = Gallery.of(Curves(model.run_))
    canvas = SvgCanvas()
    effect_chart(canvas, *gallery.panels()[0], gallery.unit)
    figure = model.plot_effects()
    (axes,) = figure.axes
    shown = [*ticks(figure, axes.yaxis), *ticks(figure, axes.xaxis)]
    assert "40k" in shown
    assert re.findall(">([^<]+)</text>", canvas.svg()) == [*shown, "income", axes.get_ylabel()]


@pytest.mark.parametrize(
    ("formula", "title"),
    [
        ("s(a, k=5)", "s(a)"),
        ("s(a, by=g, k=5)", "s(a, by=g)"),
        ("s(a, `f(b, k=3)`, k=4)", "s(a, `f(b, k=3)`)"),
        ("season(day, 'week', k=4)", 'season(day, "week")'),
        ("`f(b, k=3)`", "f(b, k=3)"),
    ],
)
def test_a_title_leaves_out_the_knots_and_nothing_else(rng, formula, title):
    frame = pd.DataFrame(rng.normal(size=(200, 2)), columns=["a", "f(b, k=3)"])
    frame["g"] = rng.choice(["p", "q"], 200)
    frame["day"] = pd.date_range("2020", periods=200)
    model = LinearRegressor(formula=formula).fit(frame, rng.normal(size=200))
    assert model.plot_effects().axes[0].get_title() == title


def test_a_rare_level_does_not_flatten_the_other_effects(rng):
    frame = pd.DataFrame({"area": rng.uniform(0, 1, 600), "zone": rng.choice(["p", "q"], 600)})
    frame.loc[:1, "zone"] = "rare"
    y = frame["area"] - 2.5 * (frame["zone"] == "rare") + rng.normal(0, 0.05, 600)
    figure = LinearRegressor().fit(frame, y).plot_effects()
    panels = {axes.get_title(): axes for axes in figure.axes}
    assert 1 < np.ptp(panels["area"].get_ylim()) < 1.3
    assert panels["zone"].get_xlim()[0] < -2.4


def test_the_note_on_new_names_leaves_out_the_route_that_takes_the_old_ones():
    model = LinearRegressor().fit(pd.DataFrame({"Lot.Area": [1, 2, 4]}), [1, 3, 4])
    assert "The SavedModel and :predict take 'Lot.Area' as Lot_Area." in overview.notes(model.run_)


def test_a_figure_that_is_zoomed_gets_new_ticks():
    figure = pickle.loads(pickle.dumps(plot_runs([history(np.linspace(9, 1, 100))])))
    (axes,) = figure.axes
    axes.set_ylim(1.1, 1.7)
    assert {"1.2", "1.6"} <= set(ticks(figure, axes.yaxis))


def test_the_legend_of_a_loss_touches_no_curve():
    epochs = np.arange(10_001)
    table = history(0.2 + 2.1 / (1 + epochs / 12) ** 0.6).assign(accuracy=1 - 1 / (epochs + 2))
    figure = plots.history_curves(table, "epoch", optimum=0.213823)
    FigureCanvasAgg(figure).draw()
    axes = figure.axes[0]
    box = axes.get_legend().get_window_extent()
    for line in axes.lines:
        path = line.get_transform().transform_path(line.get_path())
        assert not path.intersects_bbox(box, filled=False)


@pytest.mark.parametrize(
    "losses",
    [[], [np.nan], [3.0], [0.0, 0.0], [1, np.inf, 2], [-5, 2], [1e-300, 1e300], [1e-9, 1, 5]],
)
@pytest.mark.parametrize("optimum", [None, 0.0, 1e-3])
def test_odd_losses_are_drawn(losses, optimum):
    figure = plot_runs([history(np.array(losses, float))], optimum=optimum)
    assert ticks(figure, figure.axes[0].yaxis)


def test_a_long_name_loses_its_middle_and_no_part_of_an_escape():
    assert plain("abcdefghijklmnopqrstuvwxyz", 10) == "abcdef…xyz"
    assert plain("$" * 30, 7) == r"\$\$\$\$…\$\$"
    assert plain("\U0010fffd" * 9, 30) == "<U+10FFFD>…<U+10FFFD>"

"""`report.html`, and the same page in a notebook."""

import base64
import html
import re
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from sklearn import config_context
from sklearn.pipeline import make_pipeline

from tests.problems import houses
from tests.processes import ROOT, python
from tfregress import GradientDescent, LinearClassifier, LinearRegressor, load
from tfregress.reports.charts import scales
from tfregress.reports.charts.svg_canvas import SvgCanvas

pytestmark = [
    pytest.mark.usefixtures("no_saved_model"),
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::tfregress.TFRegressWarning"),
    pytest.mark.filterwarnings("error::RuntimeWarning"),
]

ELEMENTS = {
    *("html", "head", "meta", "title", "body", "style", "div", "section", "h1", "h2", "p", "pre"),
    *("dl", "dt", "dd", "ul", "li", "table", "thead", "tbody", "tr", "th", "td", "span", "b", "i"),
    *("figure", "figcaption", "details", "summary", "img"),
}
DRAWN = {f"{{http://www.w3.org/2000/svg}}{name}" for name in ("svg", "rect", "path", "text")}


class Read(HTMLParser):
    """A page's pieces of text. Reading it asserts that it is whole, and needs nothing else."""

    def __init__(self, page):
        super().__init__()
        self.open, self.texts, self.charts = [], [], []
        self.feed(page)
        assert not self.open

    def handle_starttag(self, tag, attributes):
        assert tag in ELEMENTS
        self.check(attributes)
        kind, _, content = dict(attributes).get("src", "").partition(",")
        assert kind in ("", "data:image/png;base64", "data:image/svg+xml;base64")
        if "svg" in kind:
            self.read_chart(ElementTree.fromstring(base64.b64decode(content)))
        self.open += [tag] * (tag not in ("meta", "img"))

    def read_chart(self, chart):
        for element in chart.iter():
            assert element.tag in DRAWN
            self.check(element.items())
        self.charts.append(list(chart.itertext()))
        self.texts += self.charts[-1]

    def check(self, attributes):
        for name, value in attributes:
            assert not name.startswith(("on", "href"))
            assert name not in ("d", "x", "y", "style") or not re.search("nan|inf|url", value)

    def handle_endtag(self, tag):
        assert self.open.pop() == tag

    def handle_data(self, data):
        self.texts += [data] * (self.open[-1:] != ["style"])


def empty_chart(x, y):
    canvas = SvgCanvas()
    canvas.set_scales(x, y)
    return canvas.svg()


def shown(model):
    return Read(model._repr_html_()).texts


def test_export_load_and_the_notebook_show_one_page(rng, tmp_path):
    frame, price = houses(rng)
    model = LinearRegressor().fit(frame, price)
    page = ((folder := model.export(tmp_path)) / "report.html").read_text("utf-8")
    assert model._repr_html_() in page
    assert load(folder)._repr_mimebundle_()["text/html"] in page
    texts = Read(page).texts
    assert {"Scores", "Effects", "Residuals", "QQ plot", "Coefficients", "<1e-16"} <= set(texts)
    assert f"{model.score(frame, price):.4f}" in texts
    assert f"Scores on the {len(frame)} training rows" in page
    (folder / "report.html").unlink()
    assert load(folder).coef_.tolist() == model.coef_.tolist()


def test_charts_and_their_keys_need_nothing_that_an_untrusted_notebook_strips(rng):
    frame = pd.DataFrame({"x": rng.normal(size=200), "g": rng.choice(["<b>", "a\x00&"], 200)})
    page = LinearRegressor(formula="x * g").fit(frame, rng.normal(size=200))._repr_html_()
    stripped = re.sub("<(style|svg).*?</\\1>", "", page, flags=re.S)
    charts = Read(stripped).charts
    assert len(charts) == stripped.count("<figure>") == 6
    assert any({"<b>", "a\\x00&"} <= set(texts) for texts in charts)
    assert re.search('<i style="display: inline-block;[^"]*color: #[^"]*"></i> &lt;b&gt;', stripped)


def test_a_users_figure_is_inside_the_page(rng, tmp_path):
    model = LinearRegressor().fit(*houses(rng))
    page = (model.export(tmp_path, {"mine": Figure((1, 1))}) / "report.html").read_text("utf-8")
    assert Read(page) and page.count('<img alt="mine"') == 1


def test_a_page_needs_neither_matplotlib_nor_tensorflow():
    script = """
        import sys, tfregress
        tfregress.LinearRegressor().fit([[1], [2], [4]], [1, 2, 3])._repr_html_()
        print(sorted({"matplotlib", "tensorflow"} & set(sys.modules)))
    """
    assert python(script).stdout == "[]\n"


def test_scikit_learn_keeps_its_diagrams(rng):
    X, y = rng.normal(size=(30, 2)), rng.normal(size=30)
    for drawn in LinearRegressor(), make_pipeline(LinearRegressor()).fit(X, y):
        assert "sk-top-container" in drawn._repr_html_()
        assert "QQ plot" not in drawn._repr_html_()
    with config_context(display="text"):
        assert list(LinearRegressor().fit(X, y)._repr_mimebundle_()) == ["text/plain"]


def test_the_style_reaches_nothing_outside_the_report(rng):
    (style,) = re.findall(
        "<style>(.*)</style>", LinearRegressor().fit(*houses(rng))._repr_html_(), re.S
    )
    selectors = ",".join(re.findall(r"([^{}]+)\{", style)).split(",")
    assert {selector.split()[0] for selector in selectors} == {".tfregress"}


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_users_text_stays_text(rng, classes):
    names = ["<script>1</script>", '"><img src=x>', "$a$ & 面积", "</style>'"]
    frame = pd.DataFrame({name: rng.normal(size=200) for name in names[:2]})
    frame[names[2]] = rng.choice(names, 200)
    y = pd.Series(rng.choice(names[:classes], 200) if classes else rng.random(200), name=names[3])
    formula = f"s(`{names[0]}`, `{names[1]}`) + `{names[1]}` * `{names[2]}`"
    texts = shown((LinearClassifier if classes else LinearRegressor)(formula=formula).fit(frame, y))
    assert {*names, formula} <= set(texts)


def test_twenty_thousand_levels_stay_readable(rng):
    shop = np.append(np.arange(20_000).repeat(2), np.full(500, 7))
    frame = pd.DataFrame({"shop": pd.Categorical(shop), "x": rng.normal(size=len(shop))})
    page = LinearRegressor().fit(frame, frame.x + rng.normal(size=len(shop)))._repr_html_()
    assert {"x", "shop=7"} <= set(Read(page).texts)
    assert re.search(r"These are 3\d of 20,001 coefficients", page)
    assert len(page) < 150_000


def test_dates_are_dates(rng):
    frame = pd.DataFrame({"when": pd.date_range("2003", "2013", freq="W")})
    assert {"2004", "2012"} <= set(shown(LinearRegressor().fit(frame, rng.normal(size=len(frame)))))


@pytest.mark.parametrize(
    ("settings", "target"),
    [
        ({}, lambda y: 0 * y + 3),
        ({}, lambda y: 1e150 * y),
        ({}, lambda y: 1e9 + 1e-6 * y),
        ({"family": "quantile:0.9"}, lambda y: y),
        ({"family": "huber", "formula": "log(y) ~ a + flat"}, np.exp),
        ({"family": "tweedie:3"}, np.exp),
        ({"family": "gamma"}, lambda y: 0 * y + 3),
        ({"alpha": 100, "l1_ratio": 1}, lambda y: y),
        ({"degree": 2, "fit_intercept": False}, lambda y: y),
        ({"solver": GradientDescent(0.1, epochs=20, mode="eager")}, lambda y: y),
        ({"formula": "s(flat) + shrunk(one) + s(few, by=one) + s(flat, few)"}, lambda y: y),
        ({"formula": "shrunk(few) + s(a, by=few) + shrunk(few, many) + shrunk(when)"}, np.sin),
        ({"formula": "s(when, by=many) + s(when, a) + missing(when) + s(when)"}, np.sin),
        ({"formula": "0 + many + a:few:many + season(when, 'week')"}, lambda y: y),
        (
            {"formula": "many + a:few + s(when, by=few, k=3) + s(a)"},
            lambda y: np.digitize(y, [0, 1]),
        ),
        ({"positive": False}, lambda y: y > 0),
        ({}, lambda y: np.arange(300) % 30),
    ],
)
def test_odd_models_have_a_page(rng, settings, target):
    frame = pd.DataFrame({"a": rng.normal(size=300), "flat": 7.0, "one": "k"})
    frame["few"], frame["many"] = rng.integers(0, 3, 300), [f"m{n % 25}" for n in range(300)]
    frame["when"] = pd.Series(pd.date_range("2020", periods=300)).where(frame.a < 2)
    y = target(frame.a.to_numpy() + rng.normal(size=300))
    model = (LinearRegressor if y.dtype == float else LinearClassifier)(**settings).fit(frame, y)
    assert {"Scores", "Effects", "Checks"} <= set(shown(model))


SMOOTH = sorted(ROOT.glob("tests/export/format_*/smooth/1"))


@pytest.mark.parametrize("folder", SMOOTH, ids=lambda path: path.parents[1].name)
def test_an_older_folder_of_smooth_terms_has_a_page(folder):
    assert {"Scores", "Effects", "Smooth terms"} <= set(shown(load(folder)))


@pytest.mark.parametrize(
    "folder",
    sorted(set(ROOT.glob("tests/export/format_[12]/*/1")) - set(SMOOTH)),
    ids=lambda path: path.parent.name,
)
def test_an_older_folder_has_a_page_without_checks(folder):
    texts = shown(load(folder))
    assert {"Scores", "Effects", "Coefficients"} <= set(texts)
    assert "Checks" not in texts


def test_the_command_names_the_page_and_draws_no_loss_for_least_squares(command, rng):
    frame, price = houses(rng)
    frame.join(price).to_csv("houses.csv", index=False)
    output = command("fit", "houses.csv", "--alpha", "cv", "--out", "m").out
    assert f"Report: {Path('m/1/report.html')}\n" in output
    page = Path("m/1/report.html").read_text("utf-8")
    assert any("Drawn from the 60 held-out rows" in text for text in Read(page).texts)
    assert re.findall('<img alt="([^"]*)" src="data:image/png', page) == ["path"]
    assert not Path("m/1/loss.png").exists()


@given(st.floats(-1e12, 1e12), st.floats(0, 1e12), st.sampled_from([scales.numbers, scales.dates]))
def test_ticks_never_overlap(low, span, make):
    if make is scales.dates:
        low, span = low % 30_000, span % 10 ** (span % 7 - 2) + 0.01
    scale = make(low, low + span, "x")
    found = re.findall(r'<text x="([\d.]+)" y="219.0"[^>]*>([^<]*)', empty_chart(scale, scale))
    ends = [float(at) + side * 3 * len(name) for at, name in found for side in (-1, 1)]
    assert ends
    assert ends == sorted(ends)


@pytest.mark.parametrize("level", ["Summer", "mmmm WWWW", "W" * 40, "ЩЖШ щжш", "100% @home", "Q&A"])
def test_a_levels_name_lies_within_its_panel(rng, level):
    frame = pd.DataFrame({"season": rng.choice(["Fall", level], 60)})
    model = LinearRegressor().fit(frame, rng.normal(size=60))
    font = FontProperties(family="DejaVu Sans", size=10.5)
    names = empty_chart(scales.numbers(0, 1, ""), scales.levels(["Fall", level], ""))
    found = re.findall(r'<text x="([\d.]+)"[^>]*"end">([^<]*)', names)
    assert len(found) == 2
    for end, name in found:
        width, *_ = text_to_path.get_text_width_height_descent(html.unescape(name), font, False)
        assert width <= float(end)
    FigureCanvasAgg(figure := model.plot_effects()).draw()
    assert figure.axes[0].get_tightbbox().x0 >= 0

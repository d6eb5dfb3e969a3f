"""Which columns a report leads with."""

import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse

from tfregress import LinearRegressor
from tfregress.reports.effects.ranking import Effects
from tfregress.reports.terminal.report import report

pytestmark = pytest.mark.filterwarnings("ignore::tfregress.TFRegressWarning")


def test_clarity_ranks_high_though_clear_diamonds_are_small(data_dir):
    diamonds = pd.read_csv(data_dir / "tables/diamonds.csv.gz")
    ranking = Effects(LinearRegressor().fit(diamonds, diamonds.pop("price")).run_).ranking
    assert ranking.min() >= 0
    assert list(ranking.index[:2]) == ["carat", "clarity"]


def test_the_cancelling_terms_of_an_uncentred_product_do_not_swamp_the_others(rng):
    frame = pd.DataFrame({"year": rng.uniform(2000, 2004, 4000), "a": rng.normal(size=4000)})
    frame["g"] = rng.choice(["p", "q"], 4000)
    y = (frame.year - 2002) * (frame.g == "p") + 2 * frame.a
    ranking = Effects(LinearRegressor(formula="year * g + a").fit(frame, y).run_).ranking
    assert ranking["a"] == pytest.approx(4 * frame.a.var() / y.var(), abs=0.02)


def test_a_wide_models_shares_say_that_they_are_estimates(rng):
    X = rng.normal(size=(300, 101))
    effects = Effects(LinearRegressor().fit(X, X @ np.arange(101)).run_)
    variances = np.var(X * np.arange(101), axis=0)
    assert_allclose(list(effects.shares.values()), variances / variances.sum(), atol=1e-9)
    assert "taking the columns as uncorrelated" in effects.ranking_key(5)


def test_sparse_columns_have_the_shares_of_dense_ones(rng):
    X = rng.normal(size=(300, 3)) * (rng.random((300, 3)) < 0.5)
    model = LinearRegressor(formula="x1 + x2 + s(x3)")
    model.fit(sparse.csr_array(X), X[:, 0] + 2 * X[:, 2])
    variances = np.var(X * [1, 0, 2], axis=0)
    assert_allclose(
        Effects(model.run_).ranking.sort_index(), variances / variances.sum(), atol=0.02
    )


@pytest.mark.parametrize(("people", "others"), [(150, 0), (30, 0), (30, 20)])
def test_a_panel_leads_with_the_other_terms_and_their_errors(rng, people, others):
    frame = pd.DataFrame(rng.normal(size=(6 * people, 1 + others))).add_prefix("x")
    frame["person"] = [f"p{row // 6}" for row in range(len(frame))]
    formula = "y ~ " + " + ".join(frame)
    frame["y"] = frame.x0 + rng.normal(0, 5, people).repeat(6) + rng.normal(size=len(frame))
    model, peer = (
        LinearRegressor(formula=formula).fit(frame),
        sm.OLS.from_formula(formula, frame).fit(),
    )
    shown, page = report(model.run_), model._repr_html_()
    error = f"{peer.bse['x0']:.4g}"
    assert re.search(rf"std_err.*\nx0 .* {error} ", shown)
    assert f"each of the {people} levels of person" in " ".join(shown.split())
    assert not re.search(r"\bp\d", shown)
    first_rows = re.findall("<tbody><tr>(.*?)</tr>", page)[1:]
    assert [row.startswith("<th>x0<") and f">{error}<" in row for row in first_rows] == [True] * 2


def test_wage_panel_leads_with_the_terms_that_vary_within_a_person(data_dir):
    panel = pd.read_csv(data_dir / "tables/wage_panel.csv.gz")
    model = LinearRegressor(formula="lwage ~ C(nr) + expersq + married + union + C(year)")
    shown = report(model.fit(panel).run_)
    within = pd.get_dummies(panel, columns=["year"], drop_first=True, dtype=float)
    within = within - within.groupby("nr").transform("mean")
    X = within.filter(regex="expersq|married|union|year")
    peer = sm.OLS(within["lwage"], X).fit()
    absorbed = (peer.df_resid / (peer.df_resid - panel["nr"].nunique())) ** 0.5
    coef, error = map(float, re.search(r"^union +(\S+) +(\S+)", shown, re.M).groups())
    assert [coef, error] == pytest.approx([peer.params.union, peer.bse.union * absorbed], rel=1e-3)
    assert "7784" not in shown

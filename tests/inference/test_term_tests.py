"""The tests of a formula's terms are of type II, and those of smooth terms keep their size."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

from tfregress import LinearRegressor


@pytest.fixture
def table(rng):
    frame = pd.DataFrame({"g": rng.choice(list("abcd"), 300), "h": rng.choice(list("uvw"), 300)})
    frame["x"], frame["z"] = rng.normal(3, 1, (2, 300))
    return frame.assign(y=rng.gamma(4, 1 + (frame.g == "b") * (frame.h != "u")))


@pytest.mark.parametrize("terms", ["g * h", "g * x + z", "x * z", "g * h * x", "g * np.log(z)"])
@pytest.mark.usefixtures("each_least_squares")
def test_least_squares_equals_the_type_ii_anova(table, terms):
    table["z"] = table["z"].abs()
    peer = sm.stats.anova_lm(smf.ols(f"y ~ {terms}", table).fit(), typ=2).iloc[:-1]
    ours = LinearRegressor(formula=f"y ~ {terms.replace('np.', '')}").fit(table).test_terms()
    assert_allclose(ours.loc[peer.index.str.replace("np.", "")], peer[["F", "df", "PR(>F)"]], 1e-6)


@pytest.mark.parametrize("settings", [{"cov_type": "HC3"}, {"family": "gamma"}], ids=str)
def test_the_reference_levels_do_not_matter(table, settings):
    first, second = (
        LinearRegressor(formula=f'y ~ g * C(h, reference="{level}")', **settings).fit(table)
        for level in "uw"
    )
    assert_allclose(first.test_terms(), second.test_terms(), 1e-6)
    assert first.test_terms().loc["g", "p_value"] < 1e-3


@pytest.mark.parametrize("term", ["s(x, z)", "s(x, by=g)"])
def test_smooth_terms_seldom_find_anything_in_noise(table, rng, term):
    model, p_values = LinearRegressor(formula=term), []
    for _ in range(80):
        p_values.append(model.fit(table, rng.normal(size=300)).test_terms().loc[term, "p_value"])
    assert np.mean(np.less(p_values, 0.05)) < 0.07
    model.fit(table, np.sin(2 * table["x"]) + rng.normal(size=300))
    assert model.test_terms().loc[term, "p_value"] < 1e-4

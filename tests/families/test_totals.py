"""A fit says when its predictions of amounts do not add up to the actual total."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from tfregress import LinearRegressor, TFRegressWarning


@pytest.fixture
def policies(rng):
    return pd.DataFrame({"age": rng.normal(size=2000), "years": rng.uniform(0.02, 1, 2000)})


@pytest.mark.parametrize(("family", "power"), [("tweedie:1.5", 1.5), ("gamma", 2)])
def test_costs_that_do_not_grow_with_the_exposure(policies, rng, family, power):
    cost, years = rng.gamma(2, np.exp(policies["age"] / 2)), policies["years"]
    columns, theirs = sm.add_constant(policies["age"]), sm.families.Tweedie(var_power=power)
    ratio = sm.GLM(cost, columns, theirs, exposure=years).fit().mu.sum() / cost.sum()
    with pytest.warns(TFRegressWarning, match=f"total is {ratio:.2f} times.*as the weights"):
        LinearRegressor(family=family, exposure="years").fit(policies, cost)

    advised = LinearRegressor(family=family).fit(policies[["age"]], cost / years, years)
    assert advised.predict(policies) @ years == pytest.approx(cost.sum(), rel=0.03)


def test_costs_that_grow_with_it_get_no_warning(policies, rng):
    cost = rng.gamma(2, policies["years"] * np.exp(policies["age"] / 2))
    assert LinearRegressor(family="gamma", exposure="years").fit(policies, cost).notices_ == []

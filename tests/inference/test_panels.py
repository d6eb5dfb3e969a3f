"""Two-way clusters, nested effects, and coefficients that rest on one row."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

from tfregress import LinearRegressor, TFRegressError

pytestmark = pytest.mark.filterwarnings("ignore:Column 'year' has only")
SLOPES = ["union", "married", "expersq"]
FORMULA = "lwage ~ union + married + expersq"


@pytest.fixture(scope="module")
def wages(data_dir):
    return pd.read_csv(data_dir / "tables" / "wage_panel.csv.gz")


# From pyfixest 0.60: feols(..., vcov={"CRV1": "nr+year"}).se()
@pytest.mark.parametrize(
    ("effects", "errors", "p_value"),
    [
        ("", [0.0322013122, 0.0287796526, 0.0006268386], 0.0011330898),
        (" + C(nr)", [0.024380488, 0.0197992629, 0.0003353143], 0.0115266357),
        (" + C(nr) + C(year)", [0.0233409663, 0.0164719507, 0.0007826811], 0.0110221108),
    ],
)
@pytest.mark.usefixtures("each_least_squares")
def test_two_ways(wages, effects, errors, p_value):
    model = LinearRegressor(formula=FORMULA + effects, cluster=["nr", "year"]).fit(wages)
    assert_allclose(model.summary().loc[SLOPES, "std_err"], errors, 1e-6)
    assert model.test_terms().loc["union", "p_value"] == pytest.approx(p_value)


def test_two_ways_keep_the_size_of_a_test(rng):
    firm, year = np.divmod(np.arange(1600), 40)
    model, p_values = LinearRegressor(cluster=[0, 1]), []
    for _ in range(200):
        drawn = rng.normal(size=(40, 4))[firm] + rng.normal(size=(40, 4))[year]
        drawn += rng.normal(size=(1600, 4))
        model.fit(np.c_[firm, year, drawn[:, 1:]], drawn[:, 0])
        p_values += list(model.summary()["p_value"])
    assert 0.03 < np.mean(np.less(p_values, 0.05)) < 0.07


@pytest.mark.parametrize("cluster", [["nr", "nr"], ["nr", "year", "educ"], [1.5]])
def test_other_lists_of_clusters_are_refused(wages, cluster):
    with pytest.raises(TFRegressError, match="list of two different"):
        LinearRegressor(formula=FORMULA, cluster=cluster).fit(wages)


def test_nested_effects_count_only_under_hc1(wages):
    two = wages[wages["year"] < 1982]
    model = LinearRegressor(formula=FORMULA + " + C(nr)", cluster="nr").fit(two)
    # From pyfixest 0.60: feols("lwage ~ union + married + expersq | nr", vcov={"CRV1": "nr"})
    expected = [0.0523055244, 0.0887798241, 0.0028674549]
    assert_allclose(model.summary().loc[SLOPES, "std_err"], expected, 1e-6)
    some = two[two["nr"] < 2000]
    peer = smf.ols(model.formula, some).fit(cov_type="cluster", cov_kwds={"groups": some["nr"]})
    model.set_params(cov_type="HC1").fit(some)
    assert_allclose(model.summary().loc[SLOPES, "std_err"], peer.bse[SLOPES], 1e-6)


@pytest.fixture
def lone(rng):
    frame = pd.DataFrame({"x": rng.normal(size=61), "kind": [*"ab" * 30, "z"]})
    return frame.assign(flag=1.0 * (np.arange(61) == 5), y=rng.gamma(3, size=61))


@pytest.mark.parametrize("cov_type", ["HC1", "HC3"])
def test_the_other_terms_keep_their_errors_beside_a_level_of_one_row(lone, cov_type):
    model = LinearRegressor(formula="y ~ x + kind", cov_type=cov_type).fit(lone)
    peer = smf.ols(model.formula, lone if cov_type == "HC1" else lone[:60]).fit(cov_type=cov_type)
    errors = model.summary()["std_err"].dropna()
    assert list(errors.index) == ["intercept", "x", "kind=b"]
    assert_allclose(errors, peer.bse[["Intercept", "x", "kind[T.b]"]], 1e-6)
    assert np.isnan(model.test_terms().loc["kind", "p_value"])
    assert "single row" in model.notices_[-1]
    model.fit(lone.replace({"kind": {"z": "A"}}))  # Now it is the reference.
    assert list(model.summary()["std_err"].dropna().index) == ["x"]


@pytest.mark.parametrize("family", ["gaussian", "poisson", "huber", "quantile:0.5"])
def test_an_indicator_of_one_row_has_no_error(lone, family):
    model = LinearRegressor(formula="y ~ x + flag", family=family, cov_type="HC1").fit(lone)
    assert model.summary()["std_err"].isna().tolist() == [False, False, True]

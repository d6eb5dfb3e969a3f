"""Each family's optimum against statsmodels, glum and scikit-learn."""

import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from glum import GeneralizedLinearRegressor
from numpy.testing import assert_allclose
from scipy import optimize

from tfregress import LinearRegressor
from tfregress.errors import DataError, SeparationError, SettingError

pytestmark = pytest.mark.filterwarnings(
    "error::RuntimeWarning:tfregress", "error::UserWarning:tfregress"
)

LOG = sm.families.links.Log()
PEERS = {
    "poisson": sm.families.Poisson(),
    "gamma": sm.families.Gamma(LOG),
    "tweedie:1.5": sm.families.Tweedie(LOG, 1.5),
    "tweedie:3": sm.families.InverseGaussian(LOG),
}
COUNTS = ["poisson", "tweedie:1.5", "negative-binomial"]


def coefficients(model):
    return model.summary()["coef"].dropna().loc[lambda coef: coef != 0].to_numpy()


def amounts(rng, rows=400):
    X = rng.normal(size=(rows, 3)) * [1, 10, 0.1] + [0, 50, 0]
    return X, rng.gamma(4, np.exp(X @ [0.5, -0.03, 0] + 3) / 4)


@pytest.fixture(scope="module")
def cars(data_dir):
    frame = pd.read_csv(data_dir / "tables" / "car_claims.csv.gz")
    X = frame[["veh_value", "veh_age", "gender", "area", "exposure"]]
    dummies = pd.get_dummies(X.drop(columns="exposure"), drop_first=True, dtype=float)
    return frame, X, dummies


@pytest.mark.parametrize("family", ["poisson", "gamma", "tweedie:1.5"])
def test_car_claims_equal_statsmodels_and_glum(cars, family):
    y = cars[0]["numclaims" if family == "poisson" else "claimcst0"]
    y, X, dummies = (part[(y > 0) | (family != "gamma")] for part in (y, *cars[1:]))
    logged = X.assign(exposure=np.log(X["exposure"]))
    ours = coefficients(LinearRegressor(family=family, offset="exposure").fit(logged, y))
    peer = sm.GLM(y, sm.add_constant(dummies), PEERS[family], exposure=X["exposure"])
    assert_allclose(ours, peer.fit(ours.round(1), method="newton", tol=1e-11).params, 1e-6)
    name = family.replace(":1.5", " (1.5)")
    glum = GeneralizedLinearRegressor(family=name, link="log", gradient_tol=1e-10)
    glum.fit(dummies, y, offset=np.log(X["exposure"]))
    assert_allclose(ours, [glum.intercept_, *glum.coef_], 1e-6)


def test_negative_binomial_equals_statsmodels_on_car_claims(cars):
    frame, X, dummies = cars
    model = LinearRegressor(family="negative-binomial", exposure="exposure")
    model.fit(X, frame["numclaims"])
    ours = [*coefficients(model), model.run_.predictor.family.overdispersion]
    peer = sm.NegativeBinomial(frame["numclaims"], sm.add_constant(dummies), exposure=X["exposure"])
    fit = peer.fit(np.round(ours, 1), method="newton", disp=False, tol=1e-10)
    assert_allclose(ours, fit.params, 1e-6)


@pytest.mark.parametrize(
    ("name", "family"),
    [("cpunish", "poisson"), ("scotland", "gamma"), ("scotland", "tweedie:3")],
)
def test_statsmodels_own_sets(name, family):
    data = getattr(sm.datasets, name).load_pandas()
    peer = sm.GLM(data.endog, sm.add_constant(data.exog), PEERS[family])
    ours = LinearRegressor(family=family).fit(data.exog, data.endog)
    assert_allclose(coefficients(ours), peer.fit(tol=1e-11, tol_criterion="params").params, 1e-6)


@pytest.mark.parametrize("name", ["stackloss", "engel", "longley"])
def test_huber_equals_statsmodels_rlm(name):
    data = getattr(sm.datasets, name).load_pandas()
    peer = sm.RLM(data.endog, sm.add_constant(data.exog)).fit(conv="coefs", tol=1e-12, maxiter=999)
    ours = LinearRegressor(family="huber").fit(data.exog, data.endog)
    assert_allclose(coefficients(ours), peer.params, 1e-6)
    assert_allclose(ours.run_.predictor.family.scale, peer.scale, 1e-6)


@pytest.mark.parametrize("alpha", [0, 0.01])
def test_huber_does_not_care_how_far_out_an_outlier_is(rng, alpha):
    X = rng.normal(size=(300, 3))
    y = X @ [1, 2, 3] + rng.normal(size=300)
    fits = [
        LinearRegressor(family="huber", alpha=alpha).fit(X, y + far * (np.arange(300) < 20))
        for far in (1e2, 1e12)
    ]
    assert_allclose(fits[0].coef_, fits[1].coef_, 1e-6)


def test_huber_where_most_rows_are_on_the_line(rng):
    X = rng.normal(size=(100, 2))
    y = X @ [1, 2] + 5 + 30 * (np.arange(100) < 20)
    assert_allclose(LinearRegressor(family="huber").fit(X, y).coef_, [1, 2], 1e-5)
    mostly_zero = rng.lognormal(size=100) * (np.arange(100) < 20)
    assert_allclose(LinearRegressor(family="huber").fit(X, mostly_zero).predict(X), 0, atol=1e-8)


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("family", ["poisson", "gamma", "tweedie:1.5", "negative-binomial"])
def test_penalties_weights_and_offsets_equal_glum(rng, family, l1_ratio):
    X, y = amounts(rng)
    weight, offset = rng.uniform(0.5, 2, len(y)), rng.normal(0, 0.3, len(y))
    settings = {"alpha": 0.05, "l1_ratio": l1_ratio}
    ours = LinearRegressor(family=family, offset="o", standardize=False, **settings)
    ours.fit(pd.DataFrame(X, columns=list("abc")).assign(o=offset), y, sample_weight=weight)
    numbers = [f" ({value})" for value in ours.run_.predictor.family.parameters.values()]
    name = family.partition(":")[0].replace("-", ".") + "".join(numbers)
    glum = GeneralizedLinearRegressor(family=name, link="log", gradient_tol=1e-10, **settings)
    glum.fit(X, y, sample_weight=weight, offset=offset)
    assert_allclose([ours.intercept_, *ours.coef_], [glum.intercept_, *glum.coef_], 1e-6, 1e-8)


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_a_penalised_huber_fit_meets_its_conditions(rng, l1_ratio):
    X, y = amounts(rng)
    model = LinearRegressor(family="huber", alpha=0.1, l1_ratio=l1_ratio, standardize=False)
    error = y - model.fit(X, y).predict(X)
    bend = 1.345 * np.median(np.abs(error)) / 0.6744897501960817
    pull = np.clip(error, -bend, bend) @ X / len(y) - 0.1 * (1 - l1_ratio) * model.coef_
    used = model.coef_ != 0
    assert_allclose(pull[used], 0.1 * l1_ratio * np.sign(model.coef_[used]), atol=1e-5)
    assert (np.abs(pull[~used]) <= 0.1 * l1_ratio).all()


def test_counts_with_no_extra_variance_get_the_poisson_fit(rng):
    X = rng.normal(size=(300, 2))
    y = rng.binomial(5, 1 / (1 + np.exp(-X[:, 0])))
    fits = [LinearRegressor(family=name).fit(X, y) for name in ("negative-binomial", "poisson")]
    assert_allclose(fits[0].coef_, fits[1].coef_, 1e-6)


@pytest.mark.parametrize("alpha", [0, 1e-3])
def test_an_offset_in_least_squares_is_a_shift_of_the_target(rng, alpha):
    X, y = amounts(rng)
    frame = pd.DataFrame(X, columns=list("abo"))
    ours = LinearRegressor(offset="o", alpha=alpha).fit(frame, y)
    shifted = LinearRegressor(alpha=alpha).fit(X[:, :2], y - X[:, 2])
    assert_allclose([ours.intercept_, *ours.coef_], [shifted.intercept_, *shifted.coef_], 1e-11)


@pytest.mark.parametrize("unit", [1e-12, 1e12])
@pytest.mark.parametrize("family", [*PEERS, "huber", "quantile:0.8"])
def test_the_targets_unit_changes_nothing(rng, family, unit):
    X, y = amounts(rng)
    fits = [LinearRegressor(family=family).fit(X, y * factor) for factor in (1, unit)]
    assert_allclose(fits[1].predict(X) / unit, fits[0].predict(X), 1e-6)


@pytest.mark.parametrize("family", [*COUNTS, "gamma", "huber", "quantile:0.3"])
@pytest.mark.parametrize("alpha", [0, 0.1])
def test_a_constant_target_and_a_perfect_fit(rng, family, alpha):
    X = rng.normal(size=(40, 2))
    assert_allclose(LinearRegressor(family=family, alpha=alpha).fit(X, [3.0] * 40).predict(X), 3)
    y = X @ [1, -1] if family.startswith(("huber", "quantile")) else np.exp(X @ [1, -1])
    assert_allclose(LinearRegressor(family=family).fit(X, y).coef_, [1, -1], 1e-7)


@pytest.mark.parametrize("rows", [200, 60_000])
@pytest.mark.parametrize("family", COUNTS)
def test_a_wild_row_without_events_does_not_overflow(rng, family, rows):
    X = rng.normal(size=(rows, 2))
    y = rng.poisson(rng.gamma(2, np.exp(X @ [0.5, -0.5])))
    tame = LinearRegressor(family=family).fit(X, y)
    wild = LinearRegressor(family=family).fit(np.vstack([X, [-1e9, 0]]), np.append(y, 0))
    assert_allclose(wild.coef_, tame.coef_, 1e-6)


@pytest.mark.parametrize("alpha", [0, 1e-3])
@pytest.mark.parametrize("family", ["poisson", "gamma", "tweedie:1.5"])
def test_a_wild_row_that_a_sample_misses_does_not_overflow(rng, family, alpha):
    X = rng.normal(size=(60_000, 2))
    y = rng.gamma(2, np.exp(X @ [0.5, -0.5]))
    X[7, 0], X[8, 1], y[7:9] = 500, 500, y.mean()
    model = LinearRegressor(family=family, alpha=alpha, standardize=False).fit(X, y)
    power = {"poisson": 1, "gamma": 2}.get(family, 1.5)
    mean = model.predict(X)
    assert_allclose((y - mean) * mean ** (1 - power) @ X / len(y), alpha * model.coef_, atol=1e-5)


@pytest.mark.parametrize("family", ["poisson", "gamma", "tweedie:1.5", "negative-binomial"])
def test_levels_whose_means_are_far_apart(rng, family):
    level = np.arange(200) % 4
    y = rng.gamma(5, 10.0 ** (3 * level))
    frame = pd.DataFrame({"level": pd.Categorical(level)})
    predicted = LinearRegressor(family=family).fit(frame, y).predict(frame)
    assert_allclose(predicted, pd.Series(y).groupby(level).transform("mean"), 1e-7)


@pytest.mark.parametrize("family", COUNTS)
def test_rows_without_events_that_have_no_optimum_are_named(rng, family):
    frame = pd.DataFrame({"x": rng.normal(size=90), "town": ["Ayr", "Ely", "Rye"] * 30})
    y = rng.poisson(2, 90) * (frame["town"] != "Ely")
    (notice,) = LinearRegressor(family=family).fit(frame, y).notices_
    assert re.search(r"Set aside.*'town'.*'Ely'", notice)
    with pytest.raises(SeparationError, match="'in_ely'"):
        LinearRegressor(family=family).fit(frame[["x"]].assign(in_ely=np.arange(90) % 3 == 1), y)
    assert LinearRegressor(family=family, alpha=0.01).fit(frame, y).predict(frame)[1] < 0.2
    with pytest.raises(DataError, match="only means above 0"):
        LinearRegressor(family=family, alpha=0.01).fit(frame, 0 * y)


@pytest.mark.parametrize("family", [*COUNTS, "gamma"])
def test_without_an_intercept_the_start_may_be_far_off(rng, family):
    x = rng.uniform(1, 2, (200, 1))
    y = rng.gamma(50, np.exp(12 * x[:, 0]) / 50)
    model = LinearRegressor(family=family, fit_intercept=False).fit(x, y)
    slope = model.run_.predictor.family.slope
    assert_allclose(model.coef_, optimize.brentq(lambda b: slope(y, b * x[:, 0]) @ x[:, 0], 5, 20))


def test_a_size_given_as_the_offset_is_explained(rng):
    frame = pd.DataFrame({"x": rng.normal(size=50), "people": rng.uniform(1e3, 1e5, 50)})
    with pytest.raises(SettingError, match=r"'people'.*exposure"):
        LinearRegressor(family="poisson", offset="people").fit(frame, rng.poisson(3, 50))


def test_many_rows_still_show_a_dependent_column(rng):
    X = rng.normal(size=(100_000, 2))
    with pytest.warns(UserWarning, match="dependent"):
        LinearRegressor(family="gamma").fit(X @ [[1, 0, 1], [0, 1, 1]], rng.gamma(2, size=len(X)))

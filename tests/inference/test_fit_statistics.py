"""`statistics_` against statsmodels."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import special

from tfregress import LinearClassifier, LinearRegressor
from tfregress.families.compound import log_density

pytestmark = pytest.mark.filterwarnings("ignore:The target varies more")
LOG = sm.families.links.Log()
TIGHT = {"tol": 1e-12, "tol_criterion": "params"}


def assert_has(model, **expected):
    assert {name: model.statistics_[name] for name in expected} == pytest.approx(expected, rel=1e-6)


def assert_like_glm(model, peer):
    assert_has(
        model,
        deviance=peer.deviance,
        null_deviance=peer.null_deviance,
        log_likelihood=peer.llf,
        aic=peer.aic,
        bic=peer.bic_llf,
        dispersion=peer.scale,
        pearson_dispersion=peer.pearson_chi2 / peer.df_resid,
        df_model=peer.df_model,
    )


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weighted", [False, True])
def test_least_squares(intercept, weighted):
    data = sm.datasets.longley.load()
    weight = np.linspace(0.3, 2, 16) if weighted else np.ones(16)
    peer = sm.WLS(data.endog, sm.add_constant(data.exog) if intercept else data.exog, weight).fit()
    assert_has(
        LinearRegressor(fit_intercept=intercept).fit(data.exog, data.endog, weight),
        rows=16,
        log_likelihood=peer.llf,
        deviance=peer.ssr,
        aic=peer.aic,
        bic=peer.bic,
        r2=peer.rsquared,
        adjusted_r2=peer.rsquared_adj,
        dispersion=peer.scale,
    )


@pytest.mark.parametrize(
    ("name", "family", "theirs"),
    [
        ("cpunish", "poisson", sm.families.Poisson()),
        ("randhie", "poisson", sm.families.Poisson()),
        ("scotland", "gamma", sm.families.Gamma(LOG)),
        ("fair", "tweedie:1.5", sm.families.Tweedie(LOG, 1.5)),
    ],
)
def test_statsmodels_own_sets(name, family, theirs):
    data = getattr(sm.datasets, name).load()
    model = LinearRegressor(family=family, cov_type="classic").fit(data.exog, data.endog)
    peer = sm.GLM(data.endog, sm.add_constant(data.exog), theirs).fit(**TIGHT)
    assert_like_glm(model, peer)
    assert_allclose(model.summary()["std_err"], peer.bse, 1e-6)


def test_claims_with_exposures(data_dir):
    claims = pd.read_csv(data_dir / "tables" / "car_claims.csv.gz")
    X, y = claims[["veh_value", "agecat", "exposure"]], claims["numclaims"]
    columns, years = sm.add_constant(X.drop(columns="exposure")), X["exposure"]
    model = LinearRegressor(family="poisson", exposure="exposure").fit(X, y)
    assert_like_glm(model, sm.GLM(y, columns, sm.families.Poisson(), exposure=years).fit(**TIGHT))
    assert model.notices_ == []
    model = LinearRegressor(family="negative-binomial", exposure="exposure").fit(X, y)
    peer = sm.NegativeBinomial(y, columns, exposure=years)
    peer = peer.fit([-1.6, 0, -0.1, 0.45], method="newton", tol=1e-12, disp=0)
    alpha = peer.params["alpha"]
    assert_has(model, log_likelihood=peer.llf, aic=peer.aic, bic=peer.bic, dispersion=alpha)
    fixed = sm.GLM(y, columns, sm.families.NegativeBinomial(alpha=alpha), exposure=years)
    assert_allclose(model.summary()["std_err"], fixed.fit(**TIGHT).bse, 1e-6)


def test_gamma_with_relative_weights(rng):
    X, weight = rng.normal(size=(200, 2)), rng.uniform(0.5, 3, 200)
    y = np.exp(X[:, 0]) * rng.gamma(weight) / weight
    peer = sm.GLM(y, sm.add_constant(X), sm.families.Gamma(LOG), var_weights=weight).fit(**TIGHT)
    model = LinearRegressor(family="gamma", cov_type="classic").fit(X, y, weight)
    assert_like_glm(model, peer)
    assert_allclose(model.summary()["std_err"], peer.bse, 1e-6)


@pytest.mark.parametrize("name", ["spector", "anes96"])
def test_classifiers(name):
    data = getattr(sm.datasets, name).load()
    peer = sm.MNLogit(data.endog, sm.add_constant(data.exog)).fit(disp=0, tol=1e-13)
    model = LinearClassifier(alpha=0).fit(data.exog, data.endog)
    assert_has(model, log_likelihood=peer.llf, aic=peer.aic, bic=peer.bic, r2=peer.prsquared)
    assert_has(model, null_deviance=-2 * peer.llnull, df_model=peer.df_model)


def test_a_ridge_counts_the_trace_of_its_hat_matrix(rng):
    X, y = rng.normal(size=(60, 5)), rng.normal(size=60)
    model = LinearRegressor(alpha=0.5, standardize=False).fit(X, y)
    squares = np.linalg.svd(X - X.mean(axis=0), compute_uv=False) ** 2
    trace, errors = np.sum(squares / (squares + 30)), model.predict(X) - y
    assert_has(model, df_model=trace, deviance=errors @ errors, r2=model.score(X, y))


@pytest.mark.parametrize("rows", [50, 5000])
@pytest.mark.parametrize("power", [1.1, 1.5, 1.9])
@pytest.mark.parametrize("dispersion", [0.05, 1, 30])
def test_tweedies_density_is_wrights_function(rng, rows, power, dispersion):
    y, shape = rng.lognormal(0, 1.5, rows), (2 - power) / (power - 1)
    rate, scale = (
        2 ** (2 - power) / dispersion / (2 - power),
        dispersion * (power - 1) * 2 ** (power - 1),
    )
    series = special.log_wright_bessel(shape, 0, rate * (y / scale) ** shape)
    expected, known = series - y / scale - np.log(y) - rate, np.isfinite(series)
    found = log_density(y, np.full(rows, 2.0), dispersion, power)
    assert_allclose(found[known], expected[known], rtol=1e-6, atol=1e-6)


def test_a_fitted_model_keeps_no_rows(rng):
    X = pd.DataFrame({"a": rng.normal(size=50_000), "g": np.arange(50_000) % 50})
    model = LinearRegressor(family="poisson", cluster="g").fit(X, rng.poisson(3, 50_000))
    saved = pickle.dumps(model)
    assert len(saved) < 50_000  # Less than a byte a row. The report's summaries take most of it.
    assert sum(value.byteswap().tobytes() in saved for value in X.a.to_numpy()[::50]) <= 2
    assert sum(value.tobytes() in saved for value in X.a.to_numpy()[::50]) <= 2
    assert_allclose(pickle.loads(saved).predict_interval(X[:5]), model.predict_interval(X[:5]))

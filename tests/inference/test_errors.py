"""Classic, robust and clustered errors, and joint tests, against statsmodels and glum."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from glum import GeneralizedLinearRegressor
from numpy.testing import assert_allclose
from scipy import special, stats

from tests.problems import correlated, target_for
from tfregress import LinearClassifier, LinearRegressor, TFRegressError, TFRegressWarning, load
from tfregress.families import Family

LOG = sm.families.links.Log()
GLMS = {
    "poisson": ("numclaims", sm.families.Poisson()),
    "gamma": ("claimcst0", sm.families.Gamma(LOG)),
    "tweedie:1.5": ("claimcst0", sm.families.Tweedie(LOG, 1.5)),
}


def dummies(frame):
    """The columns that an unpenalised fit estimates, under the names that it gives them."""
    columns = pd.get_dummies(frame, prefix_sep="=", drop_first=True, dtype=float)
    return columns.assign(intercept=1.0)[["intercept", *columns]].astype(float)


def assert_same_errors(model, names, covariance, rtol=1e-6):
    covariance, errors = np.asarray(covariance), np.sqrt(np.diag(covariance))
    assert_allclose(model.summary().loc[names, "std_err"], errors, rtol)
    scale = np.outer(errors, errors)
    assert_allclose(model.covariance_.loc[names, names] / scale, covariance / scale, atol=2 * rtol)


@pytest.fixture(scope="module")
def wages(data_dir):
    return pd.read_csv(data_dir / "tables" / "wage_panel.csv.gz").astype({"year": "category"})


@pytest.fixture(scope="module")
def claims(data_dir):
    return pd.read_csv(data_dir / "tables" / "car_claims.csv.gz")


@pytest.mark.parametrize("cov_type", ["classic", "HC0", "HC1", "HC2", "HC3"])
@pytest.mark.parametrize("weighted", [False, True])
def test_least_squares_on_wages(wages, cov_type, weighted):
    X, y = wages.drop(columns=["nr", "lwage"]), wages["lwage"]
    weight = 1 / (1.5 + wages["exper"]) if weighted else np.ones(len(y))
    model = LinearRegressor(cov_type=cov_type).fit(X, y, weight)
    kind = "nonrobust" if cov_type == "classic" else cov_type
    peer = sm.WLS(y, columns := dummies(X), weight).fit(cov_type=kind, use_t=True)
    assert_same_errors(model, list(columns), peer.cov_params())
    assert_allclose(model.summary().loc[list(columns), "p_value"], peer.pvalues, 1e-6)
    years = peer.f_test(np.eye(len(peer.params))[columns.columns.str.startswith("year")])
    assert_allclose(model.test_terms().loc["year"], [years.fvalue, 7, years.pvalue], 1e-6)


@pytest.mark.filterwarnings("ignore:These terms are linearly dependent")
@pytest.mark.parametrize("cov_type", [None, "HC0"])
def test_wages_clustered_by_person(wages, tmp_path, cov_type):
    X, y = wages.drop(columns="lwage"), wages["lwage"]
    model = LinearRegressor(cluster="nr", cov_type=cov_type).fit(X, y)
    options = {"groups": X["nr"], "use_correction": cov_type is None}
    columns = dummies(X.drop(columns="nr"))
    peer = sm.OLS(y, columns).fit(cov_type="cluster", cov_kwds=options, use_t=True)
    for one in (model, load(model.export(tmp_path / "m"))) if cov_type is None else [model]:
        assert_same_errors(one, list(columns), peer.cov_params())
        assert_allclose(one.summary().loc[list(columns), ["ci_low", "ci_high"]], peer.conf_int())
        assert one.test_terms().loc["union", "p_value"] == pytest.approx(peer.pvalues["union"])
        assert one.statistics_["clusters"] == 545


@pytest.mark.parametrize("family", GLMS)
@pytest.mark.parametrize("kind", ["nonrobust", "HC0", "cluster"])
def test_claims(claims, family, kind):
    target, theirs = GLMS[family]
    rows = claims[claims["clm"] == 1] if family == "gamma" else claims[::3]
    X, groups = rows[["veh_value", "agecat", "area", "exposure"]], np.arange(len(rows)) // 40
    settings = {"HC0": {"cov_type": "HC0"}, "cluster": {"cluster": "agent"}}
    settings = settings.get(kind, {"cov_type": "classic"})
    given = X.assign(agent=groups) if kind == "cluster" else X
    model = LinearRegressor(family=family, offset="exposure", **settings)
    model.fit(given.assign(exposure=np.log(X["exposure"])), rows[target])
    columns = dummies(X.drop(columns="exposure"))
    peer = sm.GLM(rows[target], columns, theirs, exposure=X["exposure"]).fit(
        tol=1e-12,
        tol_criterion="params",
        cov_type=kind,
        cov_kwds={"groups": groups} if kind == "cluster" else None,
    )
    assert_same_errors(model, list(columns), peer.cov_params())
    table = model.summary(ratios=True).loc[list(columns)]
    assert_allclose(table["ratio"], np.exp(peer.params), 1e-6)
    if family == "poisson" and kind != "cluster":
        assert_allclose(table[["ratio_low", "ratio_high"]], np.exp(peer.conf_int()), 1e-6)
        areas = np.eye(len(peer.params))[columns.columns.str.startswith("area")]
        test = peer.wald_test(areas, scalar=True)
        assert_allclose(model.test_terms().loc["area"], [test.statistic, 5, test.pvalue], 1e-6)


@pytest.mark.parametrize("family", ["poisson", "gamma"])
def test_hc1_is_glums_robust_covariance(rng, family):
    X = rng.normal(size=(300, 3))
    y = 1 + rng.poisson(np.exp(1 + X[:, 0] / 2))
    peer = GeneralizedLinearRegressor(family=family, alpha=0, gradient_tol=1e-12).fit(X, y)
    model = LinearRegressor(family=family, cov_type="HC1").fit(X, y)
    assert_allclose(model.covariance_, peer.covariance_matrix(X, y, robust=True), 1e-6)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(("cov_type", "power"), [("HC2", 0.5), ("HC3", 1)])
def test_leverage_of_a_classifier(rng, classes, cov_type, power):
    X = correlated(rng, 120, 2, mixed=False)
    y = target_for(rng, X, classes)
    model = LinearClassifier(alpha=0, cov_type=cov_type).fit(X, y)
    peer = sm.MNLogit(y, sm.add_constant(X)).fit(disp=0, tol=1e-13)
    bread, meat = peer.cov_params(), 0
    for x, label, chances in zip(sm.add_constant(X), y, peer.predict()[:, 1:], strict=True):
        rows = np.kron(np.eye(classes - 1), x)
        leverage = (np.diag(chances) - np.outer(chances, chances)) @ rows @ bread @ rows.T
        values, vectors = np.linalg.eig(np.eye(classes - 1) - leverage)
        residual = np.eye(classes)[label, 1:] - chances
        score = rows.T @ vectors @ (values**-power * np.linalg.solve(vectors, residual))
        meat += np.outer(score, score)
    assert_allclose(model.covariance_, bread @ meat @ bread, 1e-6)


def test_a_clustered_softmax(rng):
    X = pd.DataFrame(correlated(rng, 600, 2), columns=["a", "b"])
    y, groups = target_for(rng, X.to_numpy(), 3), rng.integers(0, 40, 600)
    X["kind"] = rng.choice(["u", "v", "w"], 600)
    model = LinearClassifier(alpha=0, cluster="firm").fit(X.assign(firm=groups), y)
    peer = sm.MNLogit(y, dummies(X).to_numpy()).fit(
        disp=0, tol=1e-13, cov_type="cluster", cov_kwds={"groups": groups}
    )
    assert_allclose(model.covariance_, peer.cov_params(), 1e-6)
    assert model.test_terms()["df"].tolist() == [2, 2, 4]


@pytest.mark.parametrize("family", ["gaussian", "gamma", "huber", "quantile:0.7"])
@pytest.mark.parametrize("errors", [{}, {"cov_type": "HC1"}, {"cov_type": "HC3"}, {"cluster": "g"}])
def test_counts_are_repeated_rows(rng, family, errors):
    X = pd.DataFrame({"a": rng.normal(size=150), "g": rng.integers(0, 30, 150)})
    y, counts = np.exp(X["a"] / 2) * rng.gamma(3, size=150), rng.integers(0, 4, 150)
    rows = np.arange(150).repeat(counts)
    model = LinearRegressor(family=family, weight_kind="counts", **errors)
    weighted = model.fit(X, y, counts).summary(), model.statistics_ | {"rows": len(rows)}
    model.fit(X.iloc[rows], y[rows])
    assert_allclose(weighted[0], model.summary(), 1e-6)
    assert weighted[1] == pytest.approx(model.statistics_)


def test_huber_has_the_errors_of_rlm():
    data = sm.datasets.stackloss.load()
    peer = sm.RLM(data.endog, sm.add_constant(data.exog)).fit(tol=1e-13, conv="coefs", maxiter=500)
    model = LinearRegressor(family="huber").fit(data.exog, data.endog)
    assert_allclose(model.summary()["std_err"], peer.bse, 1e-6)


def test_a_quantile_has_the_errors_of_quantreg(rng):
    x = rng.exponential(size=501)
    model = LinearRegressor(family="quantile:0.7").fit(x[:, None], x * (1 + rng.normal(size=501)))
    # From R: summary(rq(y ~ x, 0.7), se = "ker")
    assert_allclose(model.summary()["std_err"], [0.0699710812, 0.1332671382], 1e-7)


def test_a_quantiles_intervals_hold_when_the_spread_grows(rng):
    model, truth, held = LinearRegressor(family="quantile:0.75"), 1 + stats.norm.ppf(0.75), []
    for _ in range(200):
        x = rng.exponential(size=(600, 1))
        slope = model.fit(x, x[:, 0] + (0.3 + x[:, 0]) * rng.normal(size=600)).summary(0.9).iloc[1]
        held.append(slope["ci_low"] < truth < slope["ci_high"])
    assert 0.84 < np.mean(held) < 0.96


class LogCosh(Family):
    link = "identity"

    def loss(self, target, eta):
        import tensorflow as tf

        return tf.math.softplus(2 * (eta - target)) - (eta - target)


@pytest.mark.parametrize("clustered", [False, True])
def test_a_family_of_ones_own_gets_the_sandwich(rng, clustered):
    X = pd.DataFrame({"a": rng.normal(size=300), "g": np.arange(300) // 5})
    y = X["a"] + rng.standard_t(3, 300)
    settings = {"cluster": "g", "cov_type": "HC0"} if clustered else {}
    model = LinearRegressor(family=LogCosh(), **settings).fit(X if clustered else X[["a"]], y)
    rows, slope = dummies(X[["a"]]), np.tanh(model.predict(X[["a"]]) - y)
    bread, scores = np.linalg.inv(rows.T @ rows.mul(1 - slope**2, axis=0)), rows.mul(slope, axis=0)
    scores = scores.groupby(X["g"]).sum() if clustered else scores
    assert_allclose(model.covariance_, bread @ (scores.T @ scores) @ bread, 1e-6)
    assert "aic" not in model.statistics_


def test_a_polynomial_is_tested_by_column(rng):
    X = pd.DataFrame(rng.normal(5, 2, (200, 2)), columns=["a", "b"])
    model = LinearRegressor(degree=2).fit(X, y := X["a"] + rng.normal(size=200))
    a, b = X.to_numpy().T
    small = sm.OLS(y, np.c_[a**0, a, a * a]).fit()
    statistic, p_value, df = (
        sm.OLS(y, np.c_[small.model.exog, b, a * b, b * b]).fit().compare_f_test(small)
    )
    assert_allclose(model.test_terms().loc["b"], [statistic, df, p_value], 1e-8)


def test_overdispersed_counts_with_classic_errors_are_a_warning(rng):
    X = rng.normal(size=(2000, 1))
    y = rng.poisson(np.exp(1 + X[:, 0] / 2) * rng.gamma(1, size=2000))
    peer = sm.GLM(y, sm.add_constant(X), sm.families.Poisson()).fit()
    with pytest.warns(TFRegressWarning, match=f"is {peer.pearson_chi2 / 1998:.3g} .*HC1"):
        LinearRegressor(family="poisson", cov_type="classic").fit(X, y)
    robust = LinearRegressor(family="poisson", cov_type="HC1").fit(X, y)
    assert robust.notices_ == ["The standard errors are robust (sandwich, HC1)."]
    assert LinearRegressor(family="poisson").fit(X, rng.poisson(np.exp(X[:, 0]))).notices_ == []


def test_few_clusters(rng):
    X = pd.DataFrame({"kind": rng.choice(list("abcdef"), 90), "g": np.arange(90) % 3})
    with pytest.warns(TFRegressWarning, match="only 3 clusters"):
        model = LinearRegressor(cluster="g").fit(X, y := rng.normal(size=90))
    assert np.isnan(model.test_terms().loc["kind", "p_value"])
    row = model.summary().iloc[0]
    assert row["p_value"] == pytest.approx(2 * special.stdtr(2, -abs(row["statistic"])))
    with pytest.raises(TFRegressError, match="two clusters"):
        LinearRegressor(cluster="g").fit(X.assign(g=1), y)


def test_a_penalised_fit_says_why_it_has_no_tests(rng):
    model = LinearRegressor(alpha=0.1).fit(rng.normal(size=(30, 2)), rng.normal(size=30))
    with pytest.raises(TFRegressError, match="penalty"):
        model.test_terms()


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("errors", [{}, {"cov_type": "HC3"}, {"cluster": "g"}])
def test_a_wild_row_without_weight_changes_nothing(rng, errors):
    X = pd.DataFrame({"a": np.r_[1e6, rng.normal(size=99)], "g": np.arange(100) // 4})
    y = np.exp(X["a"].clip(upper=3)) * rng.gamma(3, size=100)
    model = LinearRegressor(family="gamma", **errors)
    expected = model.fit(X[1:], y[1:]).summary()
    assert_allclose(model.fit(X, y, X["a"] < 9).summary(), expected, 1e-6)


def test_a_level_within_one_cluster_has_no_error(rng):
    X = pd.DataFrame({"x": rng.normal(size=600), "g": np.arange(600) % 30})
    X["kind"], y = np.where(X.g == 7, "m", rng.choice(["b", "c"], 600)), rng.normal(size=600)
    model = LinearRegressor(cluster="g").fit(X, y)
    matrix = np.c_[np.ones(600), X.x, X.kind == "c"]
    peer = sm.OLS(y, np.c_[matrix, X.kind == "m"]).fit(cov_type="cluster", cov_kwds={"groups": X.g})
    assert_allclose(model.summary()["std_err"].dropna(), peer.bse[:3])
    assert np.isnan(model.summary().loc["kind=m", "p_value"])
    assert model.test_terms()["p_value"].isna().tolist() == [False, True]
    assert "within one cluster" in model.notices_[-1]
    model.fit(X.replace({"kind": {"m": "a"}}), y)
    assert model.summary()["std_err"].dropna().index.tolist() == ["x"]

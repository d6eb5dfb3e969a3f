"""Terms that the rows cannot tell apart, and optima that are far off or do not exist."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss

from tfregress import LinearClassifier, LinearRegressor, TFRegressError, TFRegressWarning, load


def labels_for(rng, signal, classes):
    noise = rng.gumbel(size=(len(signal), classes))
    return (np.outer(signal, range(classes)) + noise).argmax(axis=1)


def test_what_is_fixed_within_each_person_is_not_identified(data_dir, tmp_path):
    panel = pd.read_csv(data_dir / "tables" / "wage_panel.csv.gz")
    X = panel.drop(columns="lwage").astype({"nr": "category", "year": "category"})
    # Experience is the year less a constant for each person.
    with pytest.warns(TFRegressWarning, match="not identified.*'black', 'hisp', 'educ', 'exper'.$"):
        model = LinearRegressor().fit(X, panel["lwage"])
    table, varying = load(model.export(tmp_path / "m")).summary(), ["expersq", "married", "union"]
    assert table.loc[["black", "hisp", "educ"]].isna().all(axis=None)
    dummies = pd.get_dummies(X[[*varying, "nr", "year"]], drop_first=True, dtype=float)
    peer = sm.OLS(panel["lwage"], sm.add_constant(dummies)).fit(method="qr")
    expected = [peer.params[varying], peer.bse[varying]]
    assert_allclose(table.loc[varying, ["coef", "std_err"]].T, expected, rtol=1e-7)
    assert_allclose(model.predict(X), peer.fittedvalues, atol=1e-9)


@pytest.mark.parametrize("shops", [30, 4200])
def test_a_coarse_category_gives_way_to_a_fine_one(rng, shops):
    shop = np.arange(shops).repeat(4)
    frame = pd.DataFrame(
        {
            "region": np.where(shop % 3, "east", "west"),
            "floor": rng.normal(500, 90, shops)[shop],
            "price": rng.normal(size=len(shop)),
            "sale": np.arange(len(shop)) == 5,
            "shop": pd.Categorical(shop),
        }
    )
    y = frame["price"] + rng.normal(size=shops)[shop] + rng.normal(size=len(shop))
    with pytest.warns(TFRegressWarning, match="not identified.*: 'floor', 'region=west'.$"):
        model = LinearRegressor().fit(frame, y)
    within = frame[["price", "sale"]].astype(float).assign(y=y)
    within -= within.groupby(shop).transform("mean")
    expected = np.linalg.lstsq(within[["price", "sale"]], within["y"])[0]
    assert_allclose(model.coef_[:3], [0, *expected], rtol=1e-4)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("gap", [1e-5, 1e-6, 1e-7, 1e-8])
def test_nearly_equal_columns_reach_the_optimum(rng, classes, gap):
    u, v = rng.normal(size=(2, 1000))
    X, y = np.c_[u, u + gap * v], labels_for(rng, u + v, classes)
    model = LinearClassifier(alpha=0).fit(X, y)
    peer = sm.MNLogit(y, sm.add_constant(np.c_[u, v])).fit(disp=0, tol=1e-13)
    assert model.converged_
    assert log_loss(y, model.predict_proba(X)) == pytest.approx(-peer.llf / 1000, abs=1e-8)
    assert model.summary()["statistic"].iloc[-1] == pytest.approx(peer.tvalues[-1, -1], rel=1e-5)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "wild", [[999_999_999, 0], [-999_999_999, 0], [1e15, 0], [999_999_999, 999_999_999]]
)
def test_a_code_for_missing_leaves_the_slope_of_the_other_rows(rng, classes, wild):
    X = rng.normal(size=(299, 2))
    y = labels_for(rng, X.sum(axis=1), classes)
    model = LinearClassifier(alpha=0).fit([*X, wild], [*y, (classes - 1) * (wild[0] > 0)])
    peer = sm.MNLogit(y, sm.add_constant(X)).fit(disp=0, tol=1e-13)
    found = model.summary().dropna()[["coef", "std_err"]].T
    assert_allclose(found, [peer.params.T.ravel(), peer.bse.T.ravel()], rtol=1e-6)
    assert_allclose(model.predict_proba(X), peer.predict(), atol=1e-7)


def test_a_code_for_missing_leaves_a_quadratic_as_it_was(rng):
    x = rng.normal(size=299)
    y = labels_for(rng, x + x**2, 2)
    model = LinearClassifier(degree=2, alpha=0).fit(np.r_[x, 999_999_999][:, None], [*y, 1])
    peer = sm.Logit(y, x[:, None] ** [0, 1, 2]).fit(disp=0, tol=1e-13)
    assert_allclose(model.summary()[["coef", "std_err"]].T, [peer.params, peer.bse], rtol=1e-6)


def test_a_model_with_nothing_to_estimate():
    with pytest.warns(TFRegressWarning, match="constant"):
        model = LinearClassifier(alpha=0, fit_intercept=False).fit(np.zeros((4, 1)), [0, 1, 1, 1])
    assert_allclose(model.predict_proba([[0]]), 0.5)


def test_an_outlier_on_the_wrong_side_still_counts(rng):
    x = rng.normal(size=299)
    x, y = np.r_[x, 999_999_999], np.r_[labels_for(rng, x, 2), 0]
    model = LinearClassifier(alpha=0).fit(x[:, None], y)
    residuals = model.predict_proba(x[:, None])[:, 1] - y
    assert_allclose([residuals.sum(), x @ residuals], 0, atol=1e-6)


def test_levels_without_a_bad_loan_are_named(data_dir):
    loans = pd.read_csv(data_dir / "tables" / "lending.csv.gz")
    X, y = loans.iloc[:, :-1], loans.iloc[:, -1]
    states = sorted(set(X["addr_state"]) - set(X["addr_state"][y == "bad"]))
    assert len(states) == 7
    with pytest.raises(TFRegressError, match=f"'addr_state'.*'bad'.*{str(states)[1:-1]}"):
        LinearClassifier(alpha=0).fit(X, y)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_numeric_column_that_separates_is_named(rng, classes):
    frame = pd.DataFrame(rng.normal(size=(300, 3)), columns=["a", "b", "c"])
    y = labels_for(rng, frame["a"], classes)
    frame["refund"] = (y == 1) * (rng.random(300) < 0.1) * rng.uniform(5, 90, 300)
    with pytest.raises(TFRegressError, match=r"separable.* by 'refund'\."):
        LinearClassifier(alpha=0).fit(frame, y)

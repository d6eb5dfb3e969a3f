"""A monotone fit is the constrained optimum, as SciPy and scikit-learn find it."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import interpolate, optimize, sparse
from sklearn.isotonic import isotonic_regression
from sklearn.model_selection import KFold

from tests.monotone_tables import GRADES, target, turning
from tests.teams import coef_on_workers
from tfregress import LinearClassifier, LinearRegressor
from tfregress.errors import DataError, SeparationError

pytestmark = pytest.mark.filterwarnings("ignore::tfregress.TFRegressWarning")

DIRECTIONS = {"a": 1, "b": 1, "grade": 1}


def stepwise_design(X):
    """Return columns whose coefficients are the steps, and which of those may not be negative."""
    steps = X.grade.cat.codes.to_numpy()[:, None] >= np.arange(1, len(GRADES))
    design = np.column_stack([np.ones(len(X)), X.c, X.town == "v", X.town == "w", X.a, X.b, steps])
    return design.astype(float), np.r_[np.full(4, -np.inf), np.zeros(6)]


def linear_predictor(model, X):
    return model.explain(X).sum(axis=1).to_numpy()


def test_least_squares_with_weights_and_an_offset(rng):
    X, eta = turning(rng)
    y, weight, shift = eta + rng.normal(size=300), rng.uniform(0, 2, 300), rng.normal(size=300)
    model = LinearRegressor(monotonic_cst=DIRECTIONS, offset="shift")
    model.fit(X.assign(shift=shift), y + shift, weight)
    design, lowest = stepwise_design(X)
    root = np.sqrt(weight)
    best = optimize.lsq_linear(design * root[:, None], y * root, (lowest, np.inf), "bvls")
    assert_allclose(model.predict(X.assign(shift=0)), design @ best.x, atol=1e-10)
    coef = model.summary().coef
    assert coef["b"] == 0
    assert coef["grade=fair"] == coef["grade=good"]
    assert model.statistics_["deviance"] == pytest.approx(2 * best.cost)
    assert model.statistics_["df_model"] == np.count_nonzero(best.x) - 1


LOSSES = {
    "binomial": lambda y, eta, _: np.logaddexp(0, eta) - y * eta,
    "poisson": lambda y, eta, _: np.exp(eta) - y * eta,
    "gamma": lambda y, eta, _: y * np.exp(-eta) + eta,
    "tweedie:1.5": lambda y, eta, _: 2 * y * np.exp(-eta / 2) + 2 * np.exp(eta / 2),
    "huber": lambda y, eta, family: sm.robust.norms.HuberT(1.345 * family.scale).rho(y - eta),
}


@pytest.mark.parametrize("family", LOSSES)
def test_smooth_losses_against_slsqp(rng, family):
    X, eta = turning(rng)
    y = target(rng, eta, family)
    if family == "binomial":
        model = LinearClassifier(alpha=0, monotonic_cst=DIRECTIONS).fit(X, y)
    else:
        model = LinearRegressor(family=family, monotonic_cst=DIRECTIONS).fit(X, y)
    design, lowest = stepwise_design(X)

    def loss(eta):
        return LOSSES[family](y, eta, model.run_.predictor.family).mean()

    best = optimize.minimize(
        lambda coef: loss(design @ coef),
        np.zeros(10),
        method="SLSQP",
        bounds=optimize.Bounds(lowest),
        tol=1e-15,
    )
    assert model.converged_
    assert loss(linear_predictor(model, X)) <= best.fun + 1e-13
    assert_allclose(linear_predictor(model, X), design @ best.x, atol=1e-4)


@pytest.mark.parametrize("rows", [300, 8000])
def test_a_quantile_against_linprog(rng, rows):
    X, eta = turning(rng, rows)
    y = eta + rng.standard_t(3, rows)
    model = LinearRegressor(family="quantile:0.8", monotonic_cst=DIRECTIONS).fit(X, y)
    design, _ = stepwise_design(X)
    # The dual: each row's slope is in a range, and no step that may grow would gain by it.
    best = optimize.linprog(
        -y, design.T[4:], np.zeros(6), design.T[:4], np.zeros(4), bounds=(-0.2, 0.8)
    )
    errors = y - model.predict(X)
    assert np.maximum(0.8 * errors, -0.2 * errors).sum() == pytest.approx(-best.fun, rel=1e-9)
    assert model.summary().coef["b"] == 0


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("way", [1, -1])
def test_penalties_against_slsqp(rng, l1_ratio, way):
    X, eta = turning(rng)
    y = eta + rng.normal(0, 0.5, 300)
    directions = {"a": way, "b": 1, "grade": way}
    model = LinearRegressor(alpha=0.01, l1_ratio=l1_ratio, standardize=False)
    model.set_params(monotonic_cst=directions).fit(X, y)
    design = pd.get_dummies(X, dtype=float)
    centred = (design - design.mean()).to_numpy()
    own = np.eye(11)
    rows = np.vstack([way * own[0], own[1], way * np.diff(own[3:8], axis=0)])
    split = np.hstack([own, -own])

    def objective(parts):
        coef = split @ parts
        penalty = l1_ratio * parts.sum() + (1 - l1_ratio) * coef @ coef / 2
        return np.mean((centred @ coef + y.mean() - y) ** 2) / 2 + 0.01 * penalty

    best = optimize.minimize(
        objective,
        np.zeros(22),
        method="SLSQP",
        bounds=optimize.Bounds(0),
        constraints=optimize.LinearConstraint(rows @ split, 0),
        tol=1e-15,
    )
    assert model.run_.record.metrics["loss"] == pytest.approx(best.fun, rel=1e-9)
    assert_allclose(model.predict(X), centred @ split @ best.x + y.mean(), atol=1e-4)
    assert (rows @ model.coef_ >= 0).all()


@pytest.mark.parametrize("columns", [["a", "b", "c"], ["a", "b", "grade"]])
def test_cross_validation_scores_constrained_fits(rng, columns):
    X, eta = turning(rng, 120)
    X, y = X[columns], eta + rng.normal(0, 0.5, 120)
    folds = list(KFold(3).split(X))
    directions = dict.fromkeys(columns, 1)
    model = LinearRegressor(alpha="cv", folds=folds, monotonic_cst=directions).fit(X, y)
    fixed = LinearRegressor(alpha=model.alpha_, monotonic_cst=directions)
    errors = [
        y[held] - fixed.fit(X.iloc[kept], y[kept]).predict(X.iloc[held]) for kept, held in folds
    ]
    assert model.cv_results_.loss.min() == pytest.approx(np.mean(np.square(errors)) / 2, rel=1e-5)
    assert_allclose(model.coef_, fixed.fit(X, y).coef_, atol=1e-9)
    assert (model.path_["b"] == 0).all()


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_a_path_that_meets_a_constraint_on_its_way(rng, l1_ratio):
    a = rng.normal(size=200)
    X = np.column_stack([a, a + rng.normal(size=200)])
    y = X @ [2, -0.4] + rng.normal(0, 0.3, 200)
    settings = {"alpha": "cv", "l1_ratio": l1_ratio, "random_state": 0}
    held = LinearRegressor(monotonic_cst=[1, 1], **settings).fit(X, y).path_
    free = LinearRegressor(**settings).fit(X, y).path_
    is_feasible = free.x2 >= 0
    assert 5 < is_feasible.sum() < len(free) - 5
    assert_allclose(held[is_feasible], free[is_feasible], atol=1e-6)
    assert (held.x2[~is_feasible] == 0).all()
    for alpha in held.index[~is_feasible][::10]:
        alone = LinearRegressor(alpha=alpha, l1_ratio=l1_ratio).fit(X[:, :1], y)
        assert held.x1[alpha] == pytest.approx(alone.coef_[0], abs=1e-6)


@pytest.mark.parametrize("family", ["gaussian", "poisson", "gamma", "binomial"])
@pytest.mark.parametrize("formula", ["grade", "bands(rank, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11)"])
@pytest.mark.parametrize("way", [1, -1])
def test_one_ordered_column_is_isotonic_regression(rng, family, formula, way):
    rank = rng.integers(0, 12, 900)
    y = target(rng, way * np.sin(rank) / 2 + way * (rank - 6) / 12, family)
    names = list("lkjihgfedcba")
    X = pd.DataFrame({"rank": rank, "grade": pd.Categorical.from_codes(rank, names, ordered=True)})
    settings = {"formula": formula, "alpha": 0, "monotonic_cst": {"grade": way, "rank": way}}
    if family == "binomial":
        means = LinearClassifier(**settings).fit(X, y).predict_proba(X)[:, 1]
    else:
        means = LinearRegressor(family=family, **settings).fit(X, y).predict(X)
    counts = np.bincount(rank)
    best = isotonic_regression(
        np.bincount(rank, y) / counts, sample_weight=counts, increasing=way > 0
    )
    assert_allclose(means, best[rank], rtol=1e-9)
    assert len(np.unique(means)) == len(np.unique(best)) < 12


def test_a_spline_against_bounded_least_squares(rng):
    X, eta = turning(rng)
    y = eta + rng.normal(0, 0.3, 300) + 5
    model = LinearRegressor(formula="s(a, k=10) + b", monotonic_cst={"a": 1}).fit(X, y)
    term = model.run_.predictor.basis.terms[-1]
    knots = term.axes[0].knots
    before = knots[0] - (knots[1] - knots[0]) * np.array([3, 2, 1])
    after = knots[-1] + (knots[-1] - knots[-2]) * np.array([1, 2, 3])
    splines = interpolate.BSpline.design_matrix(X.a, np.r_[before, knots, after], 3).toarray()
    totals = np.tri(12)
    design = np.column_stack([X.b, splines @ totals])
    penalty = np.sqrt(300 * term.ridge)[:, None] * np.linalg.solve(term.axes[0].modes, totals)[1:]
    stacked = np.vstack([design, np.pad(penalty, [(0, 0), (1, 0)])])
    lowest = np.r_[-np.inf, -np.inf, np.zeros(11)]
    best = optimize.lsq_linear(stacked, np.r_[y, np.zeros(11)], (lowest, np.inf), "bvls")
    assert_allclose(model.predict(X), design @ best.x, atol=1e-8)

    moving = best.active_mask == 0
    assert not moving.all()
    hat = design[:, moving] @ np.linalg.pinv(stacked[:, moving])[:, :300]
    assert model.edf_.sum() == pytest.approx(np.trace(hat) - 2, rel=1e-6)


@pytest.mark.parametrize("family", ["gaussian", "gamma", "quantile:0.371"])
@pytest.mark.parametrize("formula", [None, "s(a) + b + town"])
def test_constraints_that_do_not_bind_change_nothing(rng, family, formula):
    X, _ = turning(rng)
    y = target(rng, X.a / 3 - X.b / 2, family)
    X = X[["a", "b", "town"]]
    free = LinearRegressor(family=family, formula=formula).fit(X, np.log(y) + 9)
    held = LinearRegressor(family=family, formula=formula, monotonic_cst=[1, -1, 0])
    held.fit(X, np.log(y) + 9)
    assert_allclose(held.predict(X), free.predict(X), rtol=1e-6)
    assert_allclose(held.summary().std_err, free.summary().std_err, rtol=0.02)
    assert held.notices_ == free.notices_


def test_errors_take_no_credit_for_the_constraints(rng):
    X, eta = turning(rng)
    X, y = X[["a", "b"]], eta + rng.normal(size=300)
    model = LinearRegressor(monotonic_cst={"b": 1}).fit(X, y)
    without = sm.OLS(y, sm.add_constant(X.a)).fit()
    unscaled = sm.OLS(y, sm.add_constant(X)).fit().normalized_cov_params
    assert_allclose(model.summary().std_err, np.sqrt(without.scale * np.diag(unscaled)))
    assert model.summary().p_value["b"] == 1
    assert model.statistics_["aic"] == pytest.approx(without.aic)
    assert "move the wrong way: 'b'." in model.notices_[0]


@pytest.mark.parametrize(
    ("levels", "alpha"), [(200, 0), (200, 1e-3), (1200, 0), (4500, 0), (4500, 1e-3)]
)
@pytest.mark.parametrize("family", ["gaussian", "gamma"])
def test_wide_models_equal_the_free_fit_without_the_held_slope(rng, levels, alpha, family):
    if (levels, family) == (1200, "gamma"):
        levels = 400
    X, eta = turning(rng, 3 * levels)
    X = X[["a", "b"]].assign(shop=pd.Categorical(np.arange(len(X)) % levels))
    y = target(rng, eta, family)
    model = LinearRegressor(family=family, alpha=alpha, monotonic_cst={"a": 1, "b": 1}).fit(X, y)
    without = LinearRegressor(family=family, alpha=alpha).fit(X.drop(columns="b"), y)
    assert model.converged_
    assert model.coef_[1] == 0
    assert_allclose(model.predict(X), without.predict(X), rtol=1e-3, atol=1e-4)


def test_many_rows_and_a_sparse_matrix(rng):
    X = sparse.random_array((40_000, 6), density=0.3, rng=rng, format="csr")
    y = X @ [2, -2, 1, -1, 1, 0.5] + rng.logistic(size=40_000) > 0
    model = LinearClassifier(alpha=0, monotonic_cst=[1, 1, 0, 0, -1, 1]).fit(X, y)
    kept = [0, 2, 3, 5]
    without = sm.Logit(y, sm.add_constant(X[:, kept].toarray())).fit(disp=0)
    assert_allclose(model.coef_[0, kept], without.params[1:], rtol=1e-8)
    assert_array_equal(model.coef_[0, [1, 4]], 0)


def test_a_constant_column_has_nothing_to_hold(rng):
    X = rng.normal(size=(400, 150))
    X[:, 0] = 1
    y = X[:, 1] + rng.normal(size=400) > 0
    held = LinearClassifier(monotonic_cst={0: 1}).fit(X, y)
    assert_allclose(held.coef_, LinearClassifier().fit(X, y).coef_, atol=1e-6)


def test_a_lasso_that_is_too_wide_is_refused(rng):
    X = sparse.random_array((50, 5000), density=0.1, rng=rng, format="csr")
    with pytest.raises(DataError, match="monotone lasso takes at most 4,096"):
        LinearRegressor(alpha=0.1, l1_ratio=1, monotonic_cst={0: 1}).fit(X, rng.normal(size=50))


def test_a_constraint_can_give_separable_rows_an_optimum():
    x = np.arange(20.0)[:, None]
    held = LinearClassifier(alpha=0, monotonic_cst=[-1]).fit(x, x[:, 0] >= 15)
    assert_allclose(held.predict_proba(x)[:, 1], 0.25)
    with pytest.raises(SeparationError, match="x1"):
        LinearClassifier(alpha=0, monotonic_cst=[1]).fit(x, x[:, 0] >= 15)


@pytest.mark.parametrize("formula", ["C(rank)", "bands(rank, 1, 2, 3, 4)"])
def test_only_the_lowest_levels_without_events_are_set_aside(formula):
    X = pd.DataFrame({"rank": np.repeat(np.arange(5), [5, 200, 50, 50, 50])})
    y = np.array([0, 0, 2, 0, 3])[X["rank"]]
    model = LinearRegressor(family="poisson", formula=formula, monotonic_cst=[1]).fit(X, y)
    rates = model.predict(pd.DataFrame({"rank": range(5)}))
    assert_allclose(rates[2:], [1, 1, 3])
    assert 0 < rates[0] <= rates[1] < 0.01
    assert any("Set aside 2 level(s)" in notice for notice in model.notices_)


@pytest.mark.parametrize("family", ["gaussian", "gamma", "quantile:0.6"])
def test_workers_find_the_same_optimum(rng, family):
    X, eta = turning(rng)
    X, y = X[["a", "b", "c"]].to_numpy(), target(rng, eta, family)
    model = LinearRegressor(family=family, monotonic_cst=[1, 1, 0]).fit(X, y)
    assert model.coef_[1] == 0
    assert_allclose(coef_on_workers(model, X, y), [model.coef_] * 3, atol=1e-7)


@pytest.mark.parametrize("family", ["gaussian", "gamma"])
def test_many_ordered_levels_are_isotonic_regression(rng, family):
    y = target(rng, np.linspace(0, 3, 200) + np.sin(np.arange(200) / 9), family)
    X = pd.DataFrame({"rank": pd.Categorical(range(200), ordered=True)})
    model = LinearRegressor(family=family, monotonic_cst=[1]).fit(X, y)
    assert_allclose(model.predict(X), isotonic_regression(y), rtol=1e-8)

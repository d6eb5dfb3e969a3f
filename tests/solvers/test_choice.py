"""`choose` is the one dispatch, and any solver that fits a problem can be passed in its place."""

import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge

from tfregress import LinearRegressor
from tfregress.solvers.choice import choose
from tfregress.solvers.lasso.proximal import proximal
from tfregress.solvers.least_squares import least_squares
from tfregress.solvers.newton.quasi_newton import quasi_newton
from tfregress.solvers.solve import solve


@pytest.fixture
def posed(monkeypatch):
    """Return the first problem that a fit hands to the solvers."""
    problems = []

    def spy(problem):
        problems.append(problem)
        return choose(problem)

    def pose(X, y, **settings):
        with monkeypatch.context() as patch:
            patch.setattr("tfregress.solvers.solve.choose", spy)
            LinearRegressor(**settings).fit(X, y)
        return problems[0]

    return pose


@pytest.mark.parametrize(
    ("settings", "name"),
    [
        ({}, "least_squares"),
        ({"alpha": 0.1}, "least_squares"),
        ({"alpha": 0.1, "l1_ratio": 0.5}, "proximal"),
        ({"family": "poisson"}, "maximum_likelihood"),
        ({"family": "poisson", "alpha": 0.1}, "quasi_newton"),
        ({"family": "huber"}, "m_estimate"),
        ({"family": "quantile:0.3"}, "quantile"),
    ],
    ids=str,
)
def test_the_solver_follows_the_family_and_the_penalty(posed, rng, settings, name):
    problem = posed(rng.normal(size=(80, 3)), rng.poisson(9, 80), **settings)
    assert choose(problem).__name__ == name


@pytest.mark.parametrize("solver", [least_squares, quasi_newton, proximal])
def test_each_solver_finds_scikit_learns_ridge(posed, rng, solver):
    X, y = rng.normal(3, 2, (80, 4)), rng.normal(size=80)
    coef = solve(posed(X, y, alpha=0.1, standardize=False), solver=solver).in_own_units()[:, 0]
    peer = Ridge(alpha=0.1 * 80).fit(X, y)
    assert_allclose(coef, [peer.intercept_, *peer.coef_], 1e-6)

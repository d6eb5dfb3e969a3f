"""Each family's closed forms against the tape, and a new family against statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import tensorflow as tf
from numpy.testing import assert_allclose
from scipy import special, stats
from sklearn.linear_model import PoissonRegressor

from tfregress import LinearRegressor
from tfregress.families import Binomial, Family, Gaussian, Multinomial
from tfregress.families.arrays import functions_for

FAMILIES = [Gaussian(), Binomial(), Multinomial(4)]


def rows_for(family, rng):
    eta = family.eta(rng.normal(size=(30, family.outputs)) * np.geomspace(0.1, 300, 30)[:, None])
    return rng.integers(0, max(family.outputs, 2), 30).astype(np.int32), eta


@pytest.mark.parametrize("family", FAMILIES, ids=repr)
def test_slope_and_curvature_equal_the_tapes(rng, family):
    target, eta = rows_for(family, rng)
    columns = tf.constant(eta.reshape(30, -1))
    with tf.GradientTape(persistent=True) as outer:
        outer.watch(columns)
        with tf.GradientTape() as inner:
            inner.watch(columns)
            losses = family.loss(tf.constant(target), family.eta(columns))
        slopes = inner.gradient(losses, columns)
    hessians = outer.batch_jacobian(slopes, columns, experimental_use_pfor=False).numpy()

    assert_allclose(family.loss(target, eta), losses, rtol=1e-12, atol=1e-14)
    assert_allclose(family.slope(target, eta).reshape(30, -1), slopes, atol=1e-14)
    diagonal = np.eye(family.outputs, dtype=bool)
    assert_allclose(
        family.curvature(target, eta).reshape(30, -1), hessians[:, diagonal], atol=1e-14
    )
    ties = family.coupling(eta).reshape(30, -1)
    assert_allclose(
        (-ties[:, None] * ties[..., None])[:, ~diagonal], hessians[:, ~diagonal], 0, 1e-14
    )
    root = family.curvature_root(target, eta)
    assert_allclose(root.mT @ root, hessians, atol=1e-14)


def test_the_losses_are_negative_log_likelihoods(rng):
    target, eta = rng.integers(0, 2, 9), rng.normal(size=(9, 3))
    first = eta[:, 0].copy()
    assert_allclose(
        Gaussian().loss(target, first), stats.norm.logpdf(0) - stats.norm.logpdf(target, first)
    )
    assert_allclose(
        Binomial().loss(target, first), -stats.bernoulli.logpmf(target, special.expit(first))
    )
    assert_allclose(
        Multinomial(3).loss(target, eta), -special.log_softmax(eta, 1)[range(9), target]
    )


@pytest.mark.parametrize("family", FAMILIES, ids=repr)
def test_the_start_is_the_best_constant(rng, family):
    target, _ = rows_for(family, rng)
    mean = np.array([target.mean()]) if family.quadratic else np.bincount(target) / 30
    eta = family.eta(np.tile(family.start(mean), (30, 1)))
    assert_allclose(family.slope(target, eta).sum(axis=0), 0, atol=1e-13)


class Poisson(Family):
    link = "log"
    lowest_mean = 0.0

    def loss(self, target, eta):
        return functions_for(eta).exp(eta) - target * (eta + 1) + special.xlogy(target, target)

    def slope(self, target, eta):
        return np.exp(eta) - target

    def curvature(self, target, eta):
        return np.exp(eta)

    def start(self, mean):
        return np.log(mean)


def test_a_new_family_needs_nothing_from_the_solvers(rng, monkeypatch):
    monkeypatch.setattr("tfregress.estimators.fitting.family_for", lambda schema: Poisson())
    X = rng.normal(size=(300, 3))
    counts = rng.poisson(np.exp(X @ [0.5, -0.3, 0]))
    peer = sm.GLM(counts, sm.add_constant(X), sm.families.Poisson()).fit(tol=1e-13)
    table = LinearRegressor().fit(X, counts).summary()
    assert_allclose(table[["coef", "std_err"]].T, [peer.params, peer.bse], rtol=1e-6)

    ridge = PoissonRegressor(alpha=0.1, solver="newton-cholesky", tol=1e-12).fit(X, counts)
    assert_allclose(
        LinearRegressor(alpha=0.1, standardize=False).fit(X, counts).coef_, ridge.coef_, 1e-7
    )
    lasso = LinearRegressor(alpha="cv", l1_ratio=1).fit(pd.DataFrame(X), counts)
    assert_allclose(lasso.coef_, peer.params[1:], atol=0.1)

"""Each family's closed forms against the tape."""

import json
from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from scipy import special, stats

from tfregress.errors import SettingError
from tfregress.families import NAMES, Binomial, Gaussian, Multinomial, as_family, family_from_json
from tfregress.families.tape import Tape
from tfregress.rows.block import Block
from tfregress.rows.source import Source

AMOUNTS = [*map(as_family, [*NAMES, "tweedie:1.05", "tweedie:3", "quantile:0.9"])]
AMOUNTS += [as_family(name).with_nuisance(0.03) for name in ("huber", "negative-binomial")]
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


def amounts_for(family, rng):
    target = rng.poisson(2, 50) * rng.lognormal(size=50)
    return np.where(family.allows(target), target, 1), rng.normal(size=50) * np.geomspace(
        0.1, 6, 50
    )


@pytest.mark.parametrize("family", AMOUNTS, ids=repr)
def test_closed_forms_equal_the_tapes(rng, family):
    rows, tape = amounts_for(family, rng), Tape(family.loss, family.name)
    assert_allclose(family.loss_and_slope(*rows), tape(*rows), 1e-9, 1e-12)
    assert_allclose((family.numpy_loss(*rows), family.slope(*rows)), tape(*rows), 1e-9, 1e-12)
    if not family.kink:
        assert_allclose(family.curvature(*rows), tape.curvature(*rows), 1e-8, 1e-12)
    assert_allclose(family.mean(tf.constant(rows[1])), family.mean(rows[1]))


@pytest.mark.parametrize("family", AMOUNTS, ids=repr)
def test_the_best_shift_has_the_least_loss(rng, family):
    (target, eta), weight = amounts_for(family, rng), rng.uniform(size=50)
    block = replace(Block.of(np.empty((50, 0)), target), offset=eta / 4, weight=weight)
    best = eta / 4 + family.best_shift(Source.of_block(block))
    lower, at, higher = (weight @ family.loss(target, best + move) for move in (-1e-4, 0, 1e-4))
    assert lower > at < higher


@pytest.mark.parametrize("family", AMOUNTS + FAMILIES, ids=repr)
def test_json_keeps_a_family_with_its_estimates(family):
    assert family_from_json(json.loads(json.dumps(family.to_json()))) == family


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("possion", "'poisson'"),
        ("binomial", "must be"),
        (3, "must be"),
        ("poisson:2", "takes no number"),
        ("quantile:high", "a number after"),
        ("quantile:90", "between 0 and 1"),
        ("quantile:nan", "between 0 and 1"),
        ("tweedie:2", "'gamma'"),
        ("huber:0", "above 0"),
    ],
)
def test_a_bad_family_is_explained(spec, message):
    with pytest.raises(SettingError, match=message):
        as_family(spec)

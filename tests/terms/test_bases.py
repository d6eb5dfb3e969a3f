"""The axes, the tally that places their knots, and products with a rotated matrix."""

import functools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import interpolate, sparse

from tfregress.linalg.design_matrix import Columns, DesignMatrix
from tfregress.linalg.rotated import Rotated, Rotation
from tfregress.linalg.scaling import Scaling
from tfregress.terms.axes import Curve, Cycle
from tfregress.terms.learning import Tally

seeds = st.integers(0, 10**6)


def columns(axis, x):
    positions, cells = axis.cells(x)
    whole = np.zeros((len(x), axis.modes.shape[0]))
    np.put_along_axis(whole, positions, cells, axis=1)
    return whole @ axis.modes


def assert_same_span(ours, theirs):
    for one, other in [(ours, theirs), (theirs, ours)]:
        assert_allclose(one @ np.linalg.lstsq(one, other)[0], other, atol=1e-8)


@given(seeds, st.integers(4, 15), st.integers(1, 3))
def test_a_curve_spans_scipys_splines(seed, count, degree):
    knots = np.cumsum(np.random.default_rng(seed).uniform(0.1, 3, count))
    x = np.linspace(knots[0], knots[-1], 2000)
    theirs = interpolate.BSpline.design_matrix(x, np.pad(knots, degree, "edge"), degree)
    assert_same_span(columns(Curve.through(knots, degree), x), theirs.toarray())


def test_a_cycle_spans_scipys_periodic_splines():
    x, knots = np.linspace(-20, 30, 500), np.linspace(0, 7, 9)
    theirs = interpolate.CubicSpline(knots, np.eye(8)[np.arange(9) % 8], bc_type="periodic")
    assert_same_span(columns(Cycle.of_period(7.0, 8), x), theirs(x))


@given(st.lists(st.floats(width=64, allow_infinity=False), max_size=60), st.integers(2, 40), seeds)
def test_a_tally_does_not_depend_on_order_or_blocks(numbers, most, seed):
    rng, numbers = np.random.default_rng(seed), np.array(numbers)
    weight = rng.integers(0, 4, len(numbers)).astype(float)
    whole = Tally.of(numbers, weight, most)
    blocks = np.split(rng.permutation(len(numbers)), np.sort(rng.integers(0, 60, 3)))
    merged = functools.reduce(Tally.merge, (Tally.of(numbers[b], weight[b], most) for b in blocks))
    for ours, theirs in zip(merged, whole, strict=True):
        assert_array_equal(ours, theirs)
    known = (weight > 0) & ~np.isnan(numbers)
    assert len(whole.values) <= most
    assert whole.weights.sum() == weight[known].sum()
    if len(distinct := np.unique(numbers[known])) <= most:
        assert_array_equal(whole.values, distinct)


@pytest.mark.parametrize("offset", [0, 1e9])
def test_a_rounded_tally_keeps_the_quantiles_and_the_ends(rng, offset):
    numbers = offset + rng.lognormal(size=20_000)
    knots = Tally.of(numbers, np.ones(len(numbers)), 2048).quantiles(11)
    assert (knots[0], knots[-1]) == (numbers.min(), numbers.max())
    assert_allclose((numbers < knots[:, None]).mean(axis=1), np.linspace(0, 1, 11), atol=0.01)


def test_a_spike_leaves_knots_for_the_other_values(rng):
    numbers = np.append(np.zeros(99_000), rng.normal(size=1000))
    assert len(Tally.of(numbers, np.ones(len(numbers)), 2048).quantiles(12)) >= 11


@given(seeds)
def test_a_rotated_matrix_multiplies_as_its_dense_form(seed):
    rng, count = np.random.default_rng(seed), 30
    first, second = rng.normal(size=(4, 3)), sparse.random_array((5, 4), density=0.6, rng=rng)
    kept = np.flatnonzero(np.append(rng.random(11) < 0.7, True))
    positions = np.sort(np.argsort(rng.random((count, 20)))[:, :3]).astype(np.int32)
    stored = rng.dirichlet([1, 1, 1], count).ravel(), positions.ravel(), np.arange(count + 1) * 3
    cells = sparse.csr_array(stored, (count, 20))
    scaling = Scaling(rng.normal(size=len(kept)), rng.uniform(1, 2, len(kept)))
    numbers, levels = rng.normal(size=(count, 2)), sparse.random_array((count, 5), rng=rng)
    rotated = Rotated(cells, Rotation([first, second.tocsr()], kept))
    parts = [Columns(numbers), Columns(levels.tocsr()), Columns(rotated, scaling)]

    values = cells @ np.kron(first, second.toarray())[:, kept]
    whole = np.c_[
        np.ones(count), numbers, levels.toarray(), (values - scaling.center) / scaling.scale
    ]
    matrix, weights = DesignMatrix(count, parts), rng.random((count, 2))
    coef = rng.normal(size=(whole.shape[1], 2))
    assert_allclose(matrix @ coef, whole @ coef, atol=1e-10)
    assert_allclose(matrix.weighted_sums(weights), whole.T @ weights, atol=1e-10)
    assert_allclose(matrix.gram(weights[:, 0]), whole.T * weights[:, 0] @ whole, atol=1e-10)
    assert (matrix.weighted_squares(weights) >= (whole**2).T @ weights - 1e-10).all()

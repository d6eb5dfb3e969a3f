"""Double-double arithmetic against exact fractions."""

from fractions import Fraction

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tfregress.linalg.double_double import Doubled

exact = np.vectorize(Fraction)


@given(st.integers(0, 10**6))
def test_sums_and_products_keep_some_thirty_digits(seed):
    rng = np.random.default_rng(seed)
    a, b, c = rng.normal(size=(3, 40, 2)) * 10 ** rng.uniform(-6, 6, (3, 40, 2))
    found = ((Doubled.of(a) - b) / c * (Doubled.of(c) * a)).sum(axis=0)
    addends = (exact(a) - exact(b)) * exact(a)
    error = exact(found.high) + exact(found.low) - addends.sum(axis=0)
    assert (abs(error) < 1e-28 * abs(addends).sum(axis=0)).all()

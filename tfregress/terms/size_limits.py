"""Refusing a formula that is too large to fit, from its text alone."""

import math
from collections.abc import Sequence

from tfregress.errors import SettingError
from tfregress.terms.functions import kinds
from tfregress.terms.grammar import Factors
from tfregress.terms.monomials import MAX_POLYNOMIAL_TERMS
from tfregress.terms.polynomial import degree_of

MAX_KNOTS = 50_000
MAX_SMOOTH_PAIRS = 500


def check_size(terms: Sequence[Factors]) -> None:
    """Count what the terms make of numbers. Levels are counted once the rows are read."""
    smooth = {function: kind for function, kind in kinds().items() if kind.is_smooth}
    products = knots = pairs = 0
    for term in terms:
        first = term[0]
        if first.function in smooth:
            knots += smooth[first.function].knots_in(first)
            pairs += len(first.columns) > 1
        elif len(term) > 1 or first.function == "poly":
            products += math.prod(degree_of(f) for f in term if f.function == "poly")
    for count, limit, what in [
        (products, MAX_POLYNOMIAL_TERMS, "powers and products of columns"),
        (pairs, MAX_SMOOTH_PAIRS, "smooth terms of two columns"),
        (knots, MAX_KNOTS, "knots in its smooth terms"),
    ]:
        if count > limit:
            raise SettingError(f"The formula has {count:,} {what}; the limit is {limit:,}.")

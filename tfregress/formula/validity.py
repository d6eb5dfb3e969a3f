"""Refusing, from its text alone, a formula that has a wrong call or is too large to fit."""

import functools
import importlib
import math
import pkgutil
from collections.abc import Sequence

import tfregress.terms
from tfregress.errors import SettingError, listing
from tfregress.formula.grammar import Factor, Factors, parse
from tfregress.terms.polynomial import MAX_POLYNOMIAL_TERMS, degree_of
from tfregress.terms.product import TRANSFORMS
from tfregress.terms.term import Term

#: The functions of one numeric column, which may be in an interaction.
OF_NUMBERS = "poly", *TRANSFORMS
# The calls that are no kind of term. Each kind lists its own in `usages`.
_USAGES = *(f"{name}(a)" for name in TRANSFORMS), "C(a)", 'C(a, reference="x")', "C(a, reference=1)"


@functools.cache
def as_call(usage: str) -> Factor:
    return parse(usage).mentioned[0]


def kinds() -> dict[str, type[Term]]:
    """Find the kinds of term that a formula can call, by their functions' names."""
    _import_kinds()
    return {use.partition("(")[0]: kind for kind in Term.kinds.values() for use in kind.usages}


@functools.cache
def _import_kinds() -> None:
    for module in pkgutil.iter_modules(tfregress.terms.__path__):
        importlib.import_module(f"tfregress.terms.{module.name}")


def check_usage(factor: Factor) -> None:
    usages = dict.fromkeys([*_USAGES, *(use for kind in kinds().values() for use in kind.usages)])
    calls = list(map(as_call, usages))
    if not (alike := [call for call in calls if call.function == factor.function]):
        functions = sorted({call.function for call in calls}, key=str.lower)
        raise SettingError(
            f"The formula has an unknown function, {factor.function!r}. "
            f"The functions are {listing(functions, str)}."
        )
    if factor.signature not in [call.signature for call in alike]:
        raise SettingError(
            f"The formula has {factor}, but the function is written {' or '.join(map(str, alike))}."
        )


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

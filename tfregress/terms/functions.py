"""The functions that a formula can call."""

import functools
import importlib
import pkgutil

import tfregress.terms
from tfregress.errors import SettingError, listing
from tfregress.terms.grammar import Factor, parse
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

"""Families: how the target depends on the linear predictor, one a file."""

import copy
import dataclasses
import importlib
from typing import Any

from tfregress.errors import RunFolderError, SettingError, listing
from tfregress.families.binomial import Binomial
from tfregress.families.family import LINKS, Family
from tfregress.families.gaussian import Gaussian
from tfregress.families.logged import Logged
from tfregress.families.multinomial import Multinomial
from tfregress.families.saved import Saved
from tfregress.rows.schema import Schema

# The module and the class of each built-in family. `family=` finds it by the class's `name`.
_BUILT_IN = {
    "binomial": "Binomial",
    "gamma": "Gamma",
    "gaussian": "Gaussian",
    "huber": "Huber",
    "multinomial": "Multinomial",
    "negative_binomial": "NegativeBinomial",
    "poisson": "Poisson",
    "quantile": "Quantile",
    "tweedie": "Tweedie",
}
_BY_CLASS = {
    kind: getattr(importlib.import_module(f"{__name__}.{module}"), kind)
    for module, kind in _BUILT_IN.items()
}
_BY_NAME = {kind.name: kind for kind in _BY_CLASS.values()}

#: The families of a numeric target, by the names that `as_family` reads.
NAMES = sorted(_BY_NAME.keys() - {Binomial.name, Multinomial.name})

__all__ = ["NAMES", "Family", "as_family", "family_for", "family_from_json"]
__all__ += ["Binomial", "Gaussian", "Multinomial", *_BY_CLASS]


def as_family(spec: str | Family | None) -> Family:
    """Return the family that a setting asks for.

    Args:
        spec: A name, with any number after a colon, as in `"tweedie:1.5"`. `None` is least
            squares, and a `Family` is copied.
    """
    if spec is None:
        return Gaussian()
    if isinstance(spec, Family):
        return copy.copy(spec)
    written = spec if isinstance(spec, str) else ""
    name, colon, number = written.partition(":")
    name = name.strip().lower().replace("_", "-")
    if name not in NAMES:
        raise SettingError(f"family must be {listing(NAMES)} or a Family object, not {spec!r}.")
    kind = _BY_NAME[name]
    if colon and not any(field.init for field in dataclasses.fields(kind)):
        raise SettingError(f"The {name} family takes no number, so write {name!r}, not {spec!r}.")
    try:
        numbers = [float(number)] if colon else []
    except ValueError:
        raise SettingError(f"The family {spec!r} must have a number after its colon.") from None
    return kind(*numbers)


def family_for(schema: Schema, spec: str | Family | None = None) -> Family:
    """Return the family that suits a table's target.

    Args:
        schema: The table's schema. If it has classes, the family is binomial or multinomial.
        spec: The family of a numeric target, as for `as_family`.
    """
    if schema.classes is None:
        return as_family(spec)
    return Binomial() if len(schema.classes) == 2 else Multinomial(len(schema.classes))


def family_from_json(saved: dict[str, Any]) -> Family:
    """Return a saved family. A family of the user's own comes back without its loss.

    Args:
        saved: What `Family.to_json` wrote.
    """
    if "base" in saved:
        return Logged(family_from_json(saved["base"]), **saved["parameters"])
    if saved["own"] and saved["link"] in LINKS:
        return Saved(saved)
    if saved["own"] or saved["name"] not in _BY_NAME:
        raise RunFolderError(f"This version of tfregress has no family {saved['name']!r}.")
    kind = _BY_NAME[saved["name"]]
    given = dict(saved["parameters"])
    estimated = given.pop(kind.nuisance, None)
    return kind(**given) if estimated is None else kind(**given).with_nuisance(estimated)


def __getattr__(name: str) -> Any:
    if name in _BY_CLASS:
        return _BY_CLASS[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

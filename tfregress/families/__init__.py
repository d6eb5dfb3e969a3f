"""Families: how the target depends on the linear predictor, one a file."""

from tfregress.families.binomial import Binomial
from tfregress.families.family import Family
from tfregress.families.gaussian import Gaussian
from tfregress.families.multinomial import Multinomial
from tfregress.tables.schema import Schema

__all__ = ["Binomial", "Family", "Gaussian", "Multinomial", "family_for"]


def family_for(schema: Schema) -> Family:
    """Return the family that a target of numbers, of two classes or of more gets."""
    if schema.classes is None:
        return Gaussian()
    return Binomial() if len(schema.classes) == 2 else Multinomial(len(schema.classes))

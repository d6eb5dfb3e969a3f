"""The terms of a model that has no formula."""

from tfregress.tables.schema import Schema
from tfregress.terms.category import Category
from tfregress.terms.number import Number
from tfregress.terms.polynomial import Polynomial
from tfregress.terms.scaling import Scaling
from tfregress.terms.term import Term


def standard_terms(schema: Schema, degree: int = 1, scale_columns: bool = True) -> list[Term]:
    """Return the numbers, or their products up to a degree, and then the categories.

    Args:
        scale_columns: Whether products are taken of standardised columns or of raw ones.
    """
    numbers = schema.number_names
    if degree == 1 or not numbers:
        terms: list[Term] = [Number.on(schema, numbers)]
    else:
        scaling = None if scale_columns else Scaling.identity(len(numbers))
        terms = [Polynomial.on(schema, numbers, degree=degree, column_scaling=scaling)]
    return [*terms, Category.on(schema, list(schema.levels))] if schema.levels else terms

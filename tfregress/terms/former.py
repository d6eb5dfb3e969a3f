# mypy: ignore-errors
"""The former attributes of a basis and a design, for the modules that still use them."""

from dataclasses import replace

import numpy as np

from tfregress.rows.block import dense
from tfregress.terms import design
from tfregress.terms.basis import Basis
from tfregress.terms.category import Category
from tfregress.terms.monomials import Monomials
from tfregress.terms.number import Number
from tfregress.terms.polynomial import Polynomial
from tfregress.terms.predictor import Predictor
from tfregress.terms.saving import from_arrays
from tfregress.terms.scaling import Scaling, filled
from tfregress.terms.standard import standard_terms

_init, _learn = Basis.__init__, design.learn_design


class _Terms(tuple):
    def __call__(self, block):
        return self.basis.matrix(block)

    def __reduce__(self):
        return tuple, (tuple(self),)


def _make(self, terms, fill, categories=0, complete=False, shares=(), **old):
    old["shares"] = shares
    if isinstance(terms, np.ndarray):
        vars(self)["saved"] = {
            "fill": terms,
            "column_scaling": [fill.center, fill.scale],
            "degrees": np.array([categories.degree, categories.min_degree]),
            "term_scaling": [complete.center, complete.scale],
            "shares": np.concatenate([[], *shares]),
        }
        return
    first, *rest = terms
    if "monomials" in old:
        first = Number(columns=first.columns, numbers=first.numbers, scaling=first.scaling)
    if "column_scaling" in old and isinstance(first, Polynomial):
        first = replace(first, column_scaling=old["column_scaling"])
    if "term_scaling" in old:
        first = replace(first, scaling=old["term_scaling"])
    if old.get("shares"):
        rest = [Category.with_shares(rest[0], old["shares"])]
    _init(self, terms := _Terms([first, *rest]), fill, categories, complete)
    terms.basis = self


def _products(self, numbers):
    numbers = filled(numbers, self.fill)
    return self.terms[0].values(numbers if self.terms[0].plain else dense(numbers), None)


def _learn_design(source, schema, terms, intercept, scale_columns=None):
    if scale_columns is not None:
        terms = standard_terms(schema, terms, scale_columns)
    return _learn(source, schema, terms, intercept)


def _name_columns(self, finish=Predictor.__post_init__):
    if hasattr(self.basis, "saved"):
        vars(self)["basis"] = from_arrays(self.basis.saved, self.schema)
    finish(self)


Predictor.__post_init__ = _name_columns
Basis.__init__ = _make
Basis.__setstate__ = lambda self, state: _make(
    self, *(state[name] for name in ("terms", "fill", "categories", "complete"))
)
Basis.products, Basis.doubled_terms = _products, Basis.doubled_matrix
Basis.monomials = property(
    lambda self: getattr(self.terms[0], "monomials", None) or Monomials(len(self.fill))
)
Basis.shares = property(lambda self: tuple(levels.shares for levels in self.levels))
Basis.edges = property(lambda self: np.cumsum([self.spans[0].stop, *map(len, self.shares)]))
Basis.term_scaling = property(lambda self: self.terms[0].scaling_or_identity)
Basis.column_scaling = property(
    lambda self: getattr(self.terms[0], "column_scaling", None) or Scaling.identity(len(self.fill))
)
design.Design.reference_levels = design.Design.held
design.learn_design = _learn_design

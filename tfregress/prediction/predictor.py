"""A fitted model as plain arrays. It predicts without TensorFlow."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import special

from tfregress.errors import DataError, Notice, RowError, TFRegressWarning, listing
from tfregress.families import Family, family_for
from tfregress.prediction.correction import Correction
from tfregress.prediction.ranges import Outside, Ranges
from tfregress.process.forks import cached_property
from tfregress.rows.block import Block, Matrix
from tfregress.rows.encoding import encode, with_offsets
from tfregress.rows.schema import Schema
from tfregress.rows.source import Source
from tfregress.tables.columns import shown_level
from tfregress.terms.basis import Basis, primed

_BY_TARGET: Any = None


def probabilities(eta: np.ndarray) -> np.ndarray:
    """Turn `[rows, outputs]` logits into `[rows, classes]` probabilities."""
    if eta.shape[1] == 1:
        odds = np.concatenate([eta, -eta], axis=1)  # Those against each class, once exponentiated.
        with np.errstate(over="ignore"):
            np.exp(odds, out=odds)
        return np.reciprocal(np.add(odds, 1, out=odds), out=odds)
    return special.softmax(eta, axis=1)


def filled_notice(missing: Mapping[str, int]) -> Notice:
    where = (f"{count:,} in {name!r}" for name, count in missing.items() if count)
    wording = "Missing numbers were filled with the column's training mean: {}."
    return Notice.naming(wording, where, spell=str, is_warning=True)


def unseen_notice(column: str, levels: Iterable[str]) -> str:
    names = listing(levels, lambda name: repr(shown_level(name)[:80]))
    return (
        f"Column {column!r} has levels that training did not: {names}. "
        "They get the column's average effect."
    )


@dataclass(frozen=True)
class Predictor:
    """A schema, a basis and coefficients `[size, outputs]` on that basis.

    Attributes:
        family: By default, the one that the schema's target gets.
        ranges: Those of the training rows' numbers. An older run folder has none.
        floor: The least linear predictor, offset included. Only the identity link has one.
        correction: Any network. It is added to the formula before the floor is applied.
    """

    schema: Schema
    basis: Basis
    coef: np.ndarray
    family: Family = _BY_TARGET
    ranges: Ranges | None = None
    floor: float = -np.inf
    correction: Correction | None = None

    def __post_init__(self) -> None:
        if self.family is _BY_TARGET:
            object.__setattr__(self, "family", family_for(self.schema))

    def with_floor_of(self, rows: Source) -> Self:
        """Predict nothing below zero if no target of these rows is. Other links never do."""
        if self.family.link != "identity":
            return self
        (negative,) = rows.fold(lambda b: (np.count_nonzero((b.target < 0) & (b.weight > 0)),))
        return self if negative else replace(self, floor=0.0)

    @property
    def term_names(self) -> list[str]:
        return primed(["intercept", *self.basis.names(self.schema)])

    @cached_property
    def unused(self) -> frozenset[str]:
        """The columns that nothing reads, such as those that `auto` left out."""
        unread = self.schema.date_names if self.correction else self.schema.names
        return frozenset(unread).difference(self.basis.columns)

    def index(self, intercept: bool) -> pd.Index:
        """Label the coefficients by term, or by class and term for a softmax."""
        return self.index_of(self.term_names[0 if intercept else 1 :])

    def index_of(self, labels: list[str]) -> pd.Index:
        """Make an index of some terms, which a softmax has for each class."""
        terms = pd.Index(labels, name="term")
        if self.schema.outputs == 1:
            return terms
        return pd.MultiIndex.from_product([self.schema.classes, terms], names=["class", "term"])

    def decide(self, eta: np.ndarray) -> np.ndarray:
        """Turn linear predictors into means in the target's units, or into labels."""
        if self.schema.classes is not None:
            return self.schema.classes[self.schema.choose(eta)]
        with np.errstate(over="ignore"):
            means = self.family.mean(eta[:, 0])
        if np.isinf(means).any():
            raise DataError(
                f"A row's linear predictor is {eta.max():.4g}, so its prediction overflows. Look "
                "for a number far outside the training rows, such as one in other units."
            )
        return means

    def eta(self, features: pd.DataFrame | Matrix) -> np.ndarray:
        rows = self.encode(features)
        blocks = Source.of_block(rows).cut_for(self.basis.made).each(self.block_eta)
        return np.concatenate([np.empty((0, self.coef.shape[1])), *blocks])

    def block_eta(self, block: Block) -> np.ndarray:
        eta = self.formula_eta(block)
        if self.correction:
            eta = eta + self.correction(block, self.formula_eta)
        return eta if self.floor == -np.inf else np.maximum(eta, self.floor)

    def formula_eta(self, block: Block) -> np.ndarray:
        """Add up the terms and any offset, without the network and the floor."""
        with np.errstate(invalid="ignore", over="ignore"):
            for basis in self._bases:
                eta = basis.eta(block, self.coef)
                if np.isfinite(eta).all():
                    break
            else:
                raise self._overflow(block)
        if block.codes.min(initial=0) < 0:
            for levels, codes in zip(self.basis.levels, self.basis.level_codes(block), strict=True):
                eta[codes < 0] += levels.shares @ self.coef[levels.span]
        return eta

    @cached_property
    def _bases(self) -> list[Basis]:
        """Looking for gaps costs as much as a plain product, in which any gap shows as NaN."""
        if self.basis.is_plain:
            return [replace(self.basis, complete=True), self.basis]
        return [self.basis]

    def _overflow(self, block: Block) -> DataError:
        name = self.schema.number_names[np.nanargmax(abs(block.numbers)) % len(self.basis.fill)]
        return DataError(f"Column {name!r} holds an infinity, or a number that overflows.")

    def encode(self, features: pd.DataFrame | Matrix) -> Block:
        """Encode new rows, with a warning for levels and numbers unlike those of training."""
        block = self.encode_any_numbers(features)
        if found := self.outside(block, quickly=not isinstance(features, pd.DataFrame)):
            warnings.warn(self.outside_notice(found), TFRegressWarning, stacklevel=2)
        return block

    def outside(self, block: Block, quickly: bool = False) -> dict[str, Outside]:
        """Find the columns that have values far outside their range in training."""
        if self.ranges is None:
            return {}
        return self.ranges.outside(block.numbers, self.schema, self.basis.bounds, quickly)

    def outside_notice(self, found: Mapping[str, Outside]) -> str:
        assert self.ranges is not None
        return self.ranges.notice(found, self.schema)

    def encode_any_numbers(self, features: pd.DataFrame | Matrix) -> Block:
        """Encode new rows, with a warning that names any level that training did not have."""
        if not isinstance(features, pd.DataFrame):
            return self.checked(Block.of(features), range(features.shape[0]))
        unseen: dict[str, list[str]] = {}

        def code_of(column: str, level: str) -> int:
            code = self.schema.level_codes[column].get(level, -1)
            if code < 0:
                unseen.setdefault(column, []).append(level)
            return code

        numbers, codes = encode(features, self.schema, code_of)
        for column, levels in unseen.items():
            if column not in self.unused and column not in self.basis.pools:
                warnings.warn(unseen_notice(column, levels), TFRegressWarning, stacklevel=2)
        block = with_offsets(replace(Block.of(numbers), codes=codes), features, self.schema)
        return self.checked(block, features.index)

    def checked(self, block: Block, labels: pd.Index | range) -> Block:
        """Refuse a row for which some term has no value, such as the log of a negative number."""
        try:
            for term in self.basis.terms:
                term.check(block)
        except RowError as error:
            raise error.at(f"Row {labels[error.row]}") from None
        return block

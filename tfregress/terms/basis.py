"""A model's terms, side by side: everything that is learnt before the coefficients."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from tfregress.linalg.design_matrix import Columns, DesignMatrix, spans_of
from tfregress.linalg.double_double import Doubled, Numbers
from tfregress.linalg.rotated import Rotated
from tfregress.linalg.scaling import Scaling
from tfregress.process.forks import cached_property
from tfregress.rows.block import Block, Matrix
from tfregress.rows.schema import Schema
from tfregress.terms.grouping import Pool
from tfregress.terms.hierarchy import PlacedTable, placed_tables
from tfregress.terms.smooth import Smooth
from tfregress.terms.term import Levels, Term

# A product with uncentred columns loses log10(mean / deviation) digits, and a Gram matrix twice
# that. Past this ratio the columns are centred in a copy first.
_FAR_FROM_ZERO = 32


@dataclass(frozen=True)
class Basis:
    """Learnt terms. Coefficients are `[size, outputs]`: the intercept's, and then each term's.

    Attributes:
        fill: What stands in for a missing number in each numeric column.
        categories: How many categorical columns a block has, whether or not a term reads them.
        complete: Whether the rows are known to have no gaps, which saves looking for them.
        limits: In predictions, the sum of the smooth terms is held within these, before what they
            add beyond the training rows.
    """

    terms: tuple[Term, ...]
    fill: np.ndarray
    categories: int = 0
    complete: bool = False
    limits: tuple[float, float] | None = None

    # Where the coefficients are.

    @cached_property
    def spans(self) -> list[slice]:
        """The positions of each term's coefficients."""
        return spans_of([term.size for term in self.terms], start=1)

    @property
    def size(self) -> int:
        """The number of coefficients for each output, intercept included."""
        return self.spans[-1].stop if self.terms else 1

    def placed(self) -> Iterator[tuple[slice, Term]]:
        return zip(self.spans, self.terms, strict=True)

    def names(self, schema: Schema) -> list[str]:
        """Name the coefficients that follow the intercept."""
        return [name for term in self.terms for name in term.names(schema)]

    @property
    def parts(self) -> dict[str, slice]:
        """By label, the runs of coefficients whose effects add up to the linear predictor."""
        parts = [part for term in self.terms for part in term.parts.items()]
        labels = primed(label for label, _ in parts)
        spans = spans_of([size for _, size in parts], start=1)
        return dict(zip(labels, spans, strict=True))

    @cached_property
    def columns(self) -> dict[str, int]:
        """Number the columns that the terms read."""
        names = dict.fromkeys(name for term in self.terms for name in term.columns)
        return {name: position for position, name in enumerate(names)}

    @cached_property
    def powers(self) -> sparse.csc_array:
        """`[size, columns]`: how many times each of `columns` enters each coefficient's values."""
        each = sparse.eye_array(len(self.columns), format="csr")
        rows = [
            term.powers @ each[np.array([self.columns[name] for name in term.columns], np.intp)]
            for term in self.terms
        ]
        return sparse.vstack([sparse.csr_array((1, len(self.columns))), *rows], format="csc")

    def coefficients_of(self, column: str) -> np.ndarray:
        """Return the positions of all coefficients that involve a column."""
        if column not in self.columns:
            return np.empty(0, np.intp)
        at = self.columns[column]
        return np.sort(self.powers.indices[slice(*self.powers.indptr[at : at + 2])])

    @property
    def redundant(self) -> list[int]:
        """The positions of every term's `redundant` coefficients."""
        return [span.start + at for span, term in self.placed() for at in term.redundant]

    @property
    def is_slope(self) -> np.ndarray:
        """Mask the coefficients that are the slope of a column as it is."""
        return self._mask([span for span, term in self.placed() if term.plain])

    @property
    def is_level(self) -> np.ndarray:
        return self._mask([levels.span for levels in self.levels])

    @cached_property
    def is_smooth(self) -> np.ndarray:
        return self._mask([span for span, term in self.placed() if term.is_smooth])

    @property
    def has_smooths(self) -> bool:
        return any(term.is_smooth for term in self.terms)

    def _mask(self, spans: list[slice]) -> np.ndarray:
        mask = np.zeros(self.size, bool)
        for span in spans:
            mask[span] = True
        return mask

    # The design matrix.

    def matrix(self, block: Block) -> DesignMatrix:
        parts = [
            self._columns(term.values(*self.inputs(term, block)), term.scaling)
            for term in self.terms
            if term.size
        ]
        return DesignMatrix(len(block), parts)

    def doubled_matrix(self, block: Block) -> Doubled:
        """Return the transposed `matrix`, `[size, rows]`, in double-double precision."""
        matrix = Doubled.of(np.ones((self.size, len(block))))
        for span, term in self.placed():
            values = term.doubled_values(*self.inputs(term, block))
            matrix[span] = term.scaling.of_doubled(values) if term.scaling else values
        return matrix

    def inputs(self, term: Term, block: Block) -> tuple[Matrix, np.ndarray]:
        return term.inputs(block, None if self.complete else self.fill)

    def eta(self, block: Block, coef: np.ndarray) -> np.ndarray:
        """Return `matrix(block) @ coef`, plus any offset and what the terms add `beyond`."""
        if not coef[1:].any():  # An intercept alone reads no columns.
            return block.plus_offset(coef[:1].repeat(len(block), axis=0))
        if self.limits is None:
            eta = self.matrix(block) @ coef
        else:
            both = self.matrix(block) @ (coef * np.column_stack([~self.is_smooth, self.is_smooth]))
            eta = both[:, :1] + both[:, 1:].clip(*self.limits)
        for _, added in self.beyond(block):
            eta += added
        return block.plus_offset(eta)

    def beyond(self, block: Block) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield the span of each term that goes on, and the `[rows, outputs]` that this adds."""
        for span, term in self.placed():
            if term.goes_on:
                yield span, term.beyond(*self.inputs(term, block))

    @property
    def limited_terms(self) -> int:
        """How many of the last terms have their sum held within `limits`."""
        return sum(term.is_smooth for term in self.terms)

    def hold_within_limits(self, effects: np.ndarray) -> None:
        """Where `limits` cut a row's sum, scale its `[rows, parts]` effects alike, in place."""
        if self.limits is None:
            return
        limited = np.flatnonzero([self.is_smooth[span].any() for span in self.parts.values()])
        total = effects[:, limited].sum(axis=1, keepdims=True)
        held = total.clip(*self.limits)
        effects[:, limited] *= np.divide(held, total, np.ones_like(total), where=held != total)

    @property
    def made(self) -> int:
        """How many numbers are computed for each row."""
        return sum(term.made for term in self.terms)

    @cached_property
    def is_plain(self) -> bool:
        """Whether columns enter only as they are, so that sparse ones stay sparse."""
        return all(term.plain for term in self.terms if len(term.numbers) or term.made)

    @property
    def reads_in_place(self) -> bool:
        """Whether the matrix of float64 rows holds a view of them."""
        return self.is_plain and self.complete and not (self.made or self._far_from_zero)

    def _columns(self, values: Matrix | Rotated, scaling: Scaling | None) -> Columns:
        if scaling is None or isinstance(values, Rotated) or not self._far_from_zero:
            return Columns(values, scaling)
        if sparse.issparse(values):  # Only the columns that are over half full already.
            shift = scaling.center * (scaling.distances > 1)
            values = values - sparse.csr_array([shift])[np.zeros(values.shape[0], int)]
        else:
            shift = scaling.center
            values = values - shift
        return Columns(values, Scaling(scaling.center - shift, scaling.scale))

    # Units and penalties.

    @cached_property
    def scaling(self) -> Scaling:
        """The scaling of all columns of the matrix that follow the ones."""
        each = [term.scaling_or_identity for term in self.terms]
        centers = [one.center for one in each]
        scales = [one.scale for one in each]
        return Scaling(np.concatenate(centers), np.concatenate(scales))

    def in_own_units(self, coef: Numbers) -> Numbers:
        """Convert coefficients to those of the raw columns and what the terms make of them."""
        raw = coef.copy() if isinstance(coef, Doubled) else coef.astype(np.float64)
        for span, term in self.placed():
            own = with_intercept(span)
            raw[own] = term.in_own_units(raw[own])
        for lower, spilled in [(lower, raw[own] * factor) for own, lower, factor in self._spills]:
            raw[lower] += spilled
        return raw

    @cached_property
    def _spills(self) -> list[tuple[np.ndarray, np.ndarray, float]]:
        """The positions of each centred table, those of a lower one in that order, and a factor."""
        if not any(term.spills for term in self.terms):
            return []
        by_term = [placed_tables(span.start, term.tables) for span, term in self.placed()]
        intercept = PlacedTable(frozenset(), [], np.array(0))
        by_meaning = {one.meaning: one for one in itertools.chain([intercept], *by_term)}
        spills = []
        for term, tables in zip(self.terms, by_term, strict=True):
            for position, monomial, factor in term.spills:
                _, categories, own = tables[position]
                lower = by_meaning[monomial, frozenset(categories)].along(categories)
                spills.append((own.ravel(), lower.ravel(), factor))
        return spills

    def cancels(self, coef: np.ndarray, by: float) -> bool:
        """Tell whether `in_own_units` adds numbers that are `by` times as large as their sum."""

        def without_cancelling(term: Term) -> Term:
            scalings = {
                name: Scaling(-np.abs(scaling.center), scaling.scale)
                for name, scaling in term.state.items()
                if isinstance(scaling, Scaling)
            }
            return replace(term, **scalings) if scalings else term  # type: ignore[arg-type]

        adding = replace(self, terms=tuple(map(without_cancelling, self.terms)))
        sizes = adding.in_own_units(np.abs(coef))
        return bool((sizes > by * np.abs(self.in_own_units(coef))).any())

    @property
    def cancellation(self) -> float:
        """By what factor leaving the columns uncentred may magnify rounding in a Gram matrix."""
        return 1.0 if self._far_from_zero else 1 + self._distance_from_zero**2

    @cached_property
    def _distance_from_zero(self) -> float:
        return float(self.scaling.distances.max(initial=0))

    @property
    def _far_from_zero(self) -> bool:
        return self._distance_from_zero > _FAR_FROM_ZERO

    @property
    def follows_standardize(self) -> np.ndarray:
        """Mask the coefficients whose penalty is in deviations when `standardize` is set."""
        return self._mask([span for span, term in self.placed() if term.follows_standardize])

    def penalty_unit(self, standardize: bool) -> np.ndarray:
        """Return `[size, 1]` factors: the elastic net is on `unit * coef`."""
        unit = np.append(0, 1 / self.scaling.scale)
        return np.where(self.follows_standardize & standardize, 1, unit * ~self.is_smooth)[:, None]

    @cached_property
    def penalties(self) -> sparse.csr_array:
        """`[penalties, size]`: the diagonal of each of the smooth terms' own penalties."""
        blocks = [np.empty((0, 1)), *(term.penalties for term in self.terms)]
        return sparse.block_diag(list(map(sparse.csr_array, blocks)), format="csr")

    def unlearnt_variance(self, block: Block, prior: np.ndarray, omitted: np.ndarray) -> np.ndarray:
        """Return each row's variance from effects that training had no rows for."""
        variance = np.zeros(len(block))
        for span, term in self.placed():
            if isinstance(term, Smooth):
                inputs = self.inputs(term, block)
                variance += term.unlearnt_variance(*inputs, prior[span], omitted[span])
        return np.maximum(variance, 0)

    def with_ridges(self, ridge: np.ndarray) -> "Basis":
        """Have each smooth term keep its part of a fit's ridge, which is `[size]`."""
        terms = (term.with_ridge(ridge[span]) for span, term in self.placed())
        return replace(self, terms=tuple(terms))

    def as_penalised(self, standardize: bool) -> "Basis":
        """Drop each scaling that a penalty does not see, so that it acts on `coef` itself."""
        terms = (
            term
            if term.is_smooth or (standardize and term.follows_standardize)
            else replace(term, scaling=None)
            for term in self.terms
        )
        return replace(self, terms=tuple(terms))

    # Levels.

    @cached_property
    def levels(self) -> list[Levels]:
        """Every set of indicators, with positions among all the coefficients."""
        return [
            one._replace(span=slice(span.start + one.span.start, span.start + one.span.stop))
            for span, term in self.placed()
            for one in term.levels
        ]

    def level_codes(self, block: Block) -> list[np.ndarray]:
        """Return each row's level in each of `levels`, with -1 for an unseen one."""
        fill = None if self.complete else self.fill
        return [codes for term in self.terms for codes in term.row_levels(block, fill)]

    def level_names(self, schema: Schema) -> dict[str, Sequence[str]]:
        """Name the levels in each of `levels`, by its column."""
        return dict(named for term in self.terms for named in term.level_names(schema).items())

    @cached_property
    def pools(self) -> dict[str, Pool]:
        """The columns whose rare and new levels are one level to every term that reads them."""
        pools = {
            name: grouping
            for term in self.terms
            for name, grouping in term.groupings.items()
            if isinstance(grouping, Pool) and grouping.takes_new_levels
        }
        return {
            name: pool
            for name, pool in pools.items()
            if all(term.groupings.get(name) == pool for term in self.terms if name in term.columns)
        }

    @cached_property
    def bounds(self) -> np.ndarray:
        """`[2, numbers]`: the widest of the terms' `bounds`. A season has none."""
        low, high = bounds = np.full((2, len(self.fill)), np.nan)
        for term in self.terms:
            if not term.is_periodic:
                np.fmin.at(low, term.numbers, term.bounds[0])
                np.fmax.at(high, term.numbers, term.bounds[1])
        return bounds

    def with_references(self, intercept: bool) -> list[Levels]:
        """The sets that need a reference level. Without an intercept, the first takes its place."""
        return self.levels[0 if intercept else 1 :]

    def against_references(self, coef: np.ndarray, intercept: bool) -> np.ndarray:
        """Restate the same predictions with each reference level at zero."""
        coef = coef.copy()
        for levels in self.with_references(intercept):
            shift = np.nan_to_num(coef[levels.span][levels.first])
            coef[levels.span] -= shift
            coef[slice(1) if intercept else self.levels[0].span] += shift
        return coef

    def with_unseen_averaged(
        self, coef: np.ndarray, shares: np.ndarray | None = None
    ) -> np.ndarray:
        """Give the average effect to each level that only rows of weight zero have.

        Args:
            shares: `[size]`, with the levels' shares of other rows than the training rows.
        """
        coef = coef.copy()
        for levels in self.levels:
            own = levels.shares if shares is None else shares[levels.span]
            coef[levels.span][own == 0] = own @ coef[levels.span]
        return coef


def arranged(terms: Sequence[Term]) -> list[Term]:
    """Put the smooth terms last, where `limits` needs them, and tell each term of the others."""
    return [term.beside(terms) for term in sorted(terms, key=lambda term: term.is_smooth)]


def primed(names: Iterable[str]) -> list[str]:
    """Add primes to a name that repeats. A column may itself be called `intercept` or `x^2`."""
    distinct: dict[str, None] = {}
    for name in names:
        while name in distinct:
            name += "'"
        distinct[name] = None
    return list(distinct)


def with_intercept(span: slice) -> slice | np.ndarray:
    """Return the positions of the intercept and of a term's coefficients."""
    return slice(span.stop) if span.start == 1 else np.append(0, np.arange(span.start, span.stop))

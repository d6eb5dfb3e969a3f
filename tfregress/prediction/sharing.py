"""How the effect of a term of several columns is shared among them.

There is one rule. What a term does with one column alone goes to that column, and what takes
several columns together is shared equally among them. That is the Shapley value of each piece.
"Alone" means with the other columns at their averages, so no origin or reference level matters.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import TypeAlias

import numpy as np
from scipy import sparse

from tfregress.linalg.scaling import Scaling
from tfregress.terms.axes import Codes
from tfregress.terms.basis import Basis, with_intercept
from tfregress.terms.category import Category
from tfregress.terms.grouped import Grouped
from tfregress.terms.hierarchy import Monomial
from tfregress.terms.interaction import Interaction
from tfregress.terms.number import Number
from tfregress.terms.poly import Poly
from tfregress.terms.product import FLAG, Product
from tfregress.terms.smooth import Smooth
from tfregress.terms.term import Term

#: A product of numbers, and the categories by whose cells it is split.
Meaning: TypeAlias = tuple[Monomial, frozenset[str]]


def shared_slopes(term: Term, slopes: np.ndarray, basis: Basis) -> np.ndarray:
    """Split a term's `[size]` slopes into `[size, distinct columns]`, whose rows add up to them."""
    is_column = np.array(term.columns)[:, None] == list(dict.fromkeys(term.columns))
    shared = np.zeros((term.size, is_column.shape[1]))
    for piece, varies in _pieces(term, slopes, basis):
        involved = varies @ is_column
        involved |= ~involved.any(axis=1, keepdims=True)  # A constant, which centring removes.
        shared += piece[:, None] * involved / involved.sum(axis=1, keepdims=True)
    return shared


def _pieces(term: Term, slopes: np.ndarray, basis: Basis) -> list[tuple[np.ndarray, np.ndarray]]:
    """List slopes that add up to the term's, each with a mask of the columns that they vary in."""
    if isinstance(term, Product):
        return _table_pieces(term, slopes, basis.fill)
    if isinstance(term, Smooth):
        return _smooth_pieces(term, slopes, basis)
    return [(slopes, term.powers.toarray() > 0)]


def _smooth_pieces(
    term: Smooth, slopes: np.ndarray, basis: Basis
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Split a smooth pair along each axis of levels, as `_table_pieces` splits a table.

    A curve's modes are centred already. The levels' own effects are only shrunk, so they have an
    average over the rows, which belongs to the other column.
    """
    modes = _modes(term)
    pieces = [(slopes, modes > 0)]
    for at, (column, axis) in enumerate(zip(term.columns, term.axes, strict=True)):
        shares = _level_shares(column, basis) if isinstance(axis, Codes) else None
        if shares is None:
            continue
        own, other = modes[:, at], modes[:, 1 - at]
        weight = np.append(0, shares)[own]
        split = []
        for piece, varies in pieces:
            average = np.bincount(other, weight * piece)[other] * varies.all(axis=1)
            split += [(average, varies & (np.arange(2) != at)), (piece - average, varies)]
        pieces = split
    return pieces


def _modes(term: Smooth) -> np.ndarray:
    """Return `[size, axes]`: each coefficient's mode along each axis, where 0 is the constant."""
    shape = [axis.modes.shape[1] for axis in term.axes]
    return np.transpose(np.unravel_index(term.rotation.kept, shape))


def _level_shares(column: str, basis: Basis) -> np.ndarray | None:
    """Find the training shares of a column's levels: the means of some term's indicators."""
    for term in basis.terms:
        if column not in term.columns:
            continue
        at = list(term.columns).index(column)
        if isinstance(term, Category):
            return term.levels[at].shares
        if isinstance(term, Smooth) and isinstance(term.axes[at], Codes):
            modes = _modes(term)
            is_alone = modes[:, at] == modes.sum(axis=1)
            if is_alone.any():
                return term.scaling_or_identity.center[is_alone]
    return None


def _table_pieces(
    term: Product, slopes: np.ndarray, means: np.ndarray
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Split a table along each column that has levels, into its average and what is left.

    So the shares do not depend on which level is the reference.
    """
    shape = list(term.degrees)
    level_shares = {
        axis: np.array([1 - mean, mean])
        for axis, (mean, name) in enumerate(zip(means[term.numbers], term.transforms, strict=False))
        if name == FLAG
    }
    if isinstance(term, Interaction):
        level_shares.update(enumerate(term.axis_shares, start=len(shape)))
        shape += term.counts

    axes = np.arange(len(shape))
    pieces = [(slopes.reshape(shape), ~np.isin(axes, list(level_shares)))]
    for axis, shares in level_shares.items():
        split = []
        for table, varies in pieces:
            average = np.broadcast_to(np.average(table, axis, shares, keepdims=True), shape)
            split += [(average, varies), (table - average, varies | (axes == axis))]
        pieces = split
    return [(table.ravel(), varies[None]) for table, varies in pieces]


def with_centred_products(basis: Basis, coef: np.ndarray) -> tuple[Basis, np.ndarray]:
    """Restate a model so that its products are those of the distances from the columns' means.

    What `a:b` does with `b` at its mean then belongs to the term `a`. A product whose lower terms
    are not all in the model stays as it is, since zero means something there.
    """
    crossed = {
        at: term
        for at, term in enumerate(basis.terms)
        if isinstance(term, Product) and _is_raw(term) and len(term.columns) > 1 and term.degrees
    }
    if not crossed:
        return basis, coef
    from scipy.sparse.linalg import spsolve

    terms = list(basis.terms)
    slopes = basis.scaling.absorb(coef)
    means = np.append(1, basis.scaling.center)
    for levels in basis.levels:
        means[levels.span] = levels.shares
    each = sparse.eye_array(basis.size, format="csr")
    tables = [dict(_raw_tables(term, span, each)) for span, term in basis.placed()]

    for at, term in sorted(crossed.items(), key=lambda pair: -len(pair[1].degrees)):
        own, tables[at] = tables[at], {}
        known: dict[Meaning, sparse.csr_array] = {(frozenset(), frozenset()): each[[0]]}
        for others in [*tables, own]:
            known |= others
        centred = term.centred_at(basis.fill[term.numbers])
        axes = term.tables[0][1]
        if any((lower, frozenset(axes)) not in known for _, lower, _ in centred.spills):
            tables[at] = own
            continue
        rows = list(own.values())
        for position, lower, factor in centred.spills:
            rows[position] = rows[position] + factor * known[lower, frozenset(axes)]
        order = np.argsort(_sorted_cells(axes))
        units = _units(term)
        values = sparse.vstack([row[order] / unit for row, unit in zip(rows, units, strict=True)])
        values = sparse.csr_array(values)  # The centred values, from the stored ones.

        span = basis.spans[at]
        restated = spsolve(values[:, span].T, slopes[span]).reshape(term.size, -1)
        slopes -= basis.with_unseen_averaged(values.T @ restated)
        slopes[span] = restated
        scale = term.scaling_or_identity.scale
        terms[at] = replace(centred, scaling=Scaling(values @ means, scale))
    basis = replace(basis, terms=tuple(terms))
    return basis, basis.scaling.restate(slopes)


def _is_raw(term: Product) -> bool:
    return not term.centers and FLAG not in term.transforms


def _units(term: Term) -> np.ndarray:
    if isinstance(term, Interaction) and term.units is not None:
        return term.units
    return np.ones(len(term.tables))


def _sorted_cells(axes: dict[str, int]) -> np.ndarray:
    """Number a table's cells, and list them with its categories in the order of their names."""
    cells = np.arange(math.prod(axes.values())).reshape(list(axes.values()))
    return cells.transpose(np.argsort(list(axes))).ravel()


def _raw_tables(
    term: Term, span: slice, each: sparse.csr_array
) -> Iterator[tuple[Meaning, sparse.csr_array]]:
    """Yield a term's uncentred tables, each as `[cells, size]` multiples of the stored values."""
    if isinstance(term, Poly) and len(term.columns) == term.min_degree == 1:
        scaling = term.column_scaling_or_identity
        column = np.polynomial.Polynomial([scaling.center[0], scaling.scale[0]])
        powers = each[with_intercept(span)]
        for power, (monomial, _) in enumerate(term.tables, 1):
            row = sparse.csr_array((column**power).coef[None]) @ powers[: power + 1]
            yield (monomial, frozenset()), row
    elif isinstance(term, Number | Category | Grouped) or (
        isinstance(term, Product) and _is_raw(term)
    ):
        start = span.start
        for (monomial, axes), unit in zip(term.tables, _units(term), strict=True):
            cells = _sorted_cells(axes)
            yield (monomial, frozenset(axes)), each[start + cells] * unit
            start += len(cells)

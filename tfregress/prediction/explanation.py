"""Each term's or each column's part in each row's linear predictor."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from tfregress.errors import SettingError
from tfregress.families.logged import Logged
from tfregress.linalg.design_matrix import run_or_positions
from tfregress.linalg.rotated import Rotated
from tfregress.prediction.predictor import Predictor
from tfregress.prediction.sharing import shared_slopes, with_centred_products
from tfregress.process.forks import cached_property
from tfregress.rows.block import Block, Matrix, dense
from tfregress.terms.basis import primed
from tfregress.terms.spline import Spline
from tfregress.terms.term import Term


@dataclass(frozen=True)
class Explanation:
    """Splits the linear predictor into the intercept, the terms, any offset, network and smearing.

    The terms are centred, as they were for the fit, and the intercept has the constants. So no
    digits cancel in a row's sum, however far from zero a column is. Of two classes, the parts are
    those of the positive one's log odds, as in the report.
    """

    predictor: Predictor

    @cached_property
    def columns(self) -> pd.Index:
        """Label the effects by term, or by class and term for a softmax."""
        labels = ["intercept", *self.predictor.basis.parts]
        if self.predictor.schema.offset_columns:
            labels.append("offset")
        return self.predictor.index_of(primed([*labels, *self._last_labels]))

    def effects(self, block: Block) -> np.ndarray:
        """Return `[rows, columns]`."""
        with np.errstate(invalid="ignore", over="ignore"):
            effects = self._unfloored(block)
            if not np.isfinite(effects.sum()):
                self.predictor.block_eta(block)  # It names the column that overflows.
            if self.predictor.floor > -np.inf:
                self._lift_to_floor(effects)
        return 0 - effects if self.predictor.schema.positive_is_first else effects

    @property
    def _last_labels(self) -> list[str]:
        """Name the parts that belong to no term and to no column."""
        labels = ["network"] if self.predictor.correction else []
        return labels if self._smearing is None else [*labels, "smearing"]

    def _last_parts(self, block: Block) -> list[list[np.ndarray]]:
        """For each output, list the `[rows]` parts that `_last_labels` names."""
        parts = [] if self._smearing is None else [np.full(len(block), self._smearing)]
        correction = self.predictor.correction
        if correction is None:
            return [parts] * self.predictor.coef.shape[1]
        return [[added, *parts] for added in correction(block, self.predictor.formula_eta).T]

    def _unfloored(self, block: Block) -> np.ndarray:
        effects = self._unlimited(block)
        self.predictor.basis.hold_within_limits(effects[:, 1:])
        self._add_beyond(effects, block)
        return effects

    def _unlimited(self, block: Block) -> np.ndarray:
        basis = self.predictor.basis
        rows = len(block)
        matrix = basis.matrix(block)
        placed = [(span, term) for span, term in basis.placed() if term.size]
        effects = []
        for coef, last in zip(self._centred.T, self._last_parts(block), strict=True):
            effects.append(np.full(rows, coef[0]))
            for (span, term), (values, scaling) in zip(placed, matrix.parts, strict=True):
                slopes = coef[span] / scaling.scale if scaling else coef[span]
                parts = list(term.parts.values())
                effect = _by_part(values, slopes, parts)
                if scaling:
                    effect -= _by_part(scaling.center[None], slopes, parts)
                effects.append(effect)
            if block.offset is not None:
                effects.append(block.offset)
            effects += last
        return np.column_stack(effects)

    def _add_beyond(self, effects: np.ndarray, block: Block) -> None:
        basis = self.predictor.basis
        parts = list(basis.parts.values())
        for_each_output = effects.shape[1] // self.predictor.coef.shape[1]
        for span, added in basis.beyond(block):
            effects[:, 1 + parts.index(span) :: for_each_output] += added

    def _lift_to_floor(self, effects: np.ndarray) -> None:
        """Where a row's sum is below the floor, shrink its negative parts alike."""
        lacking = self.predictor.floor - effects.sum(axis=1)
        rows = np.flatnonzero(lacking > 0)
        negative = np.minimum(effects[rows], 0)
        effects[rows] += negative * (lacking[rows] / negative.sum(axis=1))[:, None]

    @cached_property
    def _centred(self) -> np.ndarray:
        """Move each category's average effect to the intercept, so that an unseen level has 0."""
        coef = self.predictor.coef.copy()
        for _, span, shares in self.predictor.basis.levels:
            average = shares @ coef[span]
            coef[0] += average
            coef[span] -= average
        return coef

    @property
    def _smearing(self) -> float | None:
        family = self.predictor.family
        return np.log(family.smearing) if isinstance(family, Logged) else None


@dataclass(frozen=True)
class Reasons(Explanation):
    """Splits it by column instead. `prediction.sharing` divides the terms of several columns.

    Every input has a part under its own name, even one that no term reads. Make it with `of`.
    """

    @classmethod
    def of(cls, predictor: Predictor) -> Self:
        basis, coef = with_centred_products(predictor.basis, predictor.coef)
        return cls(replace(predictor, basis=basis, coef=coef))

    @cached_property
    def columns(self) -> pd.Index:
        """Label the effects. If a column is called `intercept`, the constant takes the prime."""
        names = list(self._positions)
        intercept, *last = primed([*names, "intercept", *self._last_labels])[len(names) :]
        return self.predictor.index_of([intercept, *names, *last]).set_names(
            ["column"] if self.predictor.schema.outputs == 1 else ["class", "column"]
        )

    @cached_property
    def _positions(self) -> dict[str, int]:
        names = dict.fromkeys(column.name for column in self.predictor.schema.inputs)
        return {name: position for position, name in enumerate(names)}

    def _unfloored(self, block: Block) -> np.ndarray:
        basis = self.predictor.basis
        matrix = basis.matrix(block)
        terms = [term for term in basis.terms if term.size]
        added = list(self._added(block))
        effects = []
        for output, last in enumerate(self._last_parts(block)):
            parts = np.zeros((len(block), len(self._positions)), order="F")
            smooth = parts if basis.limits is None else np.zeros_like(parts)
            for term, (values, scaling), (places, slopes) in zip(
                terms, matrix.parts, self._slopes[output], strict=True
            ):
                effect = _by_column(term, values, slopes)
                if scaling:
                    effect -= _by_column(term, scaling.center[None], slopes)
                (smooth if term.is_smooth else parts)[:, places] += effect
            if basis.limits is not None:
                total = smooth.sum(axis=1, keepdims=True)
                held = total.clip(*basis.limits)
                parts += smooth * np.divide(held, total, np.ones_like(total), where=held != total)
            for name, amounts in added:
                parts[:, self._positions[name]] += amounts[:, output]
            uncentred = self._uncentred[:, output]
            if uncentred.any():
                parts -= uncentred
            constant = self._centred[0, output] + uncentred.sum()
            effects += [np.full(len(block), constant), parts, *last]
        return np.column_stack(effects)

    @cached_property
    def _slopes(self) -> list[list[tuple[slice | np.ndarray, np.ndarray]]]:
        """By output and term, the places of its columns, and the slopes of its unscaled values."""
        basis = self.predictor.basis

        def of_term(term: Term, coef: np.ndarray) -> tuple[slice | np.ndarray, np.ndarray]:
            places = np.array([self._positions[name] for name in dict.fromkeys(term.columns)])
            slopes = coef / term.scaling_or_identity.scale
            if not _has_a_part_for_each_column(term):
                slopes = shared_slopes(term, slopes, basis)
            return run_or_positions(places), slopes

        return [
            [of_term(term, coef[span]) for span, term in basis.placed() if term.size]
            for coef in self._centred.T
        ]

    @cached_property
    def _uncentred(self) -> np.ndarray:
        """`[inputs, outputs]`: the mean effect of each slope that the fit did not centre."""
        basis = self.predictor.basis
        means = np.zeros((len(self._positions), self._centred.shape[1]))
        for span, term in basis.placed():
            if term.plain:
                scaling = term.scaling_or_identity
                distance = (basis.fill[term.numbers] - scaling.center) / scaling.scale
                places = [self._positions[name] for name in term.columns]
                means[places] += distance[:, None] * self._centred[span]
        return means

    def _added(self, block: Block) -> Iterator[tuple[str, np.ndarray]]:
        """Yield the `[rows, outputs]` that columns add as offsets, and past the training rows."""
        basis, schema = self.predictor.basis, self.predictor.schema
        if block.offset is not None:
            offset = block.offset
            if schema.exposure is not None and block.log_exposure is not None:
                yield schema.exposure, block.log_exposure[:, None]
                offset = offset - block.log_exposure
            if schema.offset is not None:
                yield schema.offset, offset[:, None]
        for term in basis.terms:
            if not term.goes_on:
                continue
            numbers, codes = basis.inputs(term, block)
            added = term.beyond(numbers, codes)
            if isinstance(term, Spline) and term.curves == 2:  # Each column goes on by itself.
                first_at_mean = np.array(numbers)
                first_at_mean[:, 0] = basis.fill[term.numbers[0]]
                of_second = term.beyond(first_at_mean, codes)
                yield term.columns[1], of_second
                added = added - of_second
            yield term.columns[0], added


def explanation_by(by: str, predictor: Predictor) -> Explanation:
    if by == "term":
        return Explanation(predictor)
    if by == "column":
        return Reasons.of(predictor)
    raise SettingError(f"by must be 'term' or 'column', not {by!r}.")


def _has_a_part_for_each_column(term: Term) -> bool:
    return len(term.columns) == 1 or list(term.parts) == list(term.columns)


def _by_column(term: Term, values: Matrix | Rotated, slopes: np.ndarray) -> np.ndarray:
    """Return `[rows, the term's distinct columns]`, from its slopes or its shared slopes."""
    if slopes.ndim == 2:
        return values @ slopes
    sizes = [term.size] if len(term.columns) == 1 else list(term.parts.values())
    return _by_part(values, slopes, sizes)


def _by_part(values: Matrix | Rotated, slopes: np.ndarray, sizes: list[int]) -> np.ndarray:
    """Return `[rows, parts]`: the product of each run of columns with its slopes."""
    if len(sizes) == 1:
        return values @ slopes[:, None]
    if isinstance(values, np.ndarray) and set(sizes) == {1}:
        return values * slopes
    return dense(
        values @ sparse.csc_array((slopes, np.arange(len(slopes)), np.cumsum([0, *sizes])))
    )

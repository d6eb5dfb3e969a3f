"""Each term's part in each row's linear predictor."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from tfregress.families.logged import Logged
from tfregress.linalg.rotated import Rotated
from tfregress.prediction.predictor import Predictor
from tfregress.process.forks import cached_property
from tfregress.rows.block import Block, Matrix, dense
from tfregress.terms.basis import primed


@dataclass(frozen=True)
class Explanation:
    """Splits the linear predictor into the intercept, the terms, any offset and any smearing.

    The terms are centred, as they were for the fit, and the intercept has the constants. So no
    digits cancel in a row's sum, however far from zero a column is. Of two classes, the parts are
    those of the positive one's log odds, as in the report.
    """

    predictor: Predictor

    @cached_property
    def columns(self) -> pd.Index:
        """Label the effects by term, or by class and term for a softmax."""
        schema = self.predictor.schema
        labels = ["intercept", *self.predictor.basis.parts]
        if schema.offset_columns:
            labels.append("offset")
        if self._smearing is not None:
            labels.append("smearing")
        return self.predictor.index_of(primed(labels))

    def effects(self, block: Block) -> np.ndarray:
        """Return `[rows, columns]`."""
        with np.errstate(invalid="ignore", over="ignore"):
            effects = self._unlimited(block)
            self.predictor.basis.hold_within_limits(effects[:, 1:])
            self._add_beyond(effects, block)
            if not np.isfinite(effects.sum()):
                self.predictor.block_eta(block)  # It names the column that overflows.
            if self.predictor.floor > -np.inf:
                self._lift_to_floor(effects)
        return 0 - effects if self.predictor.schema.positive_is_first else effects

    def _unlimited(self, block: Block) -> np.ndarray:
        basis = self.predictor.basis
        rows = len(block)
        matrix = basis.matrix(block)
        placed = [(span, term) for span, term in basis.placed() if term.size]
        effects = []
        for coef in self._centred.T:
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
            if self._smearing is not None:
                effects.append(np.full(rows, self._smearing))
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


def _by_part(values: Matrix | Rotated, slopes: np.ndarray, sizes: list[int]) -> np.ndarray:
    """Return `[rows, parts]`: the product of each run of columns with its slopes."""
    if len(sizes) == 1:
        return values @ slopes[:, None]
    if isinstance(values, np.ndarray) and set(sizes) == {1}:
        return values * slopes
    return dense(
        values @ sparse.csc_array((slopes, np.arange(len(slopes)), np.cumsum([0, *sizes])))
    )

"""Each term's part in each row's linear predictor."""

import functools
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from tfregress.families.logged import Logged
from tfregress.rows.block import Block, dense
from tfregress.terms.basis import primed
from tfregress.terms.predictor import Predictor


@dataclass(frozen=True)
class Explanation:
    """Splits the linear predictor into the intercept, the terms, any offset and any smearing.

    The terms are centred, as they were for the fit, and the intercept has the constants. So no
    digits cancel in a row's sum, however far from zero a column is.
    """

    predictor: Predictor

    @functools.cached_property
    def columns(self) -> pd.Index:
        """Label the effects by term, or by class and term for a softmax."""
        schema = self.predictor.schema
        labels = ["intercept", *self.predictor.basis.parts]
        labels += ["offset"] * bool(schema.offset_columns) + ["smearing"] * len(self._smearing)
        terms = pd.Index(primed(labels), name="term")
        if schema.outputs == 1:
            return terms
        return pd.MultiIndex.from_product([schema.classes, terms], names=["class", "term"])

    def effects(self, block: Block) -> np.ndarray:
        """Return `[rows, columns]`."""
        basis, rows = self.predictor.basis, len(block)
        self.predictor.block_eta(block)  # It refuses a row that overflows.
        matrix = basis.matrix(block)
        placed = [(span, term) for span, term in basis.placed() if term.size]
        effects = []
        for coef in self._centred.T:
            effects.append(np.full(rows, coef[0]))
            for (span, term), (values, scaling) in zip(placed, matrix.parts, strict=True):
                slopes = coef[span] / scaling.scale if scaling else coef[span]
                starts = np.cumsum([0, *term.parts.values()])
                by_part = sparse.csc_array((slopes, np.arange(term.size), starts))
                effects.append(
                    dense(values @ by_part) - (scaling.center @ by_part if scaling else 0)
                )
            effects += [] if block.offset is None else [block.offset]
            effects += [np.full(rows, constant) for constant in self._smearing]
        return self._within_limits(np.column_stack(effects))

    def _within_limits(self, effects: np.ndarray) -> np.ndarray:
        """Where the smooth terms' sum is held to its limits, scale each of them down alike."""
        if (basis := self.predictor.basis).limits:
            smooth = 1 + np.flatnonzero([basis.is_smooth[at].any() for at in basis.parts.values()])
            total = effects[:, smooth].sum(axis=1, keepdims=True)
            held = total.clip(*basis.limits)
            effects[:, smooth] *= np.divide(held, total, np.ones_like(total), where=held != total)
        return effects

    @functools.cached_property
    def _centred(self) -> np.ndarray:
        """Move each category's average effect to the intercept, so that an unseen level has 0."""
        coef = self.predictor.coef.copy()
        for _, span, shares in self.predictor.basis.levels:
            coef[0] += (average := shares @ coef[span])
            coef[span] -= average
        return coef

    @property
    def _smearing(self) -> list[float]:
        family = self.predictor.family
        return [np.log(family.smearing)] if isinstance(family, Logged) else []

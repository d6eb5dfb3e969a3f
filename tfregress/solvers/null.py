"""The model that has only an intercept, and the units that it gives the solvers."""

import functools
from dataclasses import dataclass, replace

import numpy as np

from tfregress.families import Family
from tfregress.families.summaries import spread, weighted_mean, weighted_quantile
from tfregress.linalg.design_matrix import DesignMatrix
from tfregress.process.forks import cached_property
from tfregress.rows.block import Block
from tfregress.rows.source import Source
from tfregress.solvers.design import Design
from tfregress.solvers.passes import KeptPasses, linear_predictors


def best_constant(family: Family, rows: Source, mean: np.ndarray, has_offset: bool) -> np.ndarray:
    """Return the best intercept, `[outputs]`, for rows with this mean target or class shares."""
    if family.fits_mean and not has_offset:
        return family.start(mean)
    return np.array([family.best_shift(rows)])


def predicted_block(design: Design, coef: np.ndarray, block: Block) -> Block:
    """Return the rows with their linear predictor as their offset, and without their columns."""
    block = block.weighted_rows()
    return _with_only(block, design.basis.eta(block, coef))


def _with_only(block: Block, eta: np.ndarray) -> Block:
    nothing = np.empty((len(block), 0))
    return Block(nothing, nothing, block.target, block.weight, eta[:, 0], block.log_exposure)


def predicted_rows(design: Design, coef: np.ndarray) -> Source:
    if isinstance(design.passes, KeptPasses):

        def predict_by(block: Block, matrix: DesignMatrix) -> Block:
            return _with_only(block, linear_predictors(block, matrix, coef)).weighted_rows()

        rows = Source.of_block(Block.concatenate(list(design.passes.each(predict_by))))
        return replace(rows, runtime=design.source.runtime, counts=design.source.counts)
    predict = functools.partial(predicted_block, design, coef)
    if design.source.is_all_in_memory:
        return design.source.collect(predict, 16)
    return design.source.map(predict)


@dataclass(frozen=True)
class Null:
    """Each property is computed when it is first needed, and most take passes over the rows."""

    design: Design
    family: Family

    @cached_property
    def coef(self) -> np.ndarray:
        design = self.design
        family = self.family
        coef = np.zeros((design.basis.size, family.outputs))
        if family.quadratic:
            coef[0] = design.target_shift
        elif design.intercept:
            has_offset = bool(design.schema.offset_columns)
            rows = design.source.map(Block.weighted_rows)
            coef[0] = best_constant(family, rows, design.target_mean, has_offset)
        return coef

    @cached_property
    def loss(self) -> float:
        return weighted_mean(self._rows, self.family.numpy_loss)

    @cached_property
    def curvature(self) -> np.ndarray:
        """A typical curvature of the loss in each output."""
        family = self.family
        mean = self.design.target_mean
        if family.strictly_convex:
            return family.curvature(mean[:1], family.eta(family.start(mean)[None])).ravel()
        return np.array([self._steepness / self.distance])

    @cached_property
    def distance(self) -> float:
        """How far a typical row's `eta` is from its best value. Outliers do not change it."""
        if self.family.link != "identity":
            return 1.0
        return spread(self._rows, weighted_quantile(self._rows, np.subtract, 0.5))

    @property
    def typical_loss(self) -> float:
        """A scale of the loss: slope times distance. Outliers and constants do not change it."""
        return self._steepness * self.distance

    @cached_property
    def _steepness(self) -> float:
        return weighted_mean(self._rows, lambda y, eta: np.abs(self.family.slope(y, eta))) or 1.0

    @property
    def _rows(self) -> Source:
        constant = self.coef[0, 0]

        def shifted(block: Block) -> Block:
            eta = block.plus_offset(np.full(len(block), constant))
            return replace(block, numbers=np.empty((len(block), 0)), offset=eta).weighted_rows()

        return self.design.source.map(shifted)

"""What the rows' weights mean."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self, TypeAlias

import numpy as np

from tfregress.errors import SettingError, listing
from tfregress.rows import sizes
from tfregress.rows.block import Block, are_ones
from tfregress.rows.runtime import Arrays
from tfregress.rows.source import Source

ClassWeight: TypeAlias = Mapping[Any, float] | Literal["balanced"] | None
WeightKind: TypeAlias = Literal["relative", "counts"]

WEIGHT_KINDS = ("relative", "counts")


@dataclass(frozen=True)
class Weights:
    """Sample weights that are all whole numbers count rows. Any others are relative.

    Attributes:
        given: Whether any row has a sample weight other than 0 or 1.
        counts: Whether the sample weights are all whole numbers.
        class_factors: What each class's sample weights are multiplied by, if anything.
        log_sum: The sum of the logarithms of relative weights, which a likelihood includes.
    """

    given: bool
    counts: bool
    class_factors: np.ndarray | None
    log_sum: float = 0.0

    @classmethod
    def of(cls, source: Source, labels: list[Any], class_weight: ClassWeight) -> Self:
        def step(block: Block) -> Arrays:
            if are_ones(block.weight):
                return 0, 0, 0.0
            other = block.weight[block.weight != 1]
            fractions = np.abs(other - other.round()) > 1e-12 * other
            logs = np.log(other[other > 0]).sum() if other.size else 0.0
            return np.count_nonzero(other), np.count_nonzero(fractions), logs

        given, fractions, logs = source.cut(sizes.NARROW).fold(step)
        factors = None if class_weight is None else _class_factors(source, labels, class_weight)
        return cls(bool(given), not fractions, factors, float(logs) if fractions else 0.0)

    def apply(self, source: Source) -> Source:
        """Return the rows with their classes' factors in their weights."""
        if (factors := self.class_factors) is None:
            return source
        return source.map(lambda block: block.reweighted(factors[block.target]))

    def squares(self, block: Block) -> np.ndarray:
        """Sum the squared weights of the observations that each row from `apply` stands for."""
        if not self.counts:
            return block.weight**2
        factors = self.class_factors
        return block.weight if factors is None else block.weight * factors[block.target]


def _class_factors(source: Source, labels: list[Any], class_weight: ClassWeight) -> np.ndarray:
    if isinstance(class_weight, str) and class_weight == "balanced":
        (totals,) = source.fold(lambda b: (np.bincount(b.target, b.weight, len(labels)),))
        return totals.mean() / totals
    if not isinstance(class_weight, Mapping):
        raise SettingError("class_weight must be 'balanced' or a dict from label to weight.")
    unknown = [label for label in class_weight if label not in labels]
    # A fold of a cross-validation may lack a label; a misspelt one leaves a class unweighted.
    if unknown and any(label not in class_weight for label in labels):
        raise SettingError(f"class_weight names labels that y lacks: {listing(unknown)}.")
    factors = np.array([class_weight.get(label, 1) for label in labels], np.float64)
    if not (np.isfinite(factors) & (factors > 0)).all():
        raise SettingError("Every class weight must be above 0.")
    return factors

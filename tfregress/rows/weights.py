"""What the rows' weights mean."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, Self, TypeAlias

import numpy as np

from tfregress.errors import SettingError, listing
from tfregress.rows import sizes
from tfregress.rows.block import Block, ones
from tfregress.rows.runtime import Arrays
from tfregress.rows.source import Source

ClassWeight: TypeAlias = Mapping[Any, float] | Literal["balanced"] | None
WeightKind: TypeAlias = Literal["relative", "counts"]

WEIGHT_KINDS = ("relative", "counts")


@dataclass(frozen=True)
class Weights:
    """The sample weights of a fit, and what else a row's weight is multiplied by.

    Attributes:
        counts: Whether the sample weights count observations. Otherwise they are relative.
        count: The number of observations.
        total: The sum of the sample weights.
        uneven: Whether they are relative, and those above zero are not all equal.
        log_sum: The sum of the logarithms of relative weights, which a likelihood includes.
        class_factors: What each class's sample weights are multiplied by, if anything.
        rates: Whether the targets are divided by their exposures, and weighted by them.
    """

    counts: bool
    count: float
    total: float
    uneven: bool
    log_sum: float
    class_factors: np.ndarray | None
    rates: bool = False

    @classmethod
    def of(cls, source: Source, labels: list[Any], class_weight: ClassWeight) -> Self:
        def step(block: Block) -> Arrays:
            if block.is_unweighted:
                return np.array([len(block), len(block), 0.0]), 1.0, 1.0
            weight = block.weight[block.weight > 0]
            sums = np.array([len(weight), weight.sum(), np.log(weight).sum()])
            return sums, weight.min(initial=np.inf), weight.max(initial=0)

        def merge(left: Arrays, right: Arrays) -> Arrays:
            return left[0] + right[0], min(left[1], right[1]), max(left[2], right[2])

        sums, least, most = source.cut(sizes.NARROW).fold(step, merge)
        rows, total, logs = sums.tolist()
        factors = None if class_weight is None else _class_factors(source, labels, class_weight)
        if source.counts:
            return cls(True, total, total, False, 0.0, factors)
        return cls(False, rows, total, bool(most > least * (1 + 1e-12)), logs, factors)

    def apply(self, source: Source) -> Source:
        """Return the rows with their classes' factors, or their exposures, in their weights."""
        source = replace(source, counts=self.counts)
        if self.rates:
            return source.map(Block.as_rates)
        factors = self.class_factors
        if factors is None:
            return source
        return source.map(lambda block: block.reweighted(factors[block.target]))

    def each(self, block: Block) -> np.ndarray:
        """Return the weight of one of the observations that each row from `apply` stands for."""
        if not self.counts:
            return block.weight
        if self.class_factors is not None:
            return self.class_factors[block.target]
        if self.rates:
            return np.exp(np.asarray(block.log_exposure))
        return ones(len(block))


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

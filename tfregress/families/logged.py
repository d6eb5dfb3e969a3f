"""A model of the target's logarithm, seen in the target's own units."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from tfregress.errors import DataError, SettingError
from tfregress.families.arrays import Array, functions_for
from tfregress.families.distribution import shift_for_power
from tfregress.families.family import Family
from tfregress.families.summaries import weighted_mean
from tfregress.rows.source import Source


def log_targets(rows: Source) -> Source:
    """Take logs. A row of weight zero may have a target that has none."""
    return rows.map(lambda b: replace(b, target=np.log(np.where(b.weight > 0, b.target, 1))))


@dataclass(frozen=True)
class Logged(Family):
    """The prediction is `smearing * exp(eta)`, where `base` was fitted to `log(target)`.

    The exponential of a mean logarithm is below the mean. Duan's (1983) smearing estimate corrects
    that by the mean of `exp(residual)`, whatever the distribution of the residuals.
    """

    base: Family
    smearing: float = 1.0

    link = "log"
    targets = "above 0"

    def __post_init__(self) -> None:
        if self.base.link != "identity":
            raise SettingError(
                f"The {self.base.name} family has a {self.base.link} link, so the left side of "
                "the formula cannot be a log as well. Name the target alone there."
            )

    def corrected(self, rows: Source) -> Self:
        """Estimate `smearing` from rows of logs whose offset is their `eta`.

        A quantile needs no correction, since the log of a quantile is the quantile of the log.
        """
        if self.base.kink:
            return self
        smearing = weighted_mean(rows, lambda log, eta: np.exp(log - eta))
        if not 0 < smearing < np.inf:
            raise DataError("The fit is too far from the log of the target to convert it back.")
        return replace(self, smearing=smearing)

    def mean(self, eta: Array) -> Array:
        return super().mean(eta) * self.smearing

    def allows(self, target: np.ndarray) -> np.ndarray:
        return target > 0

    def loss(self, target: Array, eta: Array) -> Array:
        return self.base.loss(functions_for(eta).log(target), eta)

    def perfect_loss(self, rows: Source) -> float:
        return self.base.perfect_loss(log_targets(rows))

    def best_shift(self, rows: Source) -> float:
        if self.score:
            return self.base.best_shift(log_targets(rows))
        return shift_for_power(rows, 1) - np.log(self.smearing)

    def information(self, target: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return self.base.information(np.log(target), eta)

    def interval(
        self, level: float, eta: np.ndarray, dispersion: Array, freedom: float
    ) -> np.ndarray | None:
        ends = self.base.interval(level, eta, dispersion, freedom)
        return None if ends is None else np.exp(ends)

    def scores(self, target: np.ndarray, eta: np.ndarray) -> dict[str, np.ndarray]:
        return self.base.scores(np.log(target), eta)

    @property
    def score(self) -> str | None:  # type: ignore[override]
        return self.base.score

    @property
    def baseline(self) -> str:
        return self.base.baseline

    @property
    def name(self) -> str:
        return f"log-{self.base.name}"

    def to_json(self) -> dict[str, Any]:
        saved = {"name": self.name, "link": self.link, "own": False, "parameters": self.parameters}
        return saved | {"base": self.base.to_json()}

"""Coefficients in the data's own units, with all that is known of their errors."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy import special

from tfregress.errors import Notice, SettingError
from tfregress.families import Family
from tfregress.inference.covariance import Covariance
from tfregress.inference.spread import Spread
from tfregress.prediction.predictor import Predictor
from tfregress.rows.block import Block
from tfregress.solvers.problem import flat

INEXACT = "the fit is not an exact optimum"
FEW_ROWS = "the rows do not outnumber the coefficients"
BIASED = "a penalty biases the coefficients; set alpha to 0 to get them"
SEARCHED = "a search chose the terms on these same rows; fit the formula to other rows to test them"


def check_level(name: str, level: float) -> None:
    if not (isinstance(level, float | np.floating) and 0 < level < 1):
        raise SettingError(f"{name} must be between 0 and 1, not {level!r}.")


@dataclass(frozen=True)
class Noise:
    """What an interval for a new observation needs.

    Attributes:
        freedom: The degrees of freedom with which the dispersion was estimated.
        covariance: The one that the family's distribution implies, as the interval assumes that.
        prior: With smooth terms, `[2, terms]`: each coefficient's variance before any row is seen,
            and as much of its variance afterwards as `covariance` leaves out.
        rates: Whether the dispersion is that of a rate over an exposure of 1.
        calibration: For a chosen formula or smooth terms, the `spread` or what learns it.
    """

    dispersion: float
    freedom: float
    covariance: Covariance
    prior: np.ndarray | None = None
    rates: bool = False
    calibration: Spread | Callable[[], Spread | None] | None = None

    @property
    def spread(self) -> Spread | None:
        """What stands in for the family's distribution, if anything does."""
        return self.calibration() if callable(self.calibration) else self.calibration

    def of_amounts(self, family: Family, rows: Block) -> np.ndarray:
        """Turn the dispersion of `rates` into that of each row's amount over its own exposure."""
        log_exposure = np.asarray(rows.log_exposure)
        exposure = np.exp(log_exposure)
        return self.dispersion / exposure * family.information(exposure, log_exposure)


@dataclass(frozen=True)
class Estimates:
    """Coefficients `[terms, outputs]` of the raw columns.

    Attributes:
        std_err: NaN for a coefficient that was not estimated, and `None` if there are none.
        freedom: The degrees of freedom of the t statistic, or infinity for a z statistic.
        note: Why there are no standard errors.
        dependent: Masks the terms that are not identified. They predict with coefficient 0.
        edf: The effective degrees of freedom of each smooth term, by its label.
        reference_df: The degrees of freedom of each smooth term's test, if the run has kept them.
        posterior: With smooth terms, the covariance that reads the penalties as a prior.
        statistics: The deviance, the likelihood and so on, as far as the fit has them.
        notices, warnings: What the fit should say of its errors. The run's record saves these.
    """

    coef: np.ndarray
    std_err: np.ndarray | None = None
    freedom: float = np.inf
    note: str = ""
    dependent: np.ndarray | None = None
    covariance: Covariance | None = None
    noise: Noise | None = None
    edf: dict[str, float] = field(default_factory=dict)
    posterior: Covariance | None = None
    statistics: dict[str, float] = field(default_factory=dict)
    notices: tuple[Notice, ...] = ()
    warnings: tuple[Notice, ...] = ()
    reference_df: dict[str, float] = field(default_factory=dict)

    @classmethod
    def without_errors(cls, coef: np.ndarray, reason: str = INEXACT) -> Self:
        return cls(coef, note=f"There are no standard errors or p-values, because {reason}.")

    def after_search(self) -> Self:
        """Withhold the errors, which take the terms as given. Bands are still drawn."""
        return replace(
            self,
            std_err=None,
            covariance=None,
            posterior=self.covariance or self.posterior,
            note=self.without_errors(self.coef, SEARCHED).note,
            notices=(),
            warnings=(),
        )

    def checked_covariance(self) -> Covariance:
        if self.covariance is None:
            raise SettingError(self.note or "A run folder of format 1 holds no covariance.")
        return self.covariance

    def covariance_table(self, predictor: Predictor) -> pd.DataFrame:
        """Tabulate the covariance of the estimated coefficients, in the data's own units."""
        covariance = self.checked_covariance()
        order = np.argsort(covariance.positions)
        root = covariance.own_root(predictor.basis)[order]
        index = predictor.index(intercept=True)[covariance.positions[order]]
        return pd.DataFrame(root @ root.T, index, index)

    def table(
        self, predictor: Predictor, intercept: bool, confidence: float = 0.95, ratios: bool = False
    ) -> pd.DataFrame:
        """Tabulate by term, or by class and term for a softmax.

        Args:
            ratios: Add `exp(coef)` and its interval, which are odds ratios or rate ratios.
        """
        check_level("confidence", confidence)
        first = 0 if intercept else 1
        coef = self.coef.copy()
        if self.dependent is not None:
            coef[self.dependent] = np.nan
        coef = flat(coef[first:])
        columns = {"coef": coef}
        if self.std_err is not None:
            std_err = flat(self.std_err[first:])
            with np.errstate(divide="ignore", invalid="ignore"):
                statistic = coef / std_err
            margin = special.stdtrit(self.freedom, (1 + confidence) / 2) * std_err
            columns |= {
                "std_err": std_err,
                "statistic": statistic,
                "p_value": 2 * special.stdtr(self.freedom, -np.abs(statistic)),
                "ci_low": coef - margin,
                "ci_high": coef + margin,
            }
        if ratios:
            sources = {"ratio": "coef", "ratio_low": "ci_low", "ratio_high": "ci_high"}
            with np.errstate(over="ignore"):
                columns |= {new: np.exp(columns[n]) for new, n in sources.items() if n in columns}
        table = pd.DataFrame(columns, predictor.index(intercept))
        table.attrs["note"] = self.note
        return table

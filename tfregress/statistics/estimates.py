"""Coefficients in the data's own units, with their standard errors."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import special

from tfregress.errors import SettingError
from tfregress.terms.predictor import Predictor

INEXACT = "the fit is not an exact optimum"


@dataclass(frozen=True)
class Estimates:
    """Coefficients `[terms, outputs]` of the raw columns.

    Attributes:
        std_err: NaN for a coefficient that was not estimated, and `None` if there are none.
        freedom: The degrees of freedom of the t statistic, or infinity for a z statistic.
        note: Why there are no standard errors.
        dependent: Masks the terms that are not identified. They predict with coefficient 0.
    """

    coef: np.ndarray
    std_err: np.ndarray | None = None
    freedom: float = np.inf
    note: str = ""
    dependent: np.ndarray | None = None

    @classmethod
    def without_errors(cls, coef: np.ndarray, reason: str = INEXACT) -> Self:
        return cls(coef, note=f"There are no standard errors or p-values, because {reason}.")

    def table(
        self, predictor: Predictor, intercept: bool, confidence: float = 0.95
    ) -> pd.DataFrame:
        """Tabulate by term, or by class and term for a softmax."""
        if not 0 < confidence < 1:
            raise SettingError(f"confidence must be between 0 and 1, not {confidence}.")
        first = 0 if intercept else 1
        coef = self.coef.copy()
        if self.dependent is not None:
            coef[self.dependent] = np.nan
        columns = {"coef": (coef := coef[first:].T.ravel())}
        if self.std_err is not None:
            std_err = self.std_err[first:].T.ravel()
            with np.errstate(divide="ignore", invalid="ignore"):
                statistic = coef / std_err
            reach = special.stdtrit(self.freedom, (1 + confidence) / 2) * std_err
            columns |= {
                "std_err": std_err,
                "statistic": statistic,
                "p_value": 2 * special.stdtr(self.freedom, -np.abs(statistic)),
                "ci_low": coef - reach,
                "ci_high": coef + reach,
            }
        table = pd.DataFrame(columns, predictor.index(intercept))
        table.attrs["note"] = self.note
        return table

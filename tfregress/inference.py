"""Coefficients in the data's own units, with their standard errors."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import special
from scipy.linalg import lapack

from tfregress.errors import SettingError
from tfregress.families import Family
from tfregress.history import FitResult
from tfregress.predictor import Predictor
from tfregress.solvers import MAX_MATRIX_SIDE
from tfregress.terms.design import Design

_INEXACT = "the fit is not an exact optimum"


@dataclass(frozen=True)
class Estimates:
    """Coefficients `[terms, outputs]` of the raw columns.

    Attributes:
        std_err: NaN for a coefficient that was not estimated, and `None` if there are none.
        freedom: The degrees of freedom of the t statistic, or infinity for a z statistic.
        note: Why there are no standard errors.
    """

    coef: np.ndarray
    std_err: np.ndarray | None = None
    freedom: float = np.inf
    note: str = ""

    @classmethod
    def of(
        cls, result: FitResult, design: Design, family: Family, free: np.ndarray, penalised: bool
    ) -> Self:
        """Work out the standard errors where they exist. A weight counts as so many rows."""
        coef = design.basis.in_own_units(result.coef)
        freedom = design.weight - free.sum() if family.has_dispersion else np.inf
        if reason := _why_no_errors(result, free, freedom, penalised):
            return cls.without_errors(coef, reason)
        assert result.factor is not None
        variance = family.dispersion(result.loss) / (
            freedom if family.has_dispersion else design.weight
        )
        # The covariance is `root @ root.T`, and each column of `root` converts as coefficients do.
        root = lapack.dtrtri(result.factor)[0] if free.any() else result.factor
        std_err = np.full(coef.shape, np.nan)
        for output, rows in enumerate(np.split(root, np.cumsum(free.sum(axis=0))[:-1])):
            spread = np.zeros((len(coef), len(root)))
            spread[free[:, output]] = rows
            std_err[:, output] = np.linalg.norm(design.basis.in_own_units(spread), axis=1)
        return cls(coef, np.where(free, std_err * np.sqrt(variance), np.nan), freedom)

    @classmethod
    def without_errors(cls, coef: np.ndarray, reason: str = _INEXACT) -> Self:
        return cls(coef, note=f"There are no standard errors or p-values, because {reason}.")

    def table(
        self, predictor: Predictor, intercept: bool, confidence: float = 0.95
    ) -> pd.DataFrame:
        """Tabulate by term, or by class and term for a softmax."""
        if not 0 < confidence < 1:
            raise SettingError(f"confidence must be between 0 and 1, not {confidence}.")
        first = 0 if intercept else 1
        columns = {"coef": (coef := self.coef[first:].T.ravel())}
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


def _why_no_errors(result: FitResult, free: np.ndarray, freedom: float, penalised: bool) -> str:
    if penalised:
        return "a penalty biases the coefficients; set alpha to 0 to get them"
    if max(free.sum(), len(free)) > MAX_MATRIX_SIDE:
        return f"they are worked out for at most {MAX_MATRIX_SIDE:,} coefficients"
    if result.factor is None or result.stop.failed:
        return _INEXACT
    if freedom <= 0:
        return "the rows, counted by their weights, do not outnumber the coefficients"
    return ""

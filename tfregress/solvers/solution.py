"""What every solver takes, and what it hands back."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from tfregress.linalg.double_double import Doubled
from tfregress.solvers.absorbed import Absorbed
from tfregress.solvers.history import History, StopReason
from tfregress.solvers.problem import Problem


@dataclass(frozen=True)
class Smoothing:
    """What REML's last Hessian says of a fit with smooth terms.

    Attributes:
        edf: `[terms, outputs]` effective degrees of freedom.
        inverse: Some coefficients' flat positions, and a root of their inverse penalised Hessian.
        noise: The dispersion over the count. Times that inverse, it is the posterior covariance.
    """

    edf: np.ndarray
    inverse: tuple[np.ndarray, np.ndarray] | None
    noise: float


@dataclass(frozen=True)
class Solution:
    """An optimum, with whatever the solver learnt that would be costly to find again.

    Attributes:
        problem: The problem as solved. The terms that are not identified are held at zero in it,
            and it has the estimates of any nuisance and of the smooth terms' strengths.
        coef: `[1 + terms, outputs]`, intercept first, for the terms as the basis scales them.
        loss: The objective at `coef`, penalty included.
        factor: For an unpenalised fit, the triangular R with `R.T @ R` equal to the
            objective's Hessian in the estimated coefficients, taken output by output.
        expected_factor: The same for the expected Hessian, if the solver formed that instead.
        absorbed: The Hessian, if it was factored by absorbing a category.
        doubled: `coef` in double-double precision, if converting it would cancel digits.
    """

    problem: Problem
    coef: np.ndarray
    loss: float
    history: History
    stop: StopReason
    factor: np.ndarray | None = None
    expected_factor: np.ndarray | None = None
    absorbed: Absorbed | None = None
    doubled: Doubled | None = None
    smoothing: Smoothing | None = None

    def in_own_units(self) -> np.ndarray:
        """Convert the coefficients to those of the raw columns."""
        basis = self.problem.design.basis
        if self.doubled is None:
            return basis.in_own_units(self.coef)
        return basis.in_own_units(self.doubled).high


#: Minimises a problem, from a warm start or `None`. The float is the share of the objective that
#: may be left to gain, where 0 asks for all the digits. A solver may ignore both.
Solver: TypeAlias = Callable[[Problem, np.ndarray | None, float], Solution]

"""The passes that an accelerator can take over from the CPU."""

from typing import TYPE_CHECKING

import numpy as np

from tfregress.families import Family
from tfregress.rows.runtime import Arrays
from tfregress.rows.source import Source

if TYPE_CHECKING:
    from tfregress.solvers.design import Design


class Resident:
    """A design matrix in an accelerator's memory. This class is the plain case of having none.

    Each pass returns the sums that a fold over the rows would, or `()` to leave it to that fold.
    """

    def __bool__(self) -> bool:
        return False

    def holds(self, design: "Design") -> bool:
        """Tell whether this is the matrix of a design's present rows and basis."""
        return False

    def normal_equations(self, design: "Design", rows: Source) -> Arrays:
        """Return `design.sums_over(rows)`."""
        return ()

    def loss_and_gradient(self, family: Family, coef: np.ndarray) -> Arrays:
        return ()

    def hessian(
        self, family: Family, coef: np.ndarray, damping: float, chosen: np.ndarray
    ) -> Arrays:
        """Return the loss's Hessian in the coefficients of a mask, taken output by output."""
        return ()

    def hessian_blocks(
        self, family: Family, coef: np.ndarray, damping: float, groups: list[slice]
    ) -> Arrays:
        """Return, for each group, each output's own Hessian in `[intercept, group]`."""
        return ()

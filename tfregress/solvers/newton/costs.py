"""Rough costs, by which the solver chooses how much of the Hessian to form.

They are formulas rather than timings, so that a fit takes the same steps on any machine and on
every worker. The constants are nanoseconds on two cores, but only their ratios matter.
"""

import math

from tfregress.solvers.problem import Problem

# The fixed cost of a pass.
_CALL = 2e5


class Costs:
    """Costs in units of one gradient pass over all rows.

    Attributes:
        dense: How many of a row's terms are stored densely.
        cheap: What an exact Hessian may cost and still be worth forming at every step.
        row_factors: The cost of factoring a rows-by-rows matrix for each output.
    """

    def __init__(self, problem: Problem) -> None:
        design = problem.design
        self._rows, (self._terms, self._outputs) = design.rows, problem.free.shape
        self.dense, scattered = design.dense_columns, design.scattered
        outputs, dense, self._cells = self._outputs, self.dense, problem.design.cells
        row = dense * (0.4 + 0.05 * outputs) + scattered * (1 + outputs) + 20 * outputs
        self._pass = _CALL + design.rows * row + 50 * problem.free.size
        # The pairs of a few levels are counted, and those of other sparse terms multiplied.
        pair = 1 if scattered == len(design.basis.levels) <= 8 else 5
        self._gram_row = 0.01 * dense**2 + dense + scattered * (pair * scattered + dense) + 20
        self.cheap = 1.5 + 5 * _CALL / self._pass
        self._is_resident = bool(design.resident)
        if self._is_resident:  # Newton's few steps leave the host the least to do.
            self._pass, self._gram_row = device_costs(design.rows, self._terms, outputs)
            self.cheap = 5.0
        self.row_factors = outputs * _factoring(design.rows) / self._pass

    def hessian(self, rows: int, whole: bool) -> float:
        """The cost of the whole Hessian, or of one for each output, from so many rows."""
        terms, outputs = self._terms, self._outputs
        factoring = _factoring(terms * outputs) if whole else outputs * _factoring(terms)
        gram = _CALL / 4 + 10 * terms**2 + min(rows, self._rows) * self._gram_row
        return 0.5 + (factoring + self._grams(whole) * gram) / self._pass

    def sample_rows(self, whole: bool) -> int:
        """Size a sample: enough rows for each term, but no more than a pass or two will buy."""
        if self._is_resident:
            return self._rows
        affordable = 2 * self._pass / (self._gram_row * self._grams(whole))
        return int(
            max(min(affordable, self._rows / 16, 1e7 / self._cells, 1e5), 6 * self._terms, 4000)
        )

    def _grams(self, whole: bool) -> int:
        return math.comb(self._outputs + 1, 2) if whole else self._outputs


def device_costs(rows: int, terms: int, outputs: int) -> tuple[float, float]:
    """Return what a pass costs on an H100, and one row of a Gram matrix.

    It moves 300 numbers and makes 40,000 operations in a nanosecond. A pass reads the matrix twice
    and the loss's temporaries some 40 times, after about 2 ms of calls.
    """
    row = (2 * terms + 40 * outputs) / 300 + 4 * terms * outputs / 4e4
    return 10 * _CALL + 50 * terms * outputs + rows * row, terms / 100 + 2 * terms**2 / 4e4


def _factoring(side: int) -> float:
    """Return the cost of a Cholesky factor, and of the copies around it."""
    return 0.004 * side**3 + 5 * side**2

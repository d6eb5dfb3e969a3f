"""Rough costs, by which a fit chooses its device and how much of the Hessian to form.

They are formulas rather than timings, so that a fit takes the same steps on any machine and on
every worker. The constants are nanoseconds, on two cores or on an H100.
"""

from typing import NamedTuple, Self

#: The fixed cost of a pass on the host.
CALL = 2e5


class PassCosts(NamedTuple):
    """What the passes over one design matrix cost.

    Attributes:
        gradient: A pass for the loss and its gradient.
        gram_row: One row's part in a Gram matrix.
        cheap_hessian: How many passes a Hessian may cost, and still be worth forming at every step.
    """

    gradient: float
    gram_row: float
    cheap_hessian: float

    @classmethod
    def on_host(
        cls, rows: int, terms: int, outputs: int, dense: int, scattered: float, categories: int
    ) -> Self:
        """Cost rows that have `dense` numbers and `scattered` cells, of which some are levels."""
        row = dense * (0.4 + 0.05 * outputs) + scattered * (1 + outputs) + 20 * outputs
        gradient = CALL + rows * row + 50 * terms * outputs
        # The pairs of a few levels are counted, and those of other sparse terms multiplied.
        pair = 1 if scattered == categories <= 8 else 5
        gram_row = 0.01 * dense**2 + dense + scattered * (pair * scattered + dense) + 20
        return cls(gradient, gram_row, cheap_hessian=1.5 + 5 * CALL / gradient)

    @classmethod
    def on_device(cls, rows: int, terms: int, outputs: int) -> Self:
        """An H100 moves 300 numbers and makes 40,000 operations in a nanosecond.

        A pass reads the matrix twice and the loss's temporaries some 40 times, after about 2 ms of
        calls. A Hessian may cost more here, since Newton's few steps leave the host least to do.
        """
        row = (2 * terms + 40 * outputs) / 300 + 4 * terms * outputs / 4e4
        gradient = 10 * CALL + 50 * terms * outputs + rows * row
        gram_row = terms / 100 + 2 * terms**2 / 4e4
        return cls(gradient, gram_row, cheap_hessian=5.0)


def factoring_cost(side: int) -> float:
    """Return the cost of a Cholesky factor, and of the copies around it."""
    return 0.004 * side**3 + 5 * side**2

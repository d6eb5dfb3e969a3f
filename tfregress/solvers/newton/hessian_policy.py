"""How much of the Hessian the quasi-Newton solver forms, from which rows, and how often.

| Mode | What it forms | For |
|---|---|---|
| `_Exact` | all of it, on all rows, at every step | a small problem, or one on a GPU |
| `_Sampled` | all of it, on a sample | many rows |
| `_Blocks.by_output` | each output's own part, on a sample | many classes |
| `_RowMatrix` | each output's own part, through a matrix of the rows | fewer rows than terms |
| `_Blocks.by_groups` | narrow groups of dense terms, and the rest's diagonal | very many terms |

A Hessian is formed again when progress is slow and the passes since have cost as much. So neither
the passes nor the Hessians can take much more than half of the time.
"""

import abc
import math
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from tfregress.rows.source import Source
from tfregress.solvers import MAX_MATRIX_SIDE
from tfregress.solvers.costs import CALL, factoring_cost
from tfregress.solvers.newton.preconditioners import ByGroups, ByRows, Preconditioner, Whole
from tfregress.solvers.problem import Problem
from tfregress.solvers.qr import EPSILON

# The most terms in one block of a block-diagonal Hessian.
_GROUP = 256
# What it costs, in passes, to draw a sample that has the rare terms.
_DRAWING = 2.5
# The most numbers in a preconditioner, which is 512 MB.
_MOST_MATRIX_CELLS = 2**26
# A solve starts with a cheaper mode if the best one costs more passes than this.
_COSTLY = 15


class HessianPolicy:
    """Keeps a factored Hessian for one solve, and decides when to replace it.

    Each method takes the problem anew, since the line search changes its damping.

    Attributes:
        tolerance: The expected gain, as a share of the objective, at which the solve has converged.
    """

    def __init__(self, problem: Problem) -> None:
        self._costs = _HessianCosts(problem)
        self._best = _best_mode(problem, self._costs)
        self._mode = self._best
        if self._best.price > _COSTLY and problem.design.passes.samples_pay:
            self._mode = _Blocks.by_groups(problem)
        self._pace = _Pace()
        self._preconditioner: Preconditioner | None = None
        self.tolerance = _tolerance(problem, self._best)

    def sample_for_start(self, problem: Problem) -> tuple[Source, int] | None:
        """Draw rows whose optimum is a good start, if there are many. Return too about how many."""
        design = problem.design
        rows = self._costs.sample_rows(whole=True)
        # A thinner sample saves less than its own Hessians cost.
        least = (30 if self._costs.is_exact_as_cheap else 10) * design.basis.size
        if not isinstance(self._best, _Exact | _Sampled) or not least <= rows <= design.rows / 10:
            return None
        sample = problem.sample(problem.start(), rows, unusual=bool(design.basis.levels))
        if isinstance(self._best, _Sampled):
            self._best.first_sample = sample
        return sample, rows

    def renew_if_due(self, problem: Problem, coef: np.ndarray) -> bool:
        """Form the Hessian at `coef` if the last one no longer serves, and tell whether it did."""
        pace = self._pace
        if self._mode != self._best and pace.steps >= self._best.price:
            self._mode = self._best
        elif self._preconditioner is not None and not self._mode.is_stale(problem, pace):
            return False
        self._preconditioner = None  # Frees its matrices before the next are formed.
        self._preconditioner = self._mode.form(problem, coef, pace)
        pace.formed_at = pace.steps
        pace.gains.clear()
        return True

    def precondition(self, gradient: np.ndarray) -> np.ndarray:
        """Multiply by the inverse of the last Hessian."""
        assert self._preconditioner is not None
        return self._preconditioner(gradient)

    def record_step(self, gain: float, objective: float) -> None:
        self._pace.gains.append(gain / (abs(objective) or 1))
        self._pace.steps += 1

    @property
    def is_whole(self) -> bool:
        """Whether the Hessian couples all the coefficients."""
        return self._mode.is_whole

    @property
    def needs_rescaling(self) -> bool:
        """Whether the Hessian is so rough that L-BFGS should correct its scale too."""
        return not self._mode.is_whole or self._mode.sampling_error > 1 / 20


class _HessianCosts:
    """Costs in units of one gradient pass over all rows."""

    def __init__(self, problem: Problem) -> None:
        self._design = problem.design
        self._terms, self._outputs = problem.free.shape
        self._passes = problem.design.passes.costs(self._outputs)
        self._samples_pay = problem.design.passes.samples_pay

    def hessian(self, rows: int, whole: bool) -> float:
        """The cost of the whole Hessian, or of one for each output, from so many rows."""
        if whole:
            factoring = factoring_cost(self._terms * self._outputs)
        else:
            factoring = self._outputs * factoring_cost(self._terms)
        products = min(rows, self._design.rows) * self._passes.gram_row
        gram = CALL / 4 + 10 * self._terms**2 + products
        return 0.5 + (factoring + self._grams(whole) * gram) / self._passes.gradient

    def sample_rows(self, whole: bool) -> int:
        """Size a sample: enough rows for each term, but no more than a pass or two will buy."""
        design = self._design
        if not self._samples_pay:
            return design.rows
        affordable = 2 * self._passes.gradient / (self._passes.gram_row * self._grams(whole))
        most = min(affordable, design.rows / 16, 1e7 / design.cells, 1e5)
        return int(max(most, 6 * self._terms, 4000))

    @property
    def row_factors(self) -> float:
        """The cost of factoring a rows-by-rows matrix for each output."""
        return self._outputs * factoring_cost(self._design.rows) / self._passes.gradient

    @property
    def is_exact_cheap(self) -> bool:
        """Whether the whole Hessian on all rows is worth forming at every step."""
        return self.hessian(self._design.rows, whole=True) < self._passes.cheap_hessian

    @property
    def is_exact_as_cheap(self) -> bool:
        """Whether it costs no more than drawing a sample and forming that one's."""
        sampled = self.hessian(self.sample_rows(whole=True), whole=True) + _DRAWING
        return self.hessian(self._design.rows, whole=True) < sampled

    def _grams(self, whole: bool) -> int:
        return math.comb(self._outputs + 1, 2) if whole else self._outputs


@dataclass
class _Pace:
    """How the solve is going.

    Attributes:
        formed_at: The step at which the last Hessian was formed.
        gains: What each step since then expected to gain, as a share of the objective.
    """

    steps: int = 0
    formed_at: int = 0
    gains: list[float] = field(default_factory=list)

    @property
    def age(self) -> int:
        return self.steps - self.formed_at

    def is_slow(self, sampling_error: float = 0.0) -> bool:
        gains = self.gains
        ratio = 3 * sampling_error
        if ratio > 1 / 5:  # Such steps are uneven, so judge two together.
            return len(gains) > 2 and gains[-1] > ratio**2 * gains[-3]
        return len(gains) > 1 and gains[-1] > max(ratio, 1 / 20) * gains[-2]

    @property
    def has_come_far(self) -> bool:
        """Whether the Hessian is from far away, and the optimum is now near."""
        return self.gains[0] > 0.02 and self.gains[-1] < self.gains[0] / 30


class _Mode(abc.ABC):
    """One way to form the Hessian."""

    #: Whether it couples all the coefficients.
    is_whole = False
    #: What forming it costs, in passes, if a cheaper mode could serve until that is worth paying.
    price = 0.0

    @property
    def sampling_error(self) -> float:
        """What share of the gain a step must leave, because the Hessian comes from a sample."""
        return 0.0

    @abc.abstractmethod
    def form(self, problem: Problem, coef: np.ndarray, pace: _Pace) -> Preconditioner: ...

    @abc.abstractmethod
    def is_stale(self, problem: Problem, pace: _Pace) -> bool: ...


def _best_mode(problem: Problem, costs: _HessianCosts) -> _Mode:
    design = problem.design
    terms, outputs = problem.free.shape

    def fits(side: int) -> bool:
        return side <= MAX_MATRIX_SIDE and outputs * side**2 <= _MOST_MATRIX_CELLS

    if costs.is_exact_cheap and terms * outputs <= MAX_MATRIX_SIDE:
        return _Exact()
    has_columns = design.storage.dense > 0 and not design.storage.is_rotated
    if design.rows < terms and fits(design.rows) and has_columns and not design.source.is_shared:
        return _RowMatrix(problem, costs)
    if not fits(terms):
        return _Blocks.by_groups(problem)
    coupling_pays = terms * outputs <= 1024 and costs.hessian(20 * terms, whole=True) < 4
    if outputs == 1 or coupling_pays:
        return _Sampled(problem, costs)
    return _Blocks.by_output(problem, costs)


def _tolerance(problem: Problem, mode: _Mode) -> float:
    design = problem.design
    is_large = design.storage.dense * problem.outputs > MAX_MATRIX_SIDE
    ends_by_newton = problem.family.strictly_convex and not problem.is_penalised
    if is_large and problem.is_penalised and not isinstance(mode, _RowMatrix):
        # With this many dense coefficients each digit costs many passes, and changes no answer.
        tolerance = 1e-10
    elif ends_by_newton and design.basis.levels and isinstance(mode, _Sampled):
        # Rare levels lag behind the mean gain. One more pass costs less than Newton's second step.
        tolerance = 1e-15
    else:
        tolerance = 1e-14
    # Rounding errors in the gradient alone give an expected gain this large.
    return max(tolerance, min(EPSILON**2 * problem.condition, 1e-8))


class _Exact(_Mode):
    is_whole = True

    def form(self, problem: Problem, coef: np.ndarray, pace: _Pace) -> Preconditioner:
        return Whole(problem, coef)

    def is_stale(self, problem: Problem, pace: _Pace) -> bool:
        return True


class _Sampled(_Mode):
    """The sample grows if the solve drags on. All rows take its place if they cost no more.

    Attributes:
        first_sample: The rows that gave the start, if any did. They give the first Hessian too.
    """

    is_whole = True

    def __init__(self, problem: Problem, costs: _HessianCosts) -> None:
        self._rows = costs.sample_rows(whole=True)
        self._all_rows = problem.design.rows
        self._size = len(problem.free) * problem.outputs**0.5
        self._takes_all_rows = costs.is_exact_as_cheap
        self.price = costs.hessian(self._rows, whole=True)
        self.first_sample: Source | None = None

    @property
    def sampling_error(self) -> float:
        """The eigenvalues of a sample's Gram matrix are off by about √(terms / rows)."""
        if self._takes_all_rows or 3 * self._rows > self._all_rows:
            return 0.0
        return self._size / self._rows

    def form(self, problem: Problem, coef: np.ndarray, pace: _Pace) -> Preconditioner:
        if pace.steps == 0 and self.first_sample is not None:
            return Whole(problem, coef, self.first_sample)
        if self._takes_all_rows:
            return Whole(problem, coef)
        unusual = False
        if pace.steps > 0:
            if pace.steps > 12 or self.sampling_error > 1 / 8:
                self._rows *= 2
            unusual = pace.is_slow(self.sampling_error) or problem.design.storage.scattered > 0
        if not problem.gains_from_sample(self._rows):
            return Whole(problem, coef)
        return Whole(problem, coef, problem.sample(coef, self._rows, unusual, for_hessian=True))

    def is_stale(self, problem: Problem, pace: _Pace) -> bool:
        if pace.age < max(self.price / 2, pace.formed_at):
            return False
        has_changed = pace.has_come_far and not problem.family.quadratic
        return has_changed or pace.is_slow(self.sampling_error)


class _RowMatrix(_Mode):
    """The rows' products are formed once, and factored under each new curvature."""

    def __init__(self, problem: Problem, costs: _HessianCosts) -> None:
        self.is_whole = problem.outputs == 1
        self._factoring = costs.row_factors
        self._products: ByRows | None = None

    def form(self, problem: Problem, coef: np.ndarray, pace: _Pace) -> Preconditioner:
        if self._products is None:
            self._products = ByRows(problem)
        return self._products.at(coef)

    def is_stale(self, problem: Problem, pace: _Pace) -> bool:
        return _has_drifted(problem, pace) and pace.age >= self._factoring


@dataclass
class _Blocks(_Mode):
    """For each output, a block for each of some groups of terms, from about so many rows."""

    groups: list[slice]
    rows: int
    price: float = 0.0

    @classmethod
    def by_output(cls, problem: Problem, costs: _HessianCosts) -> Self:
        rows = costs.sample_rows(whole=False)
        return cls([slice(1, len(problem.free))], rows, costs.hessian(rows, whole=False))

    @classmethod
    def by_groups(cls, problem: Problem) -> Self:
        end = 1 + problem.design.storage.dense
        width = min(_GROUP, _MOST_MATRIX_CELLS // (end * problem.outputs) + 1)
        return cls([slice(at, min(at + width, end)) for at in range(1, end, width)], 16 * _GROUP)

    def form(self, problem: Problem, coef: np.ndarray, pace: _Pace) -> Preconditioner:
        drawn = self.rows * min(problem.outputs, 3)
        if self.groups and problem.gains_from_sample(drawn):
            sample = problem.sample(coef, drawn)
            return ByGroups(problem, coef, self.groups, sample, share=self.rows / drawn)
        return ByGroups(problem, coef, self.groups, share=self.rows / problem.design.rows)

    def is_stale(self, problem: Problem, pace: _Pace) -> bool:
        """The curvature changes most in the first steps."""
        return _has_drifted(problem, pace) and pace.age >= 2 + 2 * pace.formed_at


def _has_drifted(problem: Problem, pace: _Pace) -> bool:
    """Tell whether progress is slow, and a change in the curvature could be the cause."""
    return pace.is_slow() and not problem.family.quadratic

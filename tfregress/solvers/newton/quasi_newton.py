"""Smooth objectives: L-BFGS, preconditioned by as much of the Hessian as pays for itself.

On a small problem that is the whole Hessian at every step, which is Newton's method.
"""

import enum
from dataclasses import replace

import numpy as np

from tfregress.process.forks import cached_property
from tfregress.rows.runtime import Journal
from tfregress.rows.source import Source
from tfregress.solvers import MAX_MATRIX_SIDE
from tfregress.solvers.line_search import Proposal, minimize
from tfregress.solvers.newton.costs import Costs
from tfregress.solvers.newton.lbfgs import LBFGS
from tfregress.solvers.newton.preconditioners import ByGroups, ByRows, Preconditioner, Whole
from tfregress.solvers.problem import Penalty, Point, Problem
from tfregress.solvers.qr import EPSILON
from tfregress.solvers.solution import Solution

# The most terms in one block of a block-diagonal Hessian.
_GROUP = 256
# What it costs, in passes, to draw a sample that has the rare terms.
_DRAWING = 2.5
# The most numbers in a preconditioner, which is 512 MB.
_MOST_MATRIX_CELLS = 2**26


class _Form(enum.Enum):
    """How much of the Hessian is formed."""

    EXACT = "all of it, on all rows, at every step"
    SAMPLED = "all of it, on a sample"
    BY_OUTPUT = "each output's own part, on a sample"
    BY_ROWS = "each output's own part, through a matrix of the rows"
    BY_GROUPS = "narrow groups of dense terms, and the diagonal of the rest"


def quasi_newton(
    problem: Problem, start: np.ndarray | None = None, tolerance: float = 0.0, limit: int = 3000
) -> Solution:
    rule = _QuasiNewton(problem)
    return minimize(problem, rule, rule.warm_start() if start is None else start, tolerance, limit)


class _QuasiNewton:
    """Rebuilds its preconditioner when progress is slow and the passes since have cost as much.

    So neither the passes nor the Hessians can take much more than half of the time.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem, self._costs = problem, Costs(problem)
        self._lbfgs, self._best = LBFGS(problem.free.size), self._best_form()
        whole = self._best in (_Form.EXACT, _Form.SAMPLED)
        self._rows = self._costs.sample_rows(whole)
        self._price = self._costs.hessian(self._rows, whole)
        # Start cheaply where the better form would cost as much as many passes.
        costly = self._best in (_Form.SAMPLED, _Form.BY_OUTPUT) and self._price > 15
        self._form = _Form.BY_GROUPS if costly and not problem.design.resident else self._best
        self._sample: Source | None = None
        self._precondition: Preconditioner | None = None
        self._steps = self._built_at = 0
        self._gains: list[float] = []  # Since the last build, as shares of the objective.
        # With this many dense coefficients each digit costs many passes, and changes no answer.
        large = self._costs.dense * problem.outputs > MAX_MATRIX_SIDE and problem.is_penalised
        self.tolerance = 1e-10 if large and self._best != _Form.BY_ROWS else 1e-14
        # Rare levels lag behind the mean gain. One more pass costs less than Newton's second step.
        ends_by_newton = problem.family.strictly_convex and not problem.is_penalised
        if ends_by_newton and problem.design.basis.levels and self._best == _Form.SAMPLED:
            self.tolerance = 1e-15
        # Rounding errors in the gradient alone give an expected gain this large.
        self.tolerance = max(self.tolerance, min(EPSILON**2 * problem.condition, 1e-8))

    def warm_start(self) -> np.ndarray:
        """Solve a sample, if there are many rows. Its optimum is a few passes from theirs."""
        problem, design = self.problem, self.problem.design
        if self._best not in (_Form.EXACT, _Form.SAMPLED) or 10 * self._rows > design.rows:
            return problem.start()
        if self._rows < (30 if self._is_exact_as_cheap else 10) * design.basis.size:
            return problem.start()  # So thin a sample saves less than its own Hessians cost.
        self._sample = problem.sample(problem.start(), self._rows, bool(design.basis.levels))
        # A light ridge keeps the answer finite, should the sample's classes be separable.
        # It must be lighter still for collinear columns, whose differences it would hide.
        light = 0.1 * problem.null.curvature.min() / self._rows / max(problem.condition / 1e4, 1)
        ridge = problem.l2 + (problem.unit > 0) * light
        # Whether there is a sample depends on the rows' layout, so its solve is not journaled.
        unrecorded = replace(self._sample.runtime, journal=Journal())
        small = replace(design, source=replace(self._sample, runtime=unrecorded), rows=self._rows)
        posed = replace(
            problem, design=small, penalty=Penalty(1.0), unit=np.sqrt(ridge), strengths=None
        )
        return quasi_newton(posed, tolerance=1e-3, limit=20).coef

    def propose(self, point: Point) -> Proposal:
        self._lbfgs.observe(point)
        if self._form != self._best and self._steps >= self._price:
            self._form, self._precondition = self._best, None
        if self._precondition is None or self._is_stale():
            self._precondition = None  # Frees its matrices before the next are formed.
            self._precondition, self._built_at = self._build(point.coef), self._steps
            self._gains.clear()
            if self._is_whole:
                self._lbfgs.forget()
        rescale = not self._is_whole or self._sampling_error > 1 / 20
        step = self._lbfgs.direction(point.gradient, self._precondition, rescale)
        gain = -float(np.vdot(point.gradient, step)) / 2
        self._gains.append(gain / (abs(point.value) or 1))
        self._steps += 1
        return Proposal(step, abs(gain))

    @property
    def _is_whole(self) -> bool:
        by_rows = self._form == _Form.BY_ROWS and self.problem.outputs == 1
        return by_rows or self._form in (_Form.EXACT, _Form.SAMPLED)

    @property
    def _sampling_error(self) -> float:
        """What share of the gain a step must leave, if its Hessian comes from a sample.

        The eigenvalues of a sample's Gram matrix are off by about √(terms / rows).
        """
        rows = self.problem.design.rows
        if self._form != _Form.SAMPLED or self._is_exact_as_cheap or 3 * self._rows > rows:
            return 0.0
        return len(self.problem.free) * self.problem.outputs**0.5 / self._rows

    @property
    def _is_slow(self) -> bool:
        gains, ratio = self._gains, 3 * self._sampling_error
        if ratio > 1 / 5:  # Such steps are uneven, so judge two together.
            return len(gains) > 2 and gains[-1] > ratio**2 * gains[-3]
        return len(gains) > 1 and gains[-1] > max(ratio, 1 / 20) * gains[-2]

    @property
    def _has_come_far(self) -> bool:
        """Whether the Hessian is from far away, and the optimum is now near."""
        is_far = self._gains[0] > 0.02 and self._gains[-1] < self._gains[0] / 30
        return is_far and not self.problem.family.quadratic

    @property
    def _is_exact_as_cheap(self) -> bool:
        return self._costs.hessian(self.problem.design.rows, whole=True) < self._price + _DRAWING

    def _best_form(self) -> _Form:
        design, costs = self.problem.design, self._costs
        terms, outputs = self.problem.free.shape
        is_cheap = costs.hessian(design.rows, whole=True) < costs.cheap
        if is_cheap and terms * outputs <= MAX_MATRIX_SIDE:
            return _Form.EXACT
        side = min(terms, design.rows)
        if side > MAX_MATRIX_SIDE or outputs * side**2 > _MOST_MATRIX_CELLS:
            return _Form.BY_GROUPS
        is_dense = costs.dense and not design.basis.has_smooths
        if design.rows < terms and is_dense and design.source.runtime.team.size == 1:
            return _Form.BY_ROWS
        if terms > MAX_MATRIX_SIDE or outputs * terms**2 > _MOST_MATRIX_CELLS:
            return _Form.BY_GROUPS
        coupling_pays = terms * outputs <= 1024 and costs.hessian(20 * terms, whole=True) < 4
        return _Form.SAMPLED if outputs == 1 or coupling_pays else _Form.BY_OUTPUT

    def _is_stale(self) -> bool:
        age = self._steps - self._built_at
        drifted = self._is_slow and not self.problem.family.quadratic
        match self._form:
            case _Form.EXACT:
                return True
            case _Form.SAMPLED:
                is_due = age >= max(self._price / 2, self._built_at)
                return is_due and (self._is_slow or self._has_come_far)
            case _Form.BY_ROWS:
                return drifted and age >= self._costs.row_factors
            case _:  # The curvature changes most in the first steps.
                return drifted and age >= 2 + 2 * self._built_at

    def _build(self, coef: np.ndarray) -> Preconditioner:
        problem, design = self.problem, self.problem.design
        match self._form:
            case _Form.EXACT:
                return Whole(problem, coef, design.source)
            case _Form.BY_ROWS:
                return self._by_rows.at(coef)
            case _Form.SAMPLED if self._is_exact_as_cheap and (self._steps or not self._sample):
                return Whole(problem, coef, design.source)
            case _Form.SAMPLED if self._steps == 0:
                sample = self._sample or problem.sample(coef, self._rows, for_hessian=True)
                return Whole(problem, coef, sample)
            case _Form.SAMPLED:
                self._rows *= 2 if self._steps > 12 or self._sampling_error > 1 / 8 else 1
                unusual = self._is_slow or bool(design.scattered)
                sample = problem.sample(coef, self._rows, unusual, for_hessian=True)
                return Whole(problem, coef, sample)
            case _Form.BY_OUTPUT:
                groups, rows = [slice(1, len(coef))], self._rows
            case _:
                end = 1 + int(self._costs.dense)
                width = min(_GROUP, _MOST_MATRIX_CELLS // (end * problem.outputs) + 1)
                groups = [slice(at, min(at + width, end)) for at in range(1, end, width)]
                rows = 16 * _GROUP
        if not groups:
            return ByGroups(problem, coef, groups, design.source)
        drawn = rows * min(problem.outputs, 3)
        sample = problem.sample(coef, drawn)
        share = rows / (design.rows if sample is design.source else drawn)
        return ByGroups(problem, coef, groups, sample, share)

    @cached_property
    def _by_rows(self) -> ByRows:
        return ByRows(self.problem)

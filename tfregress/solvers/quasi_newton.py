"""Smooth objectives: L-BFGS, preconditioned by as much of the Hessian as pays for itself.

On a small problem that is the whole Hessian at every step, which is Newton's method.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from tfregress.blocks.source import Source
from tfregress.history import FitResult
from tfregress.objectives import ElasticNet
from tfregress.solvers import MAX_MATRIX_SIDE
from tfregress.solvers.costs import gradient_cost, gram_row_cost, hessian_cost
from tfregress.solvers.line_search import Proposal, descend
from tfregress.solvers.preconditioners import ByOutput, Whole
from tfregress.solvers.problem import Point, Problem

Preconditioner: TypeAlias = Callable[[np.ndarray], np.ndarray]


def quasi_newton(
    problem: Problem, start: np.ndarray | None = None, tolerance: float = 0.0, limit: int = 3000
) -> FitResult:
    rule = QuasiNewton(problem)
    if start is None:
        start = problem.start()
        if rule.whole and 20 * rule.sample_rows < problem.design.rows:
            # The optimum of a sample is a few cheap steps from the optimum of all rows.
            rule.first_sample = problem.sample(start, rule.sample_rows)
            start = _solve_sample(problem, rule.first_sample, rule.sample_rows)
    return descend(problem, rule, start, tolerance, limit)


def _solve_sample(problem: Problem, sample: Source, rows: int) -> np.ndarray:
    """A light ridge keeps the answer finite, should the sample's classes be separable."""
    ridge = problem.l2 + (problem.unit > 0) * 0.1 * np.prod(problem.design.target_mean[:2]) / rows
    design = replace(problem.design, source=sample, rows=rows)
    small = replace(problem, design=design, penalty=ElasticNet(1.0), unit=np.sqrt(ridge))
    return quasi_newton(small, tolerance=1e-3, limit=20).coef


class Memory:
    """The recent steps and changes of gradient, from which L-BFGS corrects a preconditioner."""

    def __init__(self, size: int) -> None:
        # Up to 40 pairs, in at most 256 MB.
        self._pairs: deque[tuple[np.ndarray, np.ndarray]] = deque(
            maxlen=min(max(2**24 // size, 5), 40)
        )
        self._last: Point | None = None

    def observe(self, point: Point) -> None:
        if self._last is not None:
            self._pairs.append((point.coef - self._last.coef, point.gradient - self._last.gradient))
        self._last = point

    def forget(self, keep: int = 0) -> None:
        while len(self._pairs) > keep:
            self._pairs.popleft()

    def direction(
        self,
        gradient: np.ndarray,
        precondition: Preconditioner,
        rescale: bool,
        within: np.ndarray | None = None,
    ) -> np.ndarray:
        """Run the two-loop recursion, on all coefficients or on those of a mask."""
        pairs = (
            self._pairs if within is None else [(s * within, y * within) for s, y in self._pairs]
        )
        curved = [(s, y, sy) for s, y in pairs if (sy := np.vdot(s, y)) > 0]
        rest, amounts = gradient.copy(), []
        for s, y, sy in reversed(curved):
            amounts.append(np.vdot(s, rest) / sy)
            rest -= amounts[-1] * y
        step = precondition(rest)
        if rescale and curved:
            _, y, sy = curved[-1]
            step *= sy / np.vdot(y, precondition(y))
        for (s, y, sy), amount in zip(curved, reversed(amounts), strict=True):
            step += (amount - np.vdot(y, step) / sy) * s
        return -step


class QuasiNewton:
    """Rebuilds its preconditioner when progress is slow and the passes since have cost as much.

    So neither the passes nor the Hessians can take much more than half of the time.
    """

    def __init__(self, problem: Problem) -> None:
        self._problem, self._memory = problem, Memory(problem.free.size)
        design, (terms, outputs) = problem.design, problem.free.shape
        self._pass_cost = gradient_cost(problem)
        # Whole Hessians converge in a few steps; those by output are the cheaper by far.
        self.whole = terms * outputs <= (MAX_MATRIX_SIDE if outputs == 1 else 1024) and (
            outputs == 1
            or hessian_cost(problem, min(design.rows, 20 * terms), True) < 4e6 + 4 * self._pass_cost
        )
        affordable = (
            3
            * self._pass_cost
            / (gram_row_cost(problem) * (outputs**2 / 2 if self.whole and outputs > 1 else outputs))
        )
        self.sample_rows = int(max(min(affordable, 200 * terms), 6 * terms, 4000))
        self.first_sample: Source | None = None
        self._newton = self.whole and self._cost(design.rows) <= 2 + 1e6 / self._pass_cost
        self._matrices_fit = terms <= MAX_MATRIX_SIDE and outputs * terms**2 <= 2**26
        self._diagonal = not self._matrices_fit or self._cost(self.sample_rows) > 15
        self._precondition: Preconditioner | None = None
        self._steps = self._built_at = 0
        self._gains = [np.inf, np.inf]
        # Each further digit costs a large softmax many passes, and changes none of its answers.
        large = outputs > 1 and terms * outputs > MAX_MATRIX_SIDE and problem.penalty.alpha
        self.tolerance = 1e-8 if large else 1e-14

    def propose(self, point: Point) -> Proposal:
        self._memory.observe(point)
        if self._precondition is None or self._due():
            self._precondition = None  # Frees its matrices before the next are formed.
            self._precondition, self._built_at = self._build(point.coef), self._steps
            self._memory.forget(keep=0 if self.whole and not self._diagonal else 40)
        rescale = self._diagonal or not self.whole
        step = self._memory.direction(point.gradient, self._precondition, rescale)
        gain = -float(np.vdot(point.gradient, step)) / 2
        self._steps, self._gains = self._steps + 1, [self._gains[1], gain]
        return Proposal(step, gain)

    def _cost(self, rows: int) -> float:
        """The cost, in passes, of matrices from so many rows."""
        rows = min(rows, self._problem.design.rows)
        return 0.5 + hessian_cost(self._problem, rows, self.whole) / self._pass_cost

    def _due(self) -> bool:
        if self._newton:
            return True
        age, slow = self._steps - self._built_at, self._gains[1] > self._gains[0] / 10
        if self._diagonal and self._matrices_fit and self._steps >= self._cost(self.sample_rows):
            self._diagonal = False
            return True
        if self._diagonal:
            return not self._problem.squared and age >= 3 + 2 * self._built_at
        if self.whole:
            return slow and age >= self._cost(self.sample_rows)
        return slow and age >= max(self._cost(self.sample_rows) / 2, 2 * self._built_at, 2)

    def _build(self, coef: np.ndarray) -> Preconditioner:
        problem, design = self._problem, self._problem.design
        if self._newton:
            return Whole(problem, coef, design.source)
        if self._diagonal:
            numeric = int(design.basis.edges[0])
            head = numeric if design.density == 1 and numeric <= min(256, len(coef) - 1) else 1
            return ByOutput(problem, coef, head, design.source)
        if self.whole:
            sample = self.first_sample or problem.sample(coef, self.sample_rows)
            self.first_sample = None
            if self._steps > 6:
                self.sample_rows *= 2
            return Whole(problem, coef, sample)
        rows = 4 * self.sample_rows
        sample = problem.sample(coef, rows)
        share = self.sample_rows / (design.rows if sample is design.source else rows)
        return ByOutput(problem, coef, len(coef), sample, share)

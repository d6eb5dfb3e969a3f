"""Smooth objectives: L-BFGS, preconditioned by as much of the Hessian as pays for itself.

On a small problem that is the whole Hessian at every step, which is Newton's method. `minimize`
has the loop, with its line search and its test of convergence. `HessianPolicy` has all the choices.
"""

from collections import deque
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg.blas import daxpy, ddot

from tfregress.rows.runtime import Journal
from tfregress.rows.source import Source
from tfregress.solvers.line_search import Proposal, minimize
from tfregress.solvers.newton.hessian_policy import HessianPolicy
from tfregress.solvers.newton.preconditioners import Preconditioner
from tfregress.solvers.problem import Penalty, Point, Problem
from tfregress.solvers.solution import Solution


class LBFGS:
    """Recent steps `s` and changes of gradient `y`, which correct a preconditioner."""

    def __init__(self, size: int) -> None:
        # Up to 40 pairs, in at most 256 MB.
        self._pairs: deque[_Pair] = deque(maxlen=min(max(2**24 // size, 5), 40))
        self._last: Point | None = None

    def observe(self, point: Point) -> None:
        last = self._last
        if last is not None:
            self._pairs.append(_Pair.of(point.coef - last.coef, point.gradient - last.gradient))
        self._last = point

    def forget(self) -> None:
        self._pairs.clear()

    def direction(
        self,
        gradient: np.ndarray,
        precondition: Preconditioner,
        rescale: bool,
        within: np.ndarray | None = None,
    ) -> np.ndarray:
        """Run the two-loop recursion, on all coefficients or on those of a mask."""
        pairs = list(self._pairs)
        if within is not None:
            pairs = [_Pair.of(s * within.ravel(), y * within.ravel()) for s, y, _ in pairs]
        curved = [pair for pair in pairs if pair.curvature > 0]
        rest = gradient.flatten()
        amounts = []
        for s, y, curvature in reversed(curved):
            amounts.append(ddot(s, rest) / curvature)
            rest = daxpy(y, rest, a=-amounts[-1])
        step = precondition(rest.reshape(gradient.shape)).ravel()
        if rescale and curved:
            _, y, curvature = curved[-1]
            step *= curvature / np.vdot(y, precondition(y.reshape(gradient.shape)))
        for (s, y, curvature), amount in zip(curved, reversed(amounts), strict=True):
            step = daxpy(s, step, a=amount - ddot(y, step) / curvature)
        return -step.reshape(gradient.shape)


class _Pair(NamedTuple):
    s: np.ndarray
    y: np.ndarray
    curvature: float

    @classmethod
    def of(cls, s: np.ndarray, y: np.ndarray) -> Self:
        return cls(s.ravel(), y.ravel(), float(np.vdot(s, y)))


def quasi_newton(
    problem: Problem, start: np.ndarray | None = None, tolerance: float = 0.0, limit: int = 3000
) -> Solution:
    policy = HessianPolicy(problem)
    if start is None:
        start = problem.start()
        sample = policy.sample_for_start(problem)
        if sample is not None:
            start = _optimum_of_sample(problem, *sample)
    return minimize(problem, _QuasiNewton(problem, policy), start, tolerance, limit)


class _QuasiNewton:
    """The `Rule` that proposes each step."""

    def __init__(self, problem: Problem, policy: HessianPolicy) -> None:
        self.problem = problem
        self.tolerance = policy.tolerance
        self._policy = policy
        self._lbfgs = LBFGS(problem.free.size)

    def propose(self, point: Point) -> Proposal:
        policy = self._policy

        # 1. Learn the curvature along the last step, from the change in the gradient.
        self._lbfgs.observe(point)

        # 2. Form and factor a Hessian, if one is due. A whole one replaces all that was learnt.
        if policy.renew_if_due(self.problem, point.coef) and policy.is_whole:
            self._lbfgs.forget()

        # 3. Step to the minimum of the quadratic model.
        step = self._lbfgs.direction(point.gradient, policy.precondition, policy.needs_rescaling)

        # 4. Note the gain that the model expects. How fast that falls tells how good the model is.
        gain = -float(np.vdot(point.gradient, step)) / 2
        policy.record_step(gain, point.value)
        return Proposal(step, abs(gain))


def _optimum_of_sample(problem: Problem, sample: Source, rows: int) -> np.ndarray:
    """Solve a sample of about so many rows. Its optimum is a few passes from that of all rows."""
    # A light ridge keeps the answer finite, should the sample's classes be separable.
    # It must be lighter still for collinear columns, whose differences it would hide.
    light = 0.1 * problem.null.curvature.min() / rows / max(problem.condition / 1e4, 1)
    ridge = problem.l2 + np.where(problem.unit > 0, light, 0)
    # Whether there is a sample depends on the rows' layout, so its solve is not journaled.
    unrecorded = replace(sample, runtime=replace(sample.runtime, journal=Journal()))
    small = replace(problem.design, source=unrecorded, rows=rows)
    posed = replace(
        problem, design=small, penalty=Penalty(1.0), unit=np.sqrt(ridge), strengths=None
    )
    return quasi_newton(posed, tolerance=1e-3, limit=20).coef

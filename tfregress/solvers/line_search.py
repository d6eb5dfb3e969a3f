"""The iteration that the Newton-like solvers share: propose a step, and search along it."""

from typing import NamedTuple, Protocol

import numpy as np

from tfregress.rows.runtime import Arrays
from tfregress.solvers.history import History, StopReason
from tfregress.solvers.problem import Point, Problem
from tfregress.solvers.solution import Solution

_MOST_TRIALS = 40
# Objectives this close are equal to within the rounding of a long sum.
ROUNDING = 1e-13
# A loss that is a difference of large numbers, as for huge counts, may blur objectives this close.
_BLURRED = 1e-7
# Armijo's condition: a step must gain this share of what its initial slope promises.
_SUFFICIENT = 1e-4


class Proposal(NamedTuple):
    """A step, and how much the solver's quadratic model expects it to lower the objective.

    Attributes:
        signs: If given, a coefficient that would take the opposite sign stops at zero.
    """

    step: np.ndarray
    gain: float
    signs: np.ndarray | None = None

    def move(self, coef: np.ndarray, length: float) -> np.ndarray:
        moved = coef + length * self.step
        return moved if self.signs is None else np.where(moved * self.signs < 0, 0, moved)


class Rule(Protocol):
    #: The expected gain, as a share of the objective, below which this rule has converged.
    tolerance: float
    #: `minimize` adapts its damping.
    problem: Problem

    def propose(self, point: Point) -> Proposal: ...


def minimize(
    problem: Problem, rule: Rule, start: np.ndarray, tolerance: float = 0.0, limit: int = 3000
) -> Solution:
    """Follow a rule until its expected gain is negligible.

    That gain comes from the gradient on all rows, and does not depend on the columns' units.

    Args:
        tolerance: Accept this relative gain, if it is more than the rule would.
    """
    journal = problem.design.source.runtime.journal

    def iterate() -> Arrays:
        state_before = journal.kept()
        if not state_before:
            state_before = (start, 1, (), ())
        coef, passes, epochs, losses = state_before
        epochs = list(epochs)
        losses = list(losses)
        point = problem.evaluate(coef)
        if not losses:
            point = _unless_overflowing(problem, point)
        # Without a floor, an objective that tends to zero would never meet a relative tolerance.
        floor = 1e-3 * abs(losses[0] if losses else point.value)
        # Outliers can make a robust loss as large as they like, without making it any steeper.
        ceiling = problem.null.typical_loss if problem.damping else np.inf

        def state() -> Arrays:
            return point.coef, passes, np.array(epochs), np.array(losses)

        stop = StopReason.ITERATION_LIMIT
        while len(losses) < limit:
            journal.keep(state)
            epochs.append(passes)
            losses.append(point.value)

            # 1. Ask the rule for a step.
            proposal = rule.propose(point)

            # 2. If it would gain next to nothing, take it and stop.
            size = abs(point.value) + floor
            is_rounding = np.abs(proposal.step).max() <= 1e-15 * np.abs(point.coef).max()
            if is_rounding or proposal.gain <= max(tolerance, rule.tolerance) * min(size, ceiling):
                point = point._replace(coef=proposal.move(point.coef, 1.0))
                stop = StopReason.CONVERGED
                break

            # 3. Search along it, and damp the next step by how far this one had to be cut.
            reached, trials = search(problem, point, proposal, ROUNDING * size)
            if reached is None:
                stop = StopReason.STALLED
                break
            point = reached
            passes += trials
            rule.problem = rule.problem.after_search(trials)
        return point.coef, point.value, np.array(epochs), np.array(losses), stop.value

    coef, value, epochs, losses, stop = journal.remember(iterate)
    history = History()
    history.record(np.arange(len(losses)), epoch=epochs, loss=losses)
    return Solution(problem, coef.copy(), float(value), history, StopReason(str(stop)))


def _unless_overflowing(problem: Problem, point: Point) -> Point:
    """Give up a warm start that is worse than none. Under a log link one wild row can do that."""
    if problem.family.link != "log" or not point.coef[1:].any():
        return point
    is_sound = point.value <= problem.null.loss + abs(problem.null.loss)
    return point if is_sound else problem.evaluate(problem.start())


def search(
    problem: Problem, point: Point, proposal: Proposal, slack: float
) -> tuple[Point | None, int]:
    """Backtrack by quadratic interpolation, until Armijo's condition holds to within `slack`."""
    length = 1.0
    slope = -2 * proposal.gain
    for trial in range(1, _MOST_TRIALS + 1):
        reached = problem.evaluate(proposal.move(point.coef, length))
        rise = reached.value - point.value
        allowed = slack
        if abs(rise) <= _BLURRED * abs(point.value) and (rise > slack or problem.damping):
            rise = _rise_by_gradients(problem, point, reached)
            allowed = 0.0
        if rise <= _SUFFICIENT * length * slope + allowed:
            return reached, trial
        lowest = -slope * length / (2 * (rise - slope * length))
        length *= min(lowest, 0.5) if lowest > 0.05 else 0.05
    return None, _MOST_TRIALS


def _rise_by_gradients(problem: Problem, point: Point, reached: Point) -> float:
    """Measure a rise by the trapezoid rule, which keeps the digits that a difference loses."""
    smooth = np.vdot(point.gradient + reached.gradient, reached.coef - point.coef) / 2
    return float(smooth + np.sum(problem.l1 * (np.abs(reached.coef) - np.abs(point.coef))))

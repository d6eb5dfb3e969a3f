"""The exact minimum of a piecewise linear loss, by a primal-dual interior point method.

This is the Frisch-Newton method of Portnoy and Koenker (1997), with Mehrotra's (1992) predictor and
corrector, weights and a ridge. A row's error is split into its positive and negative `parts`. Its
dual variable, the negated slope, lies between two bounds, and `slack` is its distance from each.
Each step is one weighted least-squares solve, and drives the complementarity products
`parts * slack` towards zero. Their weighted sum is the duality gap.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tfregress.rows.block import Block
from tfregress.rows.runtime import Arrays
from tfregress.rows.threads import parallel_map
from tfregress.solvers.factor import add_to_diagonal, cholesky_solve, positive_factor, submatrix
from tfregress.solvers.history import History, StopReason
from tfregress.solvers.problem import Problem
from tfregress.solvers.solution import Solution

_MOST_STEPS = 500
# A step goes this share of the way to the nearest bound, so that the point stays interior.
_TO_THE_BOUNDARY = 0.99
# Breaking a constraint costs this many times what all the rows together could gain by it.
_FORBIDDING = 1e3


def target_less_offset(block: Block) -> np.ndarray:
    return block.target if block.offset is None else block.target - block.offset


class Pooled(NamedTuple):
    """Rows that each stand for many: their mean terms `[rows, terms]` and target, and weight."""

    terms: np.ndarray
    target: np.ndarray
    weight: np.ndarray


class LinearProgram:
    """The rows of the linear programme: this worker's blocks, pooled rows, and the lasso.

    The lasso on a coefficient is one more row, with that term alone, target 0 and slopes ±1.
    A constraint is a row too, with target 0, no cost above that, and an exact penalty below.
    All workers hold the pooled rows and these, each with its share of their weight.

    Attributes:
        constraints: The positions of the constraints' rows.
    """

    def __init__(
        self, problem: Problem, blocks: Sequence[Block], pooled: Pooled | None = None
    ) -> None:
        design = problem.design
        if pooled is None:
            pooled = Pooled(np.empty((0, design.basis.size)), np.empty(0), np.empty(0))
        own = sum(map(len, blocks)) + len(pooled.weight)
        if problem.is_constrained:
            rows = design.constraints.rows
            pooled = Pooled(
                np.vstack([pooled.terms, rows]),
                np.append(pooled.target, np.zeros(len(rows))),
                np.append(pooled.weight, np.full(len(rows), design.weight / design.rows)),
            )
        self.problem = problem
        self._source = design.source
        self._matrices = list(map(design.basis.matrix, blocks))
        self._pooled = pooled.terms
        self.lasso = np.flatnonzero(problem.l1[:, 0] * problem.free[:, 0])
        self._edges = np.cumsum([*map(len, blocks), len(pooled.weight)])
        targets = [target_less_offset(block) for block in blocks]
        self.target = np.concatenate([*targets, pooled.target, np.zeros(len(self.lasso))])
        shared = np.append(pooled.weight, problem.l1[self.lasso, 0] * design.weight)
        weights = [block.weight for block in blocks]
        holders = self._total(1)
        self.weight = np.concatenate([*weights, shared / holders]) / design.weight
        self.slopes = np.tile(np.array(problem.family.kink)[:, None], len(self.weight))
        self.slopes[:, self._edges[-1] :] = [[-1], [1]]
        self.constraints = slice(own, self._edges[-1])
        self.slopes[:, self.constraints] = [[-_FORBIDDING * design.rows], [0]]

    def __matmul__(self, coef: np.ndarray) -> np.ndarray:
        own = [(matrix @ coef[:, None])[:, 0] for matrix in self._matrices]
        return np.concatenate([*own, self._pooled @ coef, coef[self.lasso]])

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Return `X.T @ (weight * values)`."""
        *own, pooled, lasso = np.split(self.weight * values, self._edges)
        sums = pooled @ self._pooled
        sums[self.lasso] += lasso
        for matrix, part in zip(self._matrices, own, strict=True):
            sums += matrix.weighted_sums(part[:, None])[:, 0]
        return self._total(sums)

    def gram(self, values: np.ndarray) -> np.ndarray:
        """Return `X.T @ diag(weight * values) @ X`."""
        *own, pooled, lasso = np.split(self.weight * values, self._edges)
        gram = (self._pooled.T * pooled) @ self._pooled
        gram[self.lasso, self.lasso] += lasso
        for part in parallel_map(lambda at: self._matrices[at].gram(own[at]), range(len(own))):
            gram += part
        return self._total(gram)

    def mean(self, values: np.ndarray) -> float:
        return float(self._total(np.dot(self.weight, values)))

    def longest_step(self, values: np.ndarray, step: np.ndarray) -> float:
        """Return the length, up to 1, at which all values on all workers stay above zero."""
        (steepest,) = self._source.merged(lambda: (np.min(step / values, initial=0),), min)
        return _TO_THE_BOUNDARY / max(-steepest, _TO_THE_BOUNDARY)

    def _total(self, own: Any) -> Any:
        """Add up a number or an array over the workers."""
        return self._source.merged(lambda: (own,))[0]


_SIDES = np.array([[1.0], [-1.0]])


def interior_point(program: LinearProgram, start: np.ndarray, tolerance: float = 1e-12) -> Solution:
    """Minimise until the duality gap is below `tolerance` of the objective."""
    problem = program.problem
    free = problem.free[:, 0]
    ridge = problem.l2[:, 0]
    typical = problem.null.typical_loss
    weight = program.mean(np.ones(len(program.weight)))
    coef = start[:, 0].copy()
    error = program.target - program @ coef
    # `parts` and `slack` are `[2, rows]`: above the fit, and below it.
    parts = np.maximum(_SIDES * error, 0) + (program.mean(np.abs(error)) / weight / 4 or typical)
    slack = np.abs(program.slopes)
    # A constraint's multiplier starts at 1, and the amount by which it is broken near 0.
    slack[:, program.constraints] += [[-1], [1]]
    parts[0, program.constraints] /= slack[0, program.constraints]
    is_tied = ridge.any() or problem.is_constrained
    infeasible = 1.0 if is_tied else 0.0
    history = History()
    stop = StopReason.ITERATION_LIMIT

    for step in range(_MOST_STEPS):
        error = program.target - program @ coef
        value = program.mean(np.max(-program.slopes * error, axis=0)) + ridge @ coef**2 / 2
        gap = program.mean(np.sum(parts * slack, axis=0))
        size = min(value, typical) + 1e-4 * typical
        history.record(step, epoch=step, loss=value)
        if gap <= tolerance * size and infeasible < 1e-9:
            stop = StopReason.CONVERGED
            break
        direction = _Newton(program, coef, error, parts, slack)
        _, d_parts, d_slack = direction.towards(np.zeros_like(parts))
        primal = program.longest_step(parts, d_parts)
        dual = program.longest_step(slack, d_slack)
        reached = program.mean(
            np.sum((parts + primal * d_parts) * (slack + dual * d_slack), axis=0)
        )
        center = gap / (2 * weight) * (reached / gap) ** 3  # Mehrotra's centring.
        d_coef, d_parts, d_slack = direction.towards(center - d_parts * d_slack)
        primal = program.longest_step(parts, d_parts)
        dual = program.longest_step(slack, d_slack)
        if is_tied:  # Both sides must become feasible, and a ridge ties them to each other.
            primal = dual = min(primal, dual)
        coef[free] += primal * d_coef[free]
        parts = parts + primal * d_parts
        slack = slack + dual * d_slack
        infeasible *= 1 - dual

    # An interior point is next to the lasso's zeros, but never on them.
    sizes = np.abs(coef) * np.sqrt(problem.design.mean_square)
    coef[program.lasso[sizes[program.lasso] < 1e3 * tolerance * size]] = 0
    return Solution(problem, coef[:, None], value, history, stop)


class _Newton:
    """The optimality conditions, linearised at one point and factored once for two steps."""

    def __init__(
        self,
        program: LinearProgram,
        coef: np.ndarray,
        error: np.ndarray,
        parts: np.ndarray,
        slack: np.ndarray,
    ) -> None:
        self._program = program
        self._free = program.problem.free[:, 0]
        self._error = error
        self._parts = parts
        self._slack = slack
        self._ratio = parts / slack
        self._weight = 1 / (self._ratio[0] + self._ratio[1])
        self._dual = -program.slopes[0] - slack[0]
        ridge = program.problem.l2[:, 0]
        gram = program.gram(self._weight)
        add_to_diagonal(gram, ridge)
        self._factor = positive_factor(submatrix(gram, self._free))
        self._ridge_gradient = ridge * coef

    def towards(self, products: np.ndarray) -> Arrays:
        """Return the steps in `coef`, `parts` and `slack` that make `parts * slack` as given."""
        wanted = products / self._slack
        residual = self._error - wanted[0] + wanted[1]
        right = self._program.sums(self._dual + self._weight * residual) - self._ridge_gradient
        d_coef = np.zeros(len(right))
        d_coef[self._free] = cholesky_solve(self._factor, right[self._free])
        d_slack = _SIDES * (self._weight * (self._program @ d_coef - residual))
        return d_coef, wanted - self._parts - self._ratio * d_slack, d_slack

"""The exact minimum of a piecewise linear loss, by a primal-dual interior point method.

This is the Frisch-Newton method of Portnoy and Koenker (1997), with Mehrotra's corrector, weights
and a ridge. A row's error is split as `above - below`, and its dual `pull`, the negated slope, lies
between two bounds. Each step is one weighted least-squares solve, and drives the products of the
parts with the distances to those bounds towards zero. Their weighted sum bounds the distance to
the optimum.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tfregress.rows.block import Block
from tfregress.rows.runtime import Arrays
from tfregress.rows.source import add
from tfregress.rows.threads import parallel_map
from tfregress.solvers.factor import positive_factor, solve, submatrix
from tfregress.solvers.history import FitResult, History, StopReason
from tfregress.solvers.problem import Problem

_MOST_STEPS = 500
_TO_THE_BOUNDARY = 0.99


class Pooled(NamedTuple):
    """Rows that each stand for many: their mean terms `[rows, terms]` and target, and weight."""

    terms: np.ndarray
    target: np.ndarray
    weight: np.ndarray


class Program:
    """The rows of the linear programme: this worker's blocks, pooled rows, and the lasso.

    The lasso on a coefficient is one more row, with that term alone, target 0 and slopes ±1.
    All workers hold the pooled rows and the lasso's, each with its share of their weight.
    """

    def __init__(
        self, problem: Problem, blocks: Sequence[Block], pooled: Pooled | None = None
    ) -> None:
        design = problem.design
        pooled = pooled or Pooled(np.empty((0, design.basis.size)), np.empty(0), np.empty(0))
        self.problem, self._team = problem, design.source.runtime.team
        self._matrices, self._pooled = list(map(design.basis.matrix, blocks)), pooled.terms
        self.lasso = np.flatnonzero(problem.l1[:, 0] * problem.free[:, 0])
        self._edges = np.cumsum([*map(len, blocks), len(pooled.weight)])
        targets = [-block.plus_offset(-block.target) for block in blocks]
        self.target = np.concatenate([*targets, pooled.target, np.zeros(len(self.lasso))])
        shared = np.append(pooled.weight, problem.l1[self.lasso, 0] * design.weight)
        weights = [block.weight for block in blocks]
        self.weight = np.concatenate([*weights, shared / self._team.size]) / design.weight
        self.slopes = np.tile(np.array(problem.family.kink)[:, None], len(self.weight))
        self.slopes[:, self._edges[-1] :] = [[-1], [1]]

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
        return self.total(sums)[0]

    def gram(self, values: np.ndarray) -> np.ndarray:
        """Return `X.T @ diag(weight * values) @ X`."""
        *own, pooled, lasso = np.split(self.weight * values, self._edges)
        gram = (self._pooled.T * pooled) @ self._pooled
        gram[self.lasso, self.lasso] += lasso
        for part in parallel_map(lambda at: self._matrices[at].gram(own[at]), range(len(own))):
            gram += part
        return self.total(gram)[0]

    def mean(self, values: np.ndarray) -> float:
        return float(self.total(np.dot(self.weight, values))[0])

    def total(self, *arrays: np.ndarray) -> Arrays:
        return functools.reduce(add, self._team.share(lambda: arrays))

    def longest_step(self, values: np.ndarray, step: np.ndarray) -> float:
        """Return the length, up to 1, at which all values on all workers stay above zero."""
        shares = self._team.share(lambda: (np.min(step / values, initial=0),))
        return _TO_THE_BOUNDARY / max(-min(share[0] for share in shares), _TO_THE_BOUNDARY)


_SIDES = np.array([[1.0], [-1.0]])


def interior_point(program: Program, start: np.ndarray, tolerance: float = 1e-12) -> FitResult:
    """Minimise until the duality gap is below `tolerance` of the objective."""
    problem, history = program.problem, History()
    free, ridge, typical = problem.free[:, 0], problem.l2[:, 0], problem.null.typical_loss
    coef, weight = start[:, 0].copy(), program.mean(np.ones(len(program.weight)))
    error = program.target - program @ coef
    # Each has two rows. `parts` is `above` and `below`, and `room` the distances to the bounds.
    parts = np.maximum(_SIDES * error, 0) + (program.mean(np.abs(error)) / weight / 4 or typical)
    room, stop, infeasible = np.abs(program.slopes), StopReason.ITERATION_LIMIT, float(ridge.any())

    for step in range(_MOST_STEPS):
        error = program.target - program @ coef
        value = program.mean(np.max(-program.slopes * error, axis=0)) + ridge @ coef**2 / 2
        gap, size = program.mean(np.sum(parts * room, axis=0)), min(value, typical) + 1e-4 * typical
        history.record(step, epoch=step, loss=value)
        if gap <= tolerance * size and infeasible < 1e-9:
            stop = StopReason.CONVERGED
            break
        direction = _Newton(program, coef, error, parts, room)
        _, d_parts, d_room = direction.towards(np.zeros_like(parts))
        primal, dual = program.longest_step(parts, d_parts), program.longest_step(room, d_room)
        reached = program.mean(np.sum((parts + primal * d_parts) * (room + dual * d_room), axis=0))
        center = gap / (2 * weight) * (reached / gap) ** 3
        d_coef, d_parts, d_room = direction.towards(center - d_parts * d_room)
        primal, dual = program.longest_step(parts, d_parts), program.longest_step(room, d_room)
        if ridge.any():  # It ties the coefficients to the dual.
            primal = dual = min(primal, dual)
        coef[free] += primal * d_coef[free]
        parts, room = parts + primal * d_parts, room + dual * d_room
        infeasible *= 1 - dual

    # An interior point is next to the lasso's zeros, but never on them.
    sizes = np.abs(coef) * np.sqrt(problem.design.mean_square)
    coef[program.lasso[sizes[program.lasso] < 1e3 * tolerance * size]] = 0
    return FitResult(coef[:, None], value, history, stop)


class _Newton:
    """The optimality conditions, linearised at one point and factored once for two steps."""

    def __init__(
        self,
        program: Program,
        coef: np.ndarray,
        error: np.ndarray,
        parts: np.ndarray,
        room: np.ndarray,
    ) -> None:
        self._program, self._free = program, program.problem.free[:, 0]
        self._error, self._parts, self._room, self._ratio = error, parts, room, parts / room
        self._stiffness = 1 / (self._ratio[0] + self._ratio[1])
        self._pull = -program.slopes[0] - room[0]
        ridge, gram = program.problem.l2[:, 0], program.gram(self._stiffness)
        gram[np.diag_indices_from(gram)] += ridge
        self._factor, self._shrink = positive_factor(submatrix(gram, self._free)), ridge * coef

    def towards(self, products: np.ndarray) -> Arrays:
        """Return the steps in `coef`, `parts` and `room` that make `parts * room` as given."""
        wanted = products / self._room
        residual = self._error - wanted[0] + wanted[1]
        right = self._program.sums(self._pull + self._stiffness * residual) - self._shrink
        d_coef = np.zeros(len(right))
        d_coef[self._free] = solve(self._factor, right[self._free])
        d_room = _SIDES * (self._stiffness * (self._program @ d_coef - residual))
        return d_coef, wanted - self._parts - self._ratio * d_room, d_room

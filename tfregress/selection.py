"""Choosing the penalty: warm-started paths, and cross-validation along them."""

import functools
import operator
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from tfregress.blocks.block import Block
from tfregress.blocks.runtime import Arrays
from tfregress.blocks.source import Source, add
from tfregress.blocks.splits import fold_numbers
from tfregress.errors import DataError
from tfregress.predictor import Predictor
from tfregress.solvers.exact import solve_penalised
from tfregress.solvers.problem import Problem
from tfregress.terms.design import NormalEquations

# Points on a path need only rank the penalties. The chosen one is then solved in full.
_PATH_TOLERANCE = 1e-7


@dataclass(frozen=True)
class CrossValidation:
    """Held-out losses `[alphas, folds]`, and the path `[alphas, terms, outputs]` on all rows."""

    alphas: np.ndarray
    losses: np.ndarray
    path: np.ndarray

    @property
    def best(self) -> int:
        return int(self.losses.mean(axis=1).argmin())

    def scores(self) -> pd.DataFrame:
        """Tabulate by alpha the mean held-out loss and its standard error."""
        error = self.losses.std(axis=1, ddof=1) / np.sqrt(self.losses.shape[1])
        columns = {"loss": self.losses.mean(axis=1), "std_err": error}
        return pd.DataFrame(columns, pd.Index(self.alphas, name="alpha"))

    def path_table(self, predictor: Predictor, own_units: bool) -> pd.DataFrame:
        """Tabulate the coefficients by alpha, with a column for each term."""
        stacked = np.hstack(list(self.path))
        stacked = predictor.basis.in_own_units(stacked) if own_units else stacked
        rows = stacked[1:].T.reshape(len(self.alphas), -1)
        return pd.DataFrame(rows, pd.Index(self.alphas, name="alpha"), predictor.index(False))


def candidate_alphas(problem: Problem) -> np.ndarray:
    """List penalties from one that leaves almost no model down to one that hardly matters."""
    design, penalised = problem.design, (problem.unit > 0) & problem.free
    tall = design.rows > design.basis.size
    if problem.penalty.l1_ratio:
        pull = np.abs(problem.evaluate(problem.start()).gradient) / np.where(
            penalised, problem.unit, np.inf
        )
        top = (pull.max() or 1) / problem.penalty.l1_ratio
        return top * np.geomspace(1, 1e-4 if tall else 1e-2, 100 if problem.squared else 30)
    # A ridge acts on a term from about where it equals the term's mean square.
    terms = penalised.any(axis=1)
    squares = design.mean_square[terms] / problem.unit[terms, 0] ** 2 if terms.any() else np.ones(1)
    low = np.median(squares) * min(1e-4, 0.01 / design.weight)
    return np.geomspace(100 * squares.max(), low, 50 if problem.has_normal_equations else 20)


def penalty_path(problem: Problem, alphas: np.ndarray) -> np.ndarray:
    """Return `[alphas, terms, outputs]` coefficients, starting each solve from the one before."""
    path = [problem.start()]
    for alpha in alphas:
        path.append(solve_penalised(problem.with_alpha(alpha), path[-1], _PATH_TOLERANCE).coef)
    return np.array(path[1:])


def cross_validate(
    problem: Problem, pose: Callable[[Source], Problem], folds: int, seed: int
) -> tuple[Problem, CrossValidation]:
    """Score each candidate penalty on rows that took no part in the fit or in its scaling.

    Args:
        pose: Learns a basis from some rows and poses the problem on them.

    Returns:
        The problem with the best penalty, and the evidence.
    """
    design, basis = problem.design, problem.design.basis
    classes = 0 if problem.squared else len(design.target_mean)
    numbers = fold_numbers(design.source, folds, classes, seed)
    held = [design.source.where(numbers == fold) for fold in range(min(folds, design.rows))]
    if len(held) < folds:
        raise DataError(f"{design.rows} sample(s) are too few for {folds} folds. Give alpha.")
    if problem.has_normal_equations and basis.monomials.linear and basis.complete:
        sums = [design.sums_over(rows) for rows in held]
        problem = replace(problem, design=replace(design, known_sums=functools.reduce(add, sums)))
        alphas = candidate_alphas(problem)
        losses = [_losses_from_sums(problem, alphas, NormalEquations(*own)) for own in sums]
    else:
        alphas, losses = candidate_alphas(problem), []
        for fold, rows in enumerate(held):
            training = pose(design.source.where(numbers != fold))
            if training.design.rows < design.rows:
                losses.append(_losses_from_rows(training, alphas, rows))
    if len(losses) < 2:
        raise DataError("The classes have too few rows to cross-validate. Give alpha.")
    found = CrossValidation(alphas, np.array(losses).T, penalty_path(problem, alphas))
    return problem.with_alpha(alphas[found.best]), found


def _losses_from_rows(training: Problem, alphas: np.ndarray, held: Source) -> np.ndarray:
    """Score a whole path in one pass, as if it were one model with many outputs."""
    basis = training.design.basis
    path = basis.with_unseen_averaged(np.hstack(list(penalty_path(training, alphas))))

    def step(block: Block) -> Arrays:
        block = block.weighted_rows()
        logits = (basis.terms(block) @ path).reshape(-1, training.outputs)
        losses = np.asarray(training.loss(block.target.repeat(len(alphas)), logits))
        return block.weight @ losses.reshape(len(block), len(alphas)), block.weight.sum()

    totals, weight = held.cut_for(path.shape[1] // 4).fold(step)
    return totals / weight


def _losses_from_sums(problem: Problem, alphas: np.ndarray, held: NormalEquations) -> np.ndarray:
    """Least squares needs no further pass: a fold's training sums are the total less its own.

    Those sums also hold the fold's deviations, and so the units of its penalty.
    """
    design, numeric = problem.design, slice(1, problem.design.basis.edges[0])
    kept = NormalEquations(*map(operator.sub, design.known_sums, held))
    weight = kept.gram[0, 0]
    means, squares = kept.gram[0] / weight, kept.gram.diagonal() / weight
    variances = np.maximum(squares - means**2, 0)
    free = problem.free & ((variances if design.intercept else squares) > 1e-10)[:, None]
    free[0], unit = problem.free[0], problem.unit.copy()
    if problem.standardized:
        unit[numeric, 0] = np.sqrt(np.where(variances > 1e-10, variances, squares))[numeric]
    training = replace(design, weight=weight, known_sums=tuple(kept))
    path = np.hstack(
        list(penalty_path(replace(problem, design=training, unit=unit, free=free), alphas))
    )
    shares = np.split(np.where(squares > 1e-13, squares, 0), design.basis.edges)[1:-1]
    path = replace(design.basis, shares=tuple(shares)).with_unseen_averaged(path)
    return held.squared_errors(path - problem.start()) / 2 / held.gram[0, 0]

"""Choosing the penalty: warm-started paths, and cross-validation along them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tfregress.blocks.block import Block
from tfregress.blocks.runtime import Arrays
from tfregress.blocks.source import Source
from tfregress.blocks.splits import fold_numbers
from tfregress.errors import DataError
from tfregress.predictor import Predictor
from tfregress.solvers.exact import solve_penalised
from tfregress.solvers.problem import Problem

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


def penalty_path(problem: Problem, alphas: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the coefficients for each alpha, starting each solve from the one before."""
    coef = None
    for alpha in alphas:
        yield (coef := solve_penalised(problem.with_alpha(alpha), coef, _PATH_TOLERANCE).coef)


def cross_validate(
    problem: Problem, pose: Callable[[Source], Problem], folds: int, seed: int
) -> CrossValidation:
    """Score each candidate penalty on rows that took no part in the fit or in its scaling.

    Args:
        pose: Learns a basis from some rows and poses the problem on them.
    """
    design, alphas = problem.design, candidate_alphas(problem)
    classes = 0 if problem.squared else len(design.target_mean)
    numbers, losses = fold_numbers(design.source, folds, classes, seed), []
    for fold in range(folds):
        training = pose(design.source.where(numbers != fold))
        if training.design.rows < design.rows:
            path = np.array(list(penalty_path(training, alphas)))
            losses.append(_held_out_losses(training, path, design.source.where(numbers == fold)))
    if len(losses) < 2:
        raise DataError(f"{design.rows} sample(s) are too few to cross-validate. Give alpha.")
    return CrossValidation(
        alphas, np.array(losses).T, np.array(list(penalty_path(problem, alphas)))
    )


def _held_out_losses(training: Problem, path: np.ndarray, held: Source) -> np.ndarray:
    """Score a whole path in one pass, as if it were one model with many outputs."""
    basis = training.design.basis
    stacked = basis.with_unseen_averaged(np.hstack(list(path)))

    def step(block: Block) -> Arrays:
        block = block.weighted_rows()
        logits = np.split(basis.terms(block) @ stacked, len(path), axis=1)
        totals = [
            training.loss.total_and_gradient(block.target, z, block.weight)[0] for z in logits
        ]
        return np.array(totals), block.weight.sum()

    totals, weight = held.cut_for(stacked.shape[1] // 4).fold(step)
    return totals / weight

"""Choosing the penalty: warm-started paths, and cross-validation along them."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np
import pandas as pd

from tfregress.errors import DataError
from tfregress.prediction.predictor import Predictor
from tfregress.rows import sizes
from tfregress.rows.block import Block
from tfregress.rows.runtime import Arrays
from tfregress.rows.source import Source, add
from tfregress.rows.splitter import Folds
from tfregress.rows.threads import parallel_map
from tfregress.solvers.design import NormalEquations
from tfregress.solvers.lasso.coordinate import ByColumns
from tfregress.solvers.problem import Problem
from tfregress.solvers.solve import penalty_path, with_fitted_objective

# The most log-likelihood by which a held-out row can score worse than under the intercept alone.
# For least squares that is an error of five standard deviations of the target.
_MOST_EXCESS = 12.5
# The most times that a search is repeated with a new value of the family's nuisance.
_MOST_SEARCHES = 4
# About the most by which coordinate descent's rough optima change a mean held-out loss.
_DESCENT_ERROR = 5e-3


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
        error = pd.DataFrame(self.losses).sem(axis=1).to_numpy()
        columns = {"loss": self.losses.mean(axis=1), "std_err": error}
        return pd.DataFrame(columns, pd.Index(self.alphas, name="alpha"))

    def path_table(self, predictor: Predictor, own_units: bool) -> pd.DataFrame:
        """Tabulate the coefficients by alpha, with a column for each term."""
        stacked = np.hstack(list(self.path))
        if own_units:
            stacked = predictor.basis.in_own_units(stacked)
        rows = stacked[1:].T.reshape(len(self.alphas), -1)
        return pd.DataFrame(rows, pd.Index(self.alphas, name="alpha"), predictor.index(False))


def candidate_alphas(problem: Problem) -> np.ndarray:
    """List penalties from one that leaves almost no model down to one that hardly matters."""
    design = problem.design
    penalised = (problem.unit > 0) & problem.free
    tall = design.rows > design.basis.size
    if problem.penalty.l1_ratio:  # As in glmnet, from the least alpha that leaves all at zero.
        gradient = np.abs(problem.evaluate(problem.start()).gradient)
        entries = gradient / np.where(penalised, problem.unit, np.inf)
        top = (entries.max() or 1) / problem.penalty.l1_ratio
        count = 100 if problem.family.quadratic else 30
        return top * np.geomspace(1, 1e-4 if tall else 1e-2, count)
    # A ridge acts on a term from about where it equals the term's mean square.
    terms = penalised.any(axis=1)
    squares = design.mean_square[terms] / problem.unit[terms, 0] ** 2 if terms.any() else np.ones(1)
    if not design.schema.labels:  # Unlike that of a class, the curvature has the target's units.
        squares = squares * problem.null.curvature[0]
    low = np.median(squares) * min(1e-4, 0.01 / problem.count)
    return np.geomspace(100 * squares.max(), low, 50 if problem.has_normal_equations else 20)


def cross_validate(
    problem: Problem, pose: Callable[[Source], Problem], folds: Folds
) -> tuple[Problem, CrossValidation]:
    """Score each candidate penalty on rows that took no part in the fit or in its scaling.

    A family's nuisance is held fixed, so that losses compare. It starts at its value under the
    default penalty. If the best penalty gives it another, the search is repeated with that.
    Smooth terms keep their strengths too, and the problem that comes back has yet to find them.

    Args:
        pose: Learns a basis from some rows and poses the problem on them.

    Returns:
        The problem with the best penalty, and the evidence.
    """
    posed = problem
    problem = with_fitted_objective(posed)
    for _ in range(_MOST_SEARCHES):
        chosen, found = _search(problem, pose, folds)
        name = problem.family.nuisance
        if problem.family.kink or not name:
            break
        problem = problem.estimated_at(found.path[found.best])
        if 0.8 < getattr(problem.family, name) / getattr(chosen.family, name) < 1.25:
            break
    if chosen.strengths is not None:
        return posed.with_alpha(chosen.penalty.alpha), found
    return chosen, found


def _search(
    problem: Problem, pose: Callable[[Source], Problem], folds: Folds
) -> tuple[Problem, CrossValidation]:
    design = problem.design
    source = design.source
    if design.rows < len(folds):
        raise DataError(f"{design.rows} sample(s) are too few for {len(folds)} folds. Give alpha.")
    if problem.has_normal_equations and _shares_basis(problem) and folds.numbers is not None:
        parts = [source.where(folds.numbers == fold) for fold in range(-1, len(folds))]
        sums = [design.sums_over(rows) for rows in parts]
        problem = replace(problem, design=replace(design, known_sums=reduce(add, sums)))
        alphas = candidate_alphas(problem)
        losses = _losses_from_sums(problem, alphas, list(zip(parts, sums, strict=True))[1:])
        path = penalty_path(problem, alphas)
    else:
        alphas = candidate_alphas(problem)
        losses, path = _losses_and_path(problem, alphas, pose, folds)
    if len(losses) < min(len(folds), 2):
        raise DataError("The distinct rows are too few to cross-validate. Give alpha.")
    found = CrossValidation(alphas, np.array(losses).T, path)
    return problem.with_alpha(alphas[found.best]), found


def _shares_basis(problem: Problem) -> bool:
    """Tell whether a fold's own basis would differ only in its scaling, and so in its penalty."""
    basis = problem.design.basis
    if problem.is_constrained and basis.levels:  # An order must skip the levels that a fold lacks.
        return False
    return basis.is_plain and basis.complete


def _losses_and_path(
    problem: Problem, alphas: np.ndarray, pose: Callable[[Source], Problem], folds: Folds
) -> tuple[list[np.ndarray], np.ndarray]:
    """Return the held-out losses of each fold that has rows, and the path on all rows."""
    source = problem.design.source
    journal = source.runtime.journal
    unit = _null_dispersion(problem)
    columns = None if problem.is_constrained else ByColumns.if_cheaper(problem, len(alphas))

    def held_out(fold: int, alphas: np.ndarray, **accuracy: float) -> Arrays:
        kept, held = source.where(folds.train(fold)), source.where(folds.held(fold))
        if not (held.count_rows() and kept.count_rows()):
            return ()
        own = columns
        if columns and _shares_basis(problem):
            weight = kept.column(lambda block: block.weight)
            moments = columns.moments(np.arange(len(problem.free)), weight)
            training, shares = _rescaled(problem.on(kept), weight.sum(), *moments)
        else:
            shares = None
            training = pose(kept).with_family(problem.family)
            training = replace(
                training, strengths=problem.strengths, least_ridge=problem.least_ridge
            )
            own = ByColumns.if_cheaper(training, len(alphas)) if columns else None
        path = np.hstack(list(penalty_path(training, alphas, own, **accuracy)))
        path = training.design.basis.with_unseen_averaged(path, shares)
        return (_losses_from_rows(training, path, held, unit),)

    def on_all_rows() -> Arrays:
        return (penalty_path(problem, alphas, columns),)

    def run(tasks: list[Callable[[], Arrays]]) -> list[np.ndarray]:
        """Coordinate descent uses one core, so each path gets its own, unless it is journaled."""
        each = parallel_map if columns and not journal.records else map
        return [array for arrays in each(journal.remember, tasks) for array in arrays]

    def run_off() -> Arrays:
        """Solve the closest rivals again, so that the error of descent does not pick the winner."""
        scores = np.array(losses)
        if columns and losses:
            means = scores.mean(axis=0)
            close = np.flatnonzero(means <= means.min() + _DESCENT_ERROR * abs(means.min()))
            if len(close) > 1:
                again = partial(held_out, alphas=alphas[close], gap=1e-10)
                scores[:, close] = run([partial(again, fold) for fold in range(len(folds))])
        return (scores,)

    tasks = [partial(held_out, fold, alphas) for fold in range(len(folds))]
    *losses, path = run([*tasks, on_all_rows])
    return list(journal.remember(run_off)[0]), path


def _null_dispersion(problem: Problem) -> float:
    """Return the loss that equals one unit of the intercept-only model's log-likelihood."""
    if problem.design.schema.labels:
        return 1.0
    perfect = problem.family.perfect_loss(problem.design.source)
    return 2 * abs(problem.evaluate(problem.start()).value - perfect)


def _losses_from_rows(training: Problem, path: np.ndarray, held: Source, unit: float) -> np.ndarray:
    """Score a whole path in one pass, as if it were one model with many outputs.

    Each row's loss is capped, or one wild extrapolation would outweigh all the other rows.
    """
    family = training.family
    outputs = training.outputs
    used = np.union1d(0, np.flatnonzero(path.any(axis=1)))
    models = np.hstack([training.start(), path])[used]
    count = models.shape[1] // outputs

    def step(block: Block) -> Arrays:
        block = block.weighted_rows()
        terms = training.design.basis.matrix(block).select(used)
        eta = block.plus_offset(terms @ models).reshape(-1, outputs)
        losses = family.numpy_loss(block.target.repeat(count), family.eta(eta)).reshape(-1, count)
        capped = np.fmin(losses[:, 1:], losses[:, :1] + _MOST_EXCESS * unit)
        return block.weight @ capped, block.weight.sum()

    totals, weight = held.at_most(sizes.for_path(path.shape[1])).fold(step)
    return totals / weight


def _losses_from_sums(
    problem: Problem, alphas: np.ndarray, folds: list[tuple[Source, Arrays]]
) -> list[np.ndarray]:
    """Score least squares from each fold's normal equations, with no further pass as a rule."""
    held = [(rows, NormalEquations(*sums)) for rows, sums in folds if sums[0][0, 0]]
    if len(held) < min(len(folds), 2):
        return []
    remember = problem.design.source.runtime.journal.remember
    paths = [remember(partial(_path_without, problem, alphas, sums))[0] for _, sums in held]
    losses = [
        sums.squared_errors(path - problem.start()) / 2 / sums.gram[0, 0]
        for path, (_, sums) in zip(paths, held, strict=True)
    ]
    # Sums cannot cap a row's loss. That matters only if a wild row has set its fold apart.
    if (np.max(losses, axis=0) <= 1.25 * np.min(losses, axis=0)).all():
        return losses
    unit = _null_dispersion(problem)
    return [
        _losses_from_rows(problem, path, rows, unit)
        for path, (rows, _) in zip(paths, held, strict=True)
    ]


def _path_without(problem: Problem, alphas: np.ndarray, held: NormalEquations) -> Arrays:
    """Follow the path on the total sums less a fold's."""
    kept = NormalEquations(*map(operator.sub, problem.design.known_sums, held))
    weight = kept.gram[0, 0]
    means = kept.gram[0] / weight
    variances = np.maximum(kept.gram.diagonal() / weight - means**2, 0)
    problem = replace(problem, design=replace(problem.design, known_sums=tuple(kept)))
    training, shares = _rescaled(problem, weight, means, variances)
    path = np.hstack(list(penalty_path(training, alphas)))
    return (problem.design.basis.with_unseen_averaged(path, shares),)


def _rescaled(
    problem: Problem, weight: float, means: np.ndarray, variances: np.ndarray
) -> tuple[Problem, np.ndarray]:
    """Give a problem the penalty that some of its rows would set, from their columns' moments.

    Return too the levels' shares of those rows.
    """
    design = problem.design
    numeric = design.basis.follows_standardize
    squares = variances + means**2
    free = problem.free & ((variances if design.intercept else squares) > 1e-10)[:, None]
    free[0] = problem.free[0]
    unit = problem.unit.copy()
    if problem.standardized:
        unit[numeric, 0] = np.sqrt(np.where(variances > 1e-10, variances, squares))[numeric]
    problem = replace(problem, design=replace(design, weight=weight), unit=unit, free=free)
    return problem, np.where(squares > 1e-13, squares, 0)

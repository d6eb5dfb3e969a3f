"""Whether the rows determine an optimum: terms that they cannot tell apart, and separation."""

from dataclasses import replace

import numpy as np

from tfregress.errors import DataError, SeparationError, SettingError, listing
from tfregress.families import Family
from tfregress.prediction.predictor import Predictor
from tfregress.rows.block import Block
from tfregress.rows.runtime import Arrays
from tfregress.solvers import MAX_MATRIX_SIDE
from tfregress.solvers.absorbed import Absorbed, can_absorb
from tfregress.solvers.design import Design
from tfregress.solvers.factor import GramFactor, condition_of, factor_design
from tfregress.solvers.problem import Problem
from tfregress.tables.columns import shown_level


def identified(problem: Problem) -> Problem:
    """Hold at zero each term that others determine. Least squares does that as it factors them."""
    design, terms = problem.design, problem.free[:, -1]
    if problem.family.quadratic and (problem.has_normal_equations or can_absorb(problem)):
        return problem
    if len(terms) > MAX_MATRIX_SIDE and can_absorb(problem):
        return Absorbed.of(problem).identified(problem)
    if len(terms) > MAX_MATRIX_SIDE:
        return replace(problem, free=problem.free & ~_constant_within_levels(design)[:, None])
    factor = _identified_by_sample(design, terms)
    if factor is None:
        factor = factor_design(design, terms, np.zeros(len(terms)))
    problem = replace(problem, free=problem.free & factor.kept[:, None])
    if factor.error > 1e-10:
        return replace(problem, condition=condition_of(factor.r))
    return problem


def _identified_by_sample(design: Design, terms: np.ndarray) -> GramFactor | None:
    """Factor some of the rows, if they show the terms to be independent. Then all rows do."""
    some = design.sample_for_rank(len(terms), longest_stride=64)
    if some is None:
        return None
    if (some.normal_equations.gram.diagonal() < design.mean_square / 100)[terms].any():
        return None
    factor = factor_design(some, terms, np.zeros(len(terms)))
    return factor if factor.kept[terms].all() else None


def _constant_within_levels(design: Design) -> np.ndarray:
    """Mask the terms that are fixed within each level of the largest category.

    Such a term is orthogonal to a random combination of all terms, once that is centred by level.
    Unlike a factorisation, that takes two passes however many terms there are.
    """
    basis = design.basis
    if not (basis.levels and design.intercept):
        return np.zeros(basis.size, bool)
    _, levels, shares = max(basis.levels, key=lambda one: len(one.shares))
    sizes = np.sqrt(design.mean_square)
    mix = np.random.default_rng(0).uniform(1, 2, (basis.size, 1))
    mix[0] = mix[levels] = 0

    def products() -> np.ndarray:
        def step(block: Block) -> Arrays:
            terms = basis.matrix(block)
            return (terms.weighted_sums(terms @ mix * block.weight[:, None]),)

        return design.source.fold(step)[0][:, 0] / design.weight

    mix[levels, 0] = -products()[levels] / np.maximum(shares, 1e-300)
    rounding = 1e3 * design.rounding * sizes * np.linalg.norm(sizes * mix[:, 0])
    absorbed = np.abs(products()) < rounding
    absorbed[0] = absorbed[levels] = False
    return absorbed


def check_start(problem: Problem) -> None:
    """Refuse a problem whose intercept has no optimum, or whose loss cannot be computed there."""
    design, family = problem.design, problem.family
    if design.schema.labels or family.quadratic or family.kink:
        return
    if design.target_mean[0] <= family.lowest_mean:
        raise DataError(
            f"The target's mean is {design.target_mean[0]:g}, but the {family.name} family "
            f"predicts only means above {family.lowest_mean:g}. There is nothing to fit."
        )
    if not np.isfinite(problem.null.loss):
        message = f"The {family.name} loss is not finite for a model that has only an intercept."
        if design.schema.offset is not None and family.link == "log":
            message += (
                f" The offset {design.schema.offset!r} is added to the log of the mean. If it is a "
                "size or a time, give it as the exposure."
            )
        raise SettingError(message)


def check_levels(design: Design, family: Family) -> None:
    """Refuse a level whose mean no `eta` reaches, such as one that lacks a class."""
    schema, causes = design.schema, []
    if not (design.basis.levels and np.isfinite(family.lowest_mean)):
        return
    if not (schema.labels or family.allows(np.array([family.lowest_mean]))[0]):
        return
    width = len(design.target_mean)
    if schema.labels:
        lacks = [f"of class {label!r}" for label in schema.labels]
    else:
        lacks = [f"with a target above {family.lowest_mean:g}"]

    def step(block: Block) -> Arrays:
        if schema.classes is None:
            place = np.zeros(len(block), int)
            excess = block.weight * (block.target > family.lowest_mean)
        else:
            place, excess = block.target, block.weight
        return tuple(
            np.bincount(codes * width + place, excess, len(shares) * width)
            for codes, (_, _, shares) in zip(
                design.basis.level_codes(block), design.basis.levels, strict=True
            )
        )

    level_names = design.basis.level_names(schema)
    columns = zip(design.basis.levels, design.source.fold(step), strict=True)
    for (column, _, shares), totals in columns:
        if column in schema.monotone:  # A neighbour may hold such a level. The solver finds out.
            continue
        names = np.array(list(map(shown_level, level_names[column])))
        empty = (totals.reshape(-1, width) == 0) & (shares > 0)[:, None]
        causes += [
            f"Column {column!r} has no row {lacks[place]} at the levels "
            f"{listing(names[empty[:, place]].tolist())}."
            for place in np.flatnonzero(empty.any(axis=0))
        ]
    if len(causes) > 5:
        causes[5:] = [f"There are {len(causes) - 5:,} more such cases."]
    if causes:
        raise _error(" ".join(causes), "Merge or drop those levels")


def separation_along(design: Design, direction: np.ndarray) -> SeparationError:
    """Name the terms that move most in the direction in which the coefficients diverge."""
    sizes = (np.abs(direction).max(axis=1) * np.sqrt(design.mean_square))[1:]
    names = Predictor(design.schema, design.basis, direction).term_names[1:]
    blamed = [names[term] for term in np.argsort(-sizes) if sizes[term] >= sizes.max() / 10]
    rows = "Some rows" if design.schema.labels else "Some rows without events"
    return _error(
        f"{rows} are told apart without error by {listing(blamed)}.",
        "Drop any column that gives the target away",
    )


def _error(cause: str, remedy: str) -> SeparationError:
    return SeparationError(
        f"The rows are separable, fully or in part, so the coefficients grow for ever. {cause} "
        f"{remedy}, or use a penalty: set alpha above 0 or to 'cv'."
    )

"""Naming the columns that leave a likelihood without a finite optimum."""

import numpy as np

from tfregress.errors import DataError, SeparationError, SettingError, listing
from tfregress.families import Family
from tfregress.prediction.predictor import Predictor
from tfregress.rows.block import Block
from tfregress.rows.runtime import Arrays
from tfregress.solvers.design import Design
from tfregress.solvers.problem import Problem
from tfregress.tables.columns import shown_level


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

    columns = zip(design.basis.levels, design.source.fold(step), strict=True)
    for (column, _, shares), totals in columns:
        names = np.array(list(map(shown_level, schema.levels[column])))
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

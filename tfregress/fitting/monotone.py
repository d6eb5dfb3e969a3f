"""`monotonic_cst`: reading it, finding its columns, and saying where it held the fit back."""

from collections.abc import Iterator, Mapping, Sequence
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from tfregress.errors import DataError, Notice, SettingError, listing
from tfregress.families import Family
from tfregress.inference.estimates import Estimates
from tfregress.rows.schema import Schema
from tfregress.solvers.solution import Solution
from tfregress.terms.monotone import level_order

#: 1, -1 or 0 for some columns by name, or for each column of X in turn.
MonotonicCst: TypeAlias = Mapping[Any, int] | Sequence[int] | np.ndarray | None


def plain_directions(asked: Any) -> dict[str, int] | list[int] | None:
    """Check `monotonic_cst`, and return it as JSON holds it. One that asks nothing is `None`."""
    if asked is None:
        return None
    by_name = isinstance(asked, Mapping | pd.Series)
    is_listed = isinstance(asked, list | tuple) or np.ndim(asked) == 1
    if by_name or is_listed:
        pairs = list(asked.items() if by_name else enumerate(asked))
        if all(isinstance(way, Real) and way in (-1, 0, 1) for _, way in pairs):
            if not any(way for _, way in pairs):
                return None
            directions = {str(name): int(way) for name, way in pairs}
            return directions if by_name else list(directions.values())
    raise SettingError(
        "monotonic_cst must give 1, -1 or 0, in a dict by column or in a list with one for each "
        f"column of X, not {asked!r}."
    )


def directions_by_column(asked: MonotonicCst, names: Sequence[str], named: bool) -> dict[str, int]:
    """Find the constrained columns among all those of X.

    Args:
        named: Whether X has names of its own. If not, a key may also be a position.
    """
    if asked is None:
        return {}
    if not isinstance(asked, Mapping):
        if len(asked) != len(names):
            raise SettingError(
                f"monotonic_cst has {len(asked):,} entries, but X has {len(names):,} columns."
            )
        asked = dict(zip(names, asked, strict=True))
    columns = {} if named else {str(position): name for position, name in enumerate(names)}
    columns |= {name: name for name in names}
    for key in asked:
        if key not in columns:
            raise DataError(f"X has no column {key!r} for monotonic_cst. It has {listing(names)}.")
    return {columns[key]: way for key, way in asked.items() if way}


def check_monotone(schema: Schema, family: Family) -> None:
    """Refuse, before anything is fitted, a model or a category that has no direction."""
    if not schema.monotone:
        return
    columns = listing(schema.monotone)
    if family.outputs > 1:
        raise SettingError(
            f"Column {columns} can be monotone for a number or for two classes, and "
            f"{schema.target!r} has {len(schema.labels)}: {listing(schema.labels)}."
        )
    if type(family).mean is not Family.mean:
        means = np.asarray(family.mean(np.linspace(-30, 30, 600)))
        if not (np.diff(means) >= 0).all():
            raise SettingError(
                f"Column {columns} cannot be monotone, since the mean of the {family.name} family "
                "does not always rise with the linear predictor."
            )
    for name in schema.monotone:
        if name in schema.levels:
            level_order(schema, name, len(schema.levels[name]))


def binding_notices(solution: Solution, estimates: Estimates) -> Iterator[Notice]:
    problem = solution.problem
    if not problem.is_constrained:
        return
    held = dict.fromkeys(problem.design.constraints.columns[problem.binding(solution.coef)])
    if not held:
        return
    wording = "Held flat where the effect would otherwise move the wrong way: {}."
    if estimates.std_err is not None:
        wording += " Standard errors and bands take no credit for the constraints."
    yield Notice.naming(wording, held)

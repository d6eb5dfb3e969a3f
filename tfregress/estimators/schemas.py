"""The schema of the `X` and `y` that `fit` is given: columns, roles, levels and classes."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from tfregress.errors import DataError, SettingError, listing
from tfregress.formula.formula import Formula
from tfregress.rows.block import Matrix
from tfregress.rows.encoding import column_names, describe
from tfregress.rows.ingest import plain_label
from tfregress.rows.schema import Schema
from tfregress.tables.columns import Column, Kind, level_name


def declared_classes(y: Any) -> np.ndarray | None:
    dtype = y.dtypes.iloc[0] if isinstance(y, pd.DataFrame) else getattr(y, "dtype", None)
    if not isinstance(dtype, pd.CategoricalDtype):
        return None
    return np.array(list(map(plain_label, np.asarray(dtype.categories))), object)


def plain_schema(features: pd.DataFrame | Matrix, roles: Mapping[str, Any]) -> Schema:
    if not isinstance(features, pd.DataFrame):
        if roles:
            raise SettingError(
                f"{next(iter(roles))} names a column, so X must be a DataFrame. In a dense array, "
                "give the column's position, counted from 0."
            )
        return Schema.of_matrix(features.shape[1])
    if roles:
        _check_roles(names := features.columns.map(str), roles)
        features = features.drop(columns=features.columns[names.isin(roles.values())])
        if not features.shape[1]:
            raise DataError(f"X has no column to predict from, other than {listing(names)}.")
    columns = describe(features)
    return Schema(columns, levels=_declared_levels(features, columns), **roles)


def formula_schema(
    features: pd.DataFrame | Matrix, roles: Mapping[str, Any], formula: Formula, target: str | None
) -> Schema:
    """Describe only the columns that a formula uses. A matrix is always taken whole."""
    if target is not None:
        formula.check_target(target)
    elif formula.target != "y":
        target = formula.target
    if not isinstance(features, pd.DataFrame):
        schema = replace(plain_schema(features, roles), target=target or "y")
        formula.features(schema.names, {})
        if formula.categorical:
            raise DataError("C() makes a column a category, so X must be a DataFrame.")
        return replace(schema, booleans=frozenset(schema.names if features.dtype == bool else ()))
    _check_roles(present := column_names(features), roles)
    names = formula.features(present, roles if target is None else {**roles, "target": target})
    described = {c.name: c for c in describe(features, set(names) - set(formula.categorical))}

    def infer(name: str) -> Column:
        return described.get(name) or describe(features, [name])[0]

    columns = tuple(formula.column(name, infer) for name in names)
    orders = _declared_levels(features, columns)
    schema = Schema(columns, target=target or "y", levels=orders, **roles)
    return formula.ordered(replace(schema, booleans=_booleans(features, schema.number_names)))


def _booleans(frame: pd.DataFrame, numeric: Collection[str]) -> frozenset[str]:
    """Find the columns of true and false. One with gaps may have the type `object`."""
    return frozenset(
        name
        for at, (name, dtype) in enumerate(zip(column_names(frame), frame.dtypes, strict=True))
        if dtype.kind in "bO" and name in numeric and infer_dtype(frame.iloc[:, at]) == "boolean"
    )


def _check_roles(names: Collection[str], roles: Mapping[str, Any]) -> None:
    for role, name in roles.items():
        if name not in names:
            raise DataError(f"X has no column {name!r} for {role}. It has {listing(names)}.")


def _declared_levels(frame: pd.DataFrame, columns: Sequence[Column]) -> dict[str, tuple[str, ...]]:
    if not (categories := {column.name for column in columns if column.kind == Kind.CATEGORY}):
        return {}
    return {
        name: tuple(dict.fromkeys(map(level_name, dtype.categories)))
        for name, dtype in zip(column_names(frame), frame.dtypes, strict=True)
        if name in categories and isinstance(dtype, pd.CategoricalDtype)
    }

"""`tfregress.assess`."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from tfregress.diagnostics import assessment
from tfregress.diagnostics.segments import Segments
from tfregress.diagnostics.validation import validate
from tfregress.errors import DataError, RowError, SettingError, as_data_errors, listing
from tfregress.estimators.base import LinearEstimator
from tfregress.estimators.inputs import as_pandas, checked_chunk
from tfregress.families.family import row_check
from tfregress.reports.validation_report import ValidationReport
from tfregress.rows.ingest import checked_weights, numeric_target, plain_label
from tfregress.rows.schema import Schema
from tfregress.rows.source import Source
from tfregress.rows.threads import using_cores
from tfregress.tables.columns import Column, Kind, level_name


def assess(
    model: LinearEstimator, X: Any, y: Any, sample_weight: Any = None, by: Any = None
) -> ValidationReport:
    """Validate a fitted model on some rows, overall and by segment.

    Args:
        model: A fitted `LinearRegressor` or `LinearClassifier`, such as one from `load`.
        X: Rows with the columns that `fit` had, and any others.
        y: Their targets.
        sample_weight: Their weights. An exposure is not one: the model reads that from `X`.
        by: The name of a column of `X`, which the model need not use, or a value for each row.

    Returns:
        The DataFrames `scores`, `lift`, `coverage`, `thresholds`, `drift` and others, as
        attributes of an object that prints as tables and can write a page.
    """
    if not isinstance(model, LinearEstimator):
        raise SettingError(
            f"assess takes a fitted LinearRegressor or LinearClassifier, not a "
            f"{type(model).__name__}. For an exported Keras model, use tfregress evaluate --full."
        )
    fitted = model._fitted()
    predictor = fitted.predictor
    schema = predictor.schema
    X = as_pandas(X)
    features = model._features(X)
    chunk = checked_chunk(features, as_pandas(y), as_pandas(sample_weight), allow_empty=True)
    if not len(chunk.target):
        raise DataError("X has no rows to assess the model on.")
    segments = None if by is None else _segments(by, X, features, schema)

    with chunk.blamed():
        target = _classes(chunk.target, schema) if schema.labels else numeric_target(chunk.target)
        rows = replace(predictor.encode(features), target=target)
        row_check(predictor.family, schema)(rows)
    if chunk.weight is not None:
        if not checked_weights(chunk.weight).any():
            raise DataError("All the sample weights are zero.")
        rows = replace(rows, weight=chunk.weight)
    if segments:
        rows = replace(rows, group=segments.codes[:, None])
    with using_cores(model.n_jobs):
        scored = assessment.assess(predictor, Source.of_block(rows), fitted.record.class_shares)
        found = validate(scored, segments, fitted.estimates, fitted.diagnostics.histograms)
    return ValidationReport.of(found)


def _segments(by: Any, X: Any, features: Any, schema: Schema) -> Segments:
    by = as_pandas(by)
    rows = features.shape[0]
    if types.is_list_like(by):
        if np.shape(by) != (rows,):
            raise DataError(
                f"by must be one column's name, or a value for each of the {rows:,} rows, but it "
                f"has shape {np.shape(by)}."
            )
        with as_data_errors("by"):
            cells = pd.Series(by)
        name = "segment" if cells.name is None else str(cells.name)
    elif isinstance(X, pd.DataFrame):
        name = str(by)
        binding = Schema((Column(name, Kind.CATEGORY),)).bind(X.columns)
        if not binding.has(name):
            raise DataError(
                f"by={by!r} does not name one column of X. It has {listing(X.columns)}."
            )
        cells = X.iloc[:, binding.position(name)]
    else:
        raise DataError(f"X has no column names, so give by a value for each row, and not {by!r}.")
    kinds = {column.name: column.kind for column in schema.inputs}
    return Segments.of(name, cells, schema.missing, kinds.get(name))


def _classes(target: np.ndarray, schema: Schema) -> np.ndarray:
    """Give each label's position. A model fitted to a file may know the number 1 as text."""
    codes, labels = pd.factorize(target)
    if (codes < 0).any():
        raise RowError(int(codes.argmin()), "the target y is missing.")
    positions: dict[Any, int] = {level_name(label): at for at, label in enumerate(schema.labels)}
    positions |= {label: at for at, label in enumerate(schema.labels)}
    found = {
        label: positions.get(label, positions.get(level_name(label)))
        for label in map(plain_label, labels)
    }
    unknown = [label for label, position in found.items() if position is None]
    if unknown:
        raise DataError(
            f"y has labels that the model does not: {listing(unknown)}. "
            f"The model's are {listing(schema.labels)}."
        )
    return np.array([found[plain_label(label)] for label in labels], np.int32)[codes]

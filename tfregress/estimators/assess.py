"""`tfregress.assess`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from tfregress.diagnostics import assessment
from tfregress.diagnostics.segments import Segments
from tfregress.errors import DataError, SettingError, as_data_errors, listing
from tfregress.estimators.base import LinearEstimator
from tfregress.estimators.inputs import as_pandas, checked_chunk
from tfregress.families.family import row_check
from tfregress.reports.validation_report import ValidationReport
from tfregress.rows.ingest import Chunk, checked_weights, known_target
from tfregress.rows.raw_columns import as_frame, by_name
from tfregress.rows.schema import Schema
from tfregress.rows.source import Source
from tfregress.rows.threads import using_cores
from tfregress.runs.model import Model
from tfregress.runs.network import Network
from tfregress.runs.network_scores import as_block, pass_through
from tfregress.tables.columns import Column, Kind


def assess(
    model: LinearEstimator | Network, X: Any, y: Any, sample_weight: Any = None, by: Any = None
) -> ValidationReport:
    """Validate a fitted model on some rows, overall and by segment.

    Args:
        model: A fitted `LinearRegressor` or `LinearClassifier`, or any model from `load`.
        X: Rows with the columns that `fit` had, and any others.
        y: Their targets.
        sample_weight: Their weights. An exposure is not one: the model reads that from `X`.
        by: The name of a column of `X`, which the model need not use, or a value for each row.

    Returns:
        The DataFrames `scores`, `lift`, `coverage`, `thresholds`, `drift` and others, as
        attributes of an object that prints as tables and can write a page.
    """
    X, y, sample_weight = as_pandas(X), as_pandas(y), as_pandas(sample_weight)
    fitted: Model | Network
    if isinstance(model, LinearEstimator):
        fitted = model._fitted()
        predictor, columns = fitted.predictor, fitted.predictor.schema
        shares, n_jobs = fitted.record.class_shares, model.n_jobs
        chunk = _checked(model._features(X), y, sample_weight)
        with chunk.blamed():
            rows = predictor.encode(chunk.features)
    elif isinstance(model, Network):
        fitted, shares, n_jobs = model, None, None
        columns = model.table.schema if model.table else Schema(())
        X = model.table.framed(X) if model.table else X
        predictor = pass_through(model, str(getattr(y, "name", None) or columns.target))
        rows = as_block(model, predictor.schema, X, model.outputs(X))
        chunk = _checked(X if isinstance(X, pd.DataFrame) else rows.numbers, y, sample_weight)
    else:
        raise SettingError(
            "assess takes a fitted LinearRegressor or LinearClassifier, or any model from "
            f"tfregress.load, not a {type(model).__name__}."
        )

    with chunk.blamed():
        rows = replace(rows, target=known_target(chunk.target, predictor.schema.labels, "y"))
        row_check(predictor.family, predictor.schema)(rows)
    if chunk.weight is not None:
        rows = replace(rows, weight=chunk.weight)
    segments = None if by is None else _segments(by, X, len(rows), columns)
    if segments:
        rows = replace(rows, group=segments.codes[:, None])
    with using_cores(n_jobs):
        scored = assessment.assess(predictor, Source.of_block(rows), shares)
        return ValidationReport.of(fitted, scored, segments)


def _checked(features: Any, y: Any, sample_weight: Any) -> Chunk:
    chunk = checked_chunk(features, y, sample_weight, allow_empty=True, by_name=True)
    if not len(chunk.target):
        raise DataError("X has no rows to assess the model on.")
    if chunk.weight is not None and not checked_weights(chunk.weight).any():
        raise DataError("All the sample weights are zero.")
    return chunk


def _segments(by: Any, X: Any, rows: int, schema: Schema) -> Segments:
    by = as_pandas(by)
    if types.is_list_like(by):
        if np.shape(by) != (rows,):
            raise DataError(
                f"by must be one column's name, or a value for each of the {rows:,} rows, but it "
                f"has shape {np.shape(by)}."
            )
        with as_data_errors("by"):
            cells = pd.Series(by)
        name = "segment" if cells.name is None else str(cells.name)
    elif isinstance(X, pd.DataFrame | Mapping):
        X = X if isinstance(X, pd.DataFrame) else as_frame(by_name(X))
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

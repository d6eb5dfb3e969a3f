"""How every side of suite `auto` is scored: on splits of a table, and on the end of a series."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import train_test_split

#: The share of new observations that every interval should cover.
LEVEL = 0.9
#: With fewer rows, chance alone would often put a segment's coverage outside 85% to 95%.
_ENOUGH_ROWS = 300
_FORECASTS = 3


def is_class(y: pd.Series) -> bool:
    return not pd.api.types.is_numeric_dtype(y)


def with_categories(X: pd.DataFrame) -> pd.DataFrame:
    return X.astype(dict.fromkeys(X.select_dtypes("str"), "category"))


@dataclass(frozen=True)
class Score:
    #: The RMSE, or the log loss of classes.
    error: float
    cpu_seconds: float
    held_out: pd.Index


def score(model: Any, X: pd.DataFrame, y: pd.Series, seed: int) -> Score:
    """Fit a model to three quarters of the rows, and score it on the rest."""
    X_train, X_test, y_train, y_test = train_test_split(
        X, y, test_size=0.25, random_state=seed, stratify=y if is_class(y) else None
    )
    started = time.process_time()
    model.fit(X_train, y_train)
    seconds = time.process_time() - started
    if is_class(y):
        error = log_loss(y_test, model.predict_proba(X_test), labels=model.classes_)
    else:
        error = root_mean_squared_error(y_test, model.predict(X_test))
    return Score(error, seconds, y_test.index)


def hits(y: pd.Series, predictions: np.ndarray, bounds: np.ndarray) -> pd.DataFrame:
    """Say of each row whether its interval covers it, and which fifth its prediction is in."""
    ranks = pd.Series(predictions, y.index).rank(method="first")
    fifths = pd.qcut(ranks, 5, labels=False)
    return pd.DataFrame({"covered": y.between(bounds[:, 0], bounds[:, 1]), "fifth": fifths})


def coverage(splits: list[pd.DataFrame], X: pd.DataFrame) -> dict[str, list[float]]:
    """Pool the `hits` of a table's splits, by fifth and by the level of each column of text."""
    pooled = pd.concat(splits)
    distinct = pooled.index.unique()
    fifths = []
    if len(distinct) >= 5 * _ENOUGH_ROWS:
        fifths = list(pooled.groupby("fifth")["covered"].mean())
    levels = []
    for _, text in X.select_dtypes("str").items():
        rows = text.loc[distinct].value_counts()
        shares = pooled["covered"].groupby(text.loc[pooled.index].to_numpy()).mean()
        levels += list(shares[rows.index[rows >= _ENOUGH_ROWS]])
    return {"fifths": rounded(fifths), "levels": rounded(levels)}


def rounded(figures: Any) -> list[float]:
    return [round(float(figure), 4) for figure in figures]


def origins(rows: int, horizon: int) -> Iterator[tuple[slice, slice]]:
    """Yield the rows to fit and the rows to forecast, for each of a series' last horizons."""
    for start in range(rows - _FORECASTS * horizon, rows, horizon):
        yield slice(start), slice(start, start + horizon)


def forecast_score(
    y: pd.Series, horizon: int, forecast: Callable[[slice, slice], np.ndarray]
) -> dict[str, float]:
    """Pool a series' forecasts. Each has a column of predictions, and perhaps two of bounds."""
    forecasts = np.vstack([forecast(past, future) for past, future in origins(len(y), horizon)])
    actual = y.iloc[-len(forecasts) :]
    figures = {"error": root_mean_squared_error(actual, forecasts[:, 0])}
    if forecasts.shape[1] > 1:
        figures["coverage"] = round(actual.between(forecasts[:, 1], forecasts[:, 2]).mean(), 4)
    return figures


def year_before(past: np.ndarray, year: int, horizon: int) -> np.ndarray:
    """Forecast by repeating the last year."""
    return np.resize(past[-year:], horizon)

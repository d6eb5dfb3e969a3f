"""The calls that a program makes after a fit."""

import functools
import tempfile
from collections.abc import Callable
from typing import Any

import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from tfregress import LinearClassifier, LinearRegressor

from .harness import Jobs, alternate
from .problems import table
from .results import Record, versus
from .tables import Table

_SIZES = {"one row": 1, "1,000,000 x 30": 10**6}


def _pair(job: str, ours: Callable[[], Any], peer: str, theirs: Callable[[], Any]) -> Record:
    mine, others = alternate({"ours": ours, peer: theirs}, 5).values()
    return versus(job, mine.seconds, peer, others.seconds)


def _same_call(job: str, method: str, ours: Any, theirs: Any, rows: Any) -> Record:
    mine, others = (functools.partial(getattr(model, method), rows) for model in (ours, theirs))
    return _pair(f"`{method}`, {job}", mine, "scikit-learn", others)


def on_arrays(job: str) -> list[Record]:
    X, y = table(10**6, 30)
    few, numbers = X[:9999], y[:9999]
    classes = numbers > 0
    regressors = LinearRegressor().fit(few, numbers), Ridge().fit(few, numbers)
    logistic = LogisticRegression(solver="newton-cholesky")
    classifiers = LinearClassifier().fit(few, classes), logistic.fit(few, classes)
    frame = pd.DataFrame(X).add_prefix("x")
    explainer = LinearRegressor().fit(frame[:9999], numbers)
    means = frame[:9999].mean()

    def explain(size: str, rows: pd.DataFrame) -> Record:
        ours = functools.partial(explainer.explain, rows)
        return _pair(f"`explain`, {size}", ours, "pandas", lambda: (rows - means) * explainer.coef_)

    return [
        record
        for size, count in _SIZES.items()
        for record in (
            _same_call(size, "predict", *regressors, X[:count]),
            _same_call(size, "predict_proba", *classifiers, X[:count]),
            explain(size, frame[:count]),
        )
    ]


def on_frames(job: str) -> list[Record]:
    X, y = Table("adult", "income").read()
    text = list(X.select_dtypes("str"))
    encoder = make_column_transformer((OneHotEncoder(), text), remainder="passthrough")
    pipeline = make_pipeline(encoder, LogisticRegression(solver="newton-cholesky")).fit(X, y)
    ours = LinearClassifier().fit(X, y)
    return [
        _same_call(f"{size} of `adult`, with text", "predict_proba", ours, pipeline, rows)
        for size, rows in [("one row", X[:1]), ("all", X)]
    ]


def against_keras(job: str) -> list[Record]:
    import keras

    def models(columns: int) -> tuple[LinearClassifier, Any]:
        dense = keras.Sequential([keras.Input((columns,)), keras.layers.Dense(1, "sigmoid")])
        return LinearClassifier().fit(*table(300, columns, 2)), dense

    X, _ = table(10**6, 30)
    ours, dense = models(30)
    results = []
    for size, count in _SIZES.items():
        mine = functools.partial(ours.predict_proba, X[:count])
        theirs = functools.partial(dense.predict, X[:count], 2**16, verbose=0)
        name = f"`predict_proba` against Keras, {size}"
        results.append(_pair(name, mine, "Keras `predict`", theirs))
    for columns in (30, 5000):
        ours, dense = models(columns)
        mine = functools.partial(ours.export, tempfile.mkdtemp(dir="."))
        theirs = functools.partial(dense.export, tempfile.mkdtemp(dir="."), verbose=False)
        results.append(_pair(f"`export`, {columns:,} columns", mine, "Keras `export`", theirs))
    return results


JOBS: Jobs = {"arrays": on_arrays, "frames": on_frames, "Keras": against_keras}

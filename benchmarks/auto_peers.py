"""The peers' errors on the tables and series of suite `auto`, which reads them from results.json.

They do not depend on tfregress. Run them again when a peer, a table or the scoring changes.
"""

from typing import Any

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier, CatBoostRegressor
from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor
from joblib import Parallel, delayed, parallel_config
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from statsforecast.models import AutoETS

from .harness import CORES, each
from .results import Record
from .scoring import LEVEL, forecast_score, is_class, score, with_categories, year_before
from .tables import DAILY, SERIES, TABLES, Series, Table

_MOST_LEVELS = 255  # HistGradientBoosting refuses more.


def catboost(X: pd.DataFrame, classify: bool) -> tuple[Any, pd.DataFrame]:
    text = list(X.select_dtypes("str"))
    kind = CatBoostClassifier if classify else CatBoostRegressor
    model = kind(cat_features=text, thread_count=1, verbose=False, allow_writing_files=False)
    return model, X.fillna(dict.fromkeys(text, "(missing)"))


def lightgbm(X: pd.DataFrame, classify: bool) -> tuple[Any, pd.DataFrame]:
    kind = LGBMClassifier if classify else LGBMRegressor
    return kind(n_jobs=1, verbose=-1), with_categories(X)


def scikit_learn(X: pd.DataFrame, classify: bool) -> tuple[Any, pd.DataFrame]:
    X = X.copy()
    for name, text in X.select_dtypes("str").items():
        X[name] = text.where(text.isin(text.value_counts().index[:_MOST_LEVELS])).astype("category")
    kind = HistGradientBoostingClassifier if classify else HistGradientBoostingRegressor
    return kind(random_state=0), X


def ebm(X: pd.DataFrame, classify: bool) -> tuple[Any, pd.DataFrame]:
    kind = ExplainableBoostingClassifier if classify else ExplainableBoostingRegressor
    return kind(outer_bags=2, n_jobs=1), X


#: Each makes a new model, and gives the table the form that the model takes.
_PEERS = {"CatBoost": catboost, "LightGBM": lightgbm, "scikit-learn": scikit_learn, "EBM": ebm}
_QUICK_PEERS = {"LightGBM": 5, "scikit-learn": 5}
#: How many of the first splits each peer is scored on.
_SPLITS = {
    "familiar tables": {"CatBoost": 1, **_QUICK_PEERS, "EBM": 1},
    "development tables": {"CatBoost": 1, **_QUICK_PEERS},
    "held-back tables": {"CatBoost": 1, **_QUICK_PEERS},
    "unseen tables": {"CatBoost": 3, **_QUICK_PEERS},
}


def on_tables(group: str, tables: list[Table]) -> list[Record]:
    with parallel_config("loky", inner_max_num_threads=1):
        return Parallel(CORES)(delayed(_on_table)(table, _SPLITS[group]) for table in tables)


def _on_table(table: Table, splits: dict[str, int]) -> Record:
    X, y = table.read()
    errors, seconds = {}, {}
    for peer, count in splits.items():
        scores = [score(*_PEERS[peer](X, is_class(y)), y, seed) for seed in range(count)]
        errors[peer] = [float(f"{split.error:.6g}") for split in scores]
        seconds[peer] = round(min(split.cpu_seconds for split in scores), 3)
    return {"job": table.source, "errors": errors, "cpu_seconds": seconds}


def on_series(_: str, group: list[Series]) -> list[Record]:
    return [_on_one_series(series) for series in group]


def _on_one_series(series: Series) -> Record:
    _, y = series.read()
    values = y.to_numpy(float)
    year, horizon = series.frequency.year, series.frequency.horizon
    percent = round(100 * LEVEL)

    def repeated(past: slice, _: slice) -> np.ndarray:
        return year_before(values[past], year, horizon)[:, None]

    def ets(past: slice, _: slice) -> np.ndarray:
        model = AutoETS(season_length=7 if series.frequency == DAILY else year)
        found = model.fit(values[past]).predict(horizon, level=[percent])
        return np.column_stack([found["mean"], found[f"lo-{percent}"], found[f"hi-{percent}"]])

    sides = {"a year before": repeated, "AutoETS": ets}
    scores = {peer: forecast_score(y, horizon, forecast) for peer, forecast in sides.items()}
    return {"job": series.source, "forecasts": scores}


JOBS = each(on_tables, {group: (tables,) for group, tables in TABLES.items()})
JOBS |= each(on_series, {group: (series,) for group, series in SERIES.items()})

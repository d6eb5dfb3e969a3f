"""`formula="auto"` on real tables: its error against gradient boosting, its time against EBM."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pandas as pd
from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import train_test_split

from tfregress import LinearClassifier, LinearRegressor

from .harness import CORES, Timing, timed
from .results import Record, versus
from .tables import FAMILIAR, HELD_BACK, Table

SPLITS = 5
_MOST_LEVELS = 255  # HistGradientBoosting refuses more.


def with_categories(X: pd.DataFrame) -> pd.DataFrame:
    """Turn text into categories of its most frequent levels. The other levels become missing."""
    X = X.copy()
    for name, text in X.select_dtypes("str").items():
        X[name] = text.where(text.isin(text.value_counts().index[:_MOST_LEVELS])).astype("category")
    return X


@dataclass(frozen=True)
class Contestant:
    regressor: Callable[..., Any]
    classifier: Callable[..., Any]
    settings: dict[str, Any]
    prepare: Callable[[pd.DataFrame], pd.DataFrame] = lambda X: X

    def score(self, X: pd.DataFrame, y: pd.Series, seed: int) -> Timing:
        """Return the time of a fit, and its RMSE or log loss on a held-out quarter of the rows."""
        classify = not pd.api.types.is_numeric_dtype(y)
        X_train, X_test, y_train, y_test = train_test_split(
            self.prepare(X), y, test_size=0.25, random_state=seed, stratify=y if classify else None
        )
        model = (self.classifier if classify else self.regressor)(**self.settings)
        seconds = timed(lambda: model.fit(X_train, y_train)).seconds
        if classify:
            return Timing(seconds, log_loss(y_test, model.predict_proba(X_test)))
        return Timing(seconds, root_mean_squared_error(y_test, model.predict(X_test)))

    def mean_score(self, X: pd.DataFrame, y: pd.Series) -> Timing:
        runs = [self.score(X, y, seed) for seed in range(SPLITS)]
        seconds = statistics.mean(run.seconds for run in runs)
        return Timing(seconds, statistics.mean(run.result for run in runs))


AUTO = Contestant(LinearRegressor, LinearClassifier, {"formula": "auto"})
BOOSTING = Contestant(
    HistGradientBoostingRegressor,
    HistGradientBoostingClassifier,
    {"random_state": 0},
    with_categories,
)
EBM = Contestant(
    ExplainableBoostingRegressor,
    ExplainableBoostingClassifier,
    {"outer_bags": 2, "n_jobs": CORES},
)


def against_boosting(group: str, tables: list[Table]) -> list[Record]:
    records = []
    for table in tables:
        X, y = table.read()
        ours = AUTO.mean_score(X, y)
        boosting = BOOSTING.mean_score(X, y)
        records.append(
            {
                "job": f"{table.source}, {len(X):,} x {X.shape[1]}",
                "seconds": ours.seconds,
                "group": group,
                "table": table.source,
                "error_ratio": ours.result / boosting.result,
            }
        )
    return records


def against_ebm() -> list[Record]:
    records = []
    for table in FAMILIAR:
        X, y = table.read()
        boosting, ours, theirs = (side.score(X, y, seed=0) for side in (BOOSTING, AUTO, EBM))
        record = versus(f"{table.source}, one split", ours.seconds, "EBM", theirs.seconds)
        record["group"] = "against EBM"
        record["table"] = table.source
        record["error_ratio"] = ours.result / boosting.result
        record["peer_error_ratio"] = theirs.result / boosting.result
        records.append(record)
    return records


JOBS = {
    "the eight familiar tables": lambda _: against_boosting("familiar", FAMILIAR),
    "the twelve held-back tables": lambda _: against_boosting("held back", HELD_BACK),
    "the eight familiar tables, one split": lambda _: against_ebm(),
}

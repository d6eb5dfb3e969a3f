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
from tfregress.rows.threads import cores

from .harness import Row, Timing, duration, timed, versus
from .tables import FAMILIAR, HELD_BACK, Table

SPLITS = 5
_MOST_LEVELS = 255  # HistGradientBoosting refuses more.
_RATIO, _PEERS_RATIO = "Error over boosting's", "Peer's error over boosting's"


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
    {"outer_bags": 2, "n_jobs": cores()},
)


def overall(runs: list[Timing]) -> Timing:
    """Return the sum of the times, and the geometric mean of the ratios of errors."""
    ratio = statistics.geometric_mean(run.result for run in runs)
    return Timing(sum(run.seconds for run in runs), ratio)


def error_row(job: str, run: Timing, most: float | None) -> Row:
    row = {"Job": job, "tfregress": duration(run.seconds), _RATIO: f"{run.result:.3f}"}
    if most is not None:
        row["Target"] = f"{most:.2f} or less" + (", **missed**" if run.result > most else "")
    return row


def errors(job: str, tables: list[Table], most_on_one: float | None = None) -> list[Row]:
    rows, runs = [], []
    for table in tables:
        X, y = table.read()
        ours, boosting = AUTO.mean_score(X, y), BOOSTING.mean_score(X, y)
        runs.append(Timing(ours.seconds, ours.result / boosting.result))
        name = f"{table.source}, {len(X):,} x {X.shape[1]}"
        rows.append(error_row(name, runs[-1], most_on_one))
    return [*rows, error_row(f"**{job}**", overall(runs), 1.0)]


def race_row(job: str, ours: Timing, theirs: Timing, target: float | None = None) -> Row:
    ratios = {_RATIO: f"{ours.result:.3f}", _PEERS_RATIO: f"{theirs.result:.3f}"}
    return versus(job, ours.seconds, "EBM", theirs.seconds, target) | ratios


def race(job: str) -> list[Row]:
    rows, ours, theirs = [], [], []
    for table in FAMILIAR:
        X, y = table.read()
        boosting = BOOSTING.score(X, y, seed=0)
        for contestant, runs in [(AUTO, ours), (EBM, theirs)]:
            run = contestant.score(X, y, seed=0)
            runs.append(Timing(run.seconds, run.result / boosting.result))
        rows.append(race_row(f"{table.source}, one split", ours[-1], theirs[-1]))
    return [*rows, race_row(job, overall(ours), overall(theirs), 20)]


JOBS = {
    "the eight familiar tables": lambda job: errors(job, FAMILIAR, most_on_one=1.2),
    "the twelve held-back tables": lambda job: errors(job, HELD_BACK),
    "the eight familiar tables, one split": race,
}

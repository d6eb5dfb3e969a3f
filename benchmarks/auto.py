"""`formula="auto"` on real tables and series: its errors, its worst splits and its intervals.

The peers' errors are those that suite `auto_peers` left in results.json. BENCH_SPLITS sets fewer
splits of each table, for a quicker run.
"""

import os
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed, parallel_config

from tfregress import LinearClassifier, LinearRegressor

from . import auto_speed, results
from .harness import CORES, each
from .results import Record
from .scoring import (
    LEVEL,
    Score,
    coverage,
    forecast_score,
    hits,
    is_class,
    rounded,
    score,
    with_categories,
)
from .tables import SERIES, TABLES, Series, Table

SPLITS = int(os.environ.get("BENCH_SPLITS", "20"))


@dataclass(frozen=True)
class Split:
    auto: Score
    plain: Score
    #: Classes have no intervals.
    hits: pd.DataFrame | None


def one_split(X: pd.DataFrame, y: pd.Series, seed: int) -> Split:
    kind = LinearClassifier if is_class(y) else LinearRegressor
    plain = score(kind(n_jobs=1), X, y, seed)
    model = kind(formula="auto", n_jobs=1)
    auto = score(model, X, y, seed)
    if is_class(y):
        return Split(auto, plain, None)
    rows = X.loc[auto.held_out]
    bounds = model.predict_interval(rows, LEVEL)
    return Split(auto, plain, hits(y.loc[auto.held_out], model.predict(rows), bounds))


def on_table(table: Table, peers: Record) -> Record:
    """Give our error over each peer's, for every split that both were scored on."""
    X, y = table.read()
    typed = with_categories(X)
    with parallel_config("loky", inner_max_num_threads=1):
        splits = Parallel(CORES)(delayed(one_split)(typed, y, seed) for seed in range(SPLITS))
    errors = [split.auto.error for split in splits]
    others = peers["errors"] | {"the plain fit": [split.plain.error for split in splits]}
    ratios = {
        peer: rounded(ours / theirs for ours, theirs in zip(errors, own, strict=False))
        for peer, own in others.items()
    }
    record = {
        "error": statistics.mean(errors),
        "cpu_seconds": round(statistics.median(split.auto.cpu_seconds for split in splits), 3),
        "peer_cpu_seconds": peers["cpu_seconds"],
        "ratios": ratios,
    }
    if not is_class(y):
        record |= coverage([split.hits for split in splits], X)
    return record


def on_series(series: Series, peers: Record) -> Record:
    X, y = series.read()

    def forecast(past: slice, future: slice) -> np.ndarray:
        model = LinearRegressor(formula="auto").fit(X.iloc[past], y.iloc[past])
        dates = X.iloc[future]
        return np.column_stack([model.predict(dates), model.predict_interval(dates, LEVEL)])

    ours = forecast_score(y, series.frequency.horizon, forecast)
    others = peers["forecasts"]
    ratios = {peer: rounded([ours["error"] / own["error"]]) for peer, own in others.items()}
    return ours | {"peer_coverage": others["AutoETS"]["coverage"], "ratios": ratios}


def on_group(group: str, run: Callable[[Any, Record], Record], members: list[Any]) -> list[Record]:
    peers = {record["job"]: record for record in results.read()["auto_peers"]}
    records = []
    for member in members:
        theirs = peers[member.source]
        try:
            figures = run(member, theirs)
        except Exception as error:  # A fit that fails is a result, and the page names it.
            figures = {"failure": f"{type(error).__name__}: {error}"}
        records.append({"job": member.source, "group": group} | figures)
    return records


JOBS = each(on_group, {group: (on_table, tables) for group, tables in TABLES.items()})
JOBS |= each(on_group, {group: (on_series, series) for group, series in SERIES.items()})
JOBS |= auto_speed.JOBS

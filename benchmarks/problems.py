"""Seeded data for the benchmarks."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy import signal, sparse

from tfregress.lessons import Options

from .harness import DATA


def table(
    rows: int, columns: int, classes: int = 0, seed: int = 0, useful: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Make columns of mixed scale and origin, each correlated 0.8 with the last, and a target."""
    rng, model = np.random.default_rng([seed, 1]), np.random.default_rng(0)
    X = signal.lfilter([0.6], [1, -0.8], rng.standard_normal((rows, columns)), axis=1)
    weights = model.standard_normal((columns, classes if classes > 2 else 1))
    weights[model.permutation(columns)[useful or columns :]] = 0
    logits = X @ weights * 2 / np.sqrt(useful or columns)
    X += model.standard_normal(columns)
    X *= 10 ** model.uniform(-2, 2, columns)
    if classes > 2:
        return X, (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    noisy = logits[:, 0] + rng.logistic(size=rows)
    return X, (noisy > 0).astype(np.int64) if classes else noisy


def mnist() -> tuple[np.ndarray, np.ndarray]:
    from tfregress.experiments.kit import digits

    train, _ = digits.mnist(Options(data=DATA))
    return train.x, train.y


def categories(rows: int, columns: int, levels: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Make categorical columns whose levels range from common to rare, and a binary target."""
    rng = np.random.default_rng(0)
    shares = 1 / (10 + np.arange(levels))
    codes = rng.choice(levels, (columns, rows), p=shares / shares.sum())
    logits = sum(rng.normal(0, 0.5, levels)[column] for column in codes)
    frame = pd.DataFrame({f"c{i}": pd.Categorical(column) for i, column in enumerate(codes)})
    return frame, (logits + rng.logistic(size=rows) > 0).astype(np.int64)


def words(rows: int, columns: int, length: int = 60) -> tuple[sparse.csr_array, np.ndarray]:
    """Make the word counts of some texts, from common words to rare, and a binary target."""
    rng = np.random.default_rng(0)
    shares = 1 / (20 + np.arange(columns))
    drawn = rng.choice(columns, rows * length, p=shares / shares.sum())
    places = np.arange(rows).repeat(length).astype(np.int32), drawn.astype(np.int32)
    X = sparse.csr_array((np.ones(len(drawn)), places), shape=(rows, columns))
    return X, (X @ rng.normal(0, 0.4, columns) + rng.logistic(size=rows) > 0).astype(np.int64)


def write_customers(path: Path, rows: int) -> None:
    """Write a CSV of 28 numbers to six digits, two text columns and a binary target."""
    import pyarrow as pa
    from pyarrow import csv

    X, y = table(rows, 28, classes=2)
    rng = np.random.default_rng(1)
    places = 5 - np.floor(np.log10(X.std(axis=0))).astype(int)
    columns = {f"x{i}": X[:, i].round(places[i]) for i in range(28)}
    columns["region"] = np.array([f"region {i}" for i in range(20)])[rng.integers(0, 19, rows) + y]
    columns["plan"] = rng.choice(["free", "basic", "team", "business"], rows)
    csv.write_csv(pa.table(columns | {"churn": y}), path, csv.WriteOptions(quoting_style="none"))

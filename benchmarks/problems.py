"""Seeded data for the benchmarks."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import signal, sparse
from threadpoolctl import threadpool_limits

from .harness import DATA


def table(
    rows: int, columns: int, classes: int = 0, seed: int = 0, useful: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Make columns of mixed scale and origin, each correlated 0.8 with the last, and a target."""
    rng = np.random.default_rng([seed, 1])
    model = np.random.default_rng(0)
    if useful is None:
        useful = columns
    X = _normal(rng, rows, columns, lambda Z: signal.lfilter([0.6], [1, -0.8], Z, axis=1))
    weights = model.standard_normal((columns, classes if classes > 2 else 1))
    weights[model.permutation(columns)[useful:]] = 0
    logits = X @ weights * 2 / np.sqrt(useful)
    X += model.standard_normal(columns)
    X *= 10 ** model.uniform(-2, 2, columns)
    return X, _noisy(rng, logits, classes)


def correlated(rows: int, columns: int) -> np.ndarray:
    """Make Z (I + 1.5 G / √columns) from normal Z and G."""
    rng = np.random.default_rng(10)  # Gives a condition number over 2,000 at 100 and 900 columns.
    mixing = np.eye(columns) + 1.5 * rng.standard_normal((columns, columns)) / np.sqrt(columns)
    return _normal(rng, rows, columns, lambda Z: Z @ mixing)


def conditioned(rows: int, columns: int, condition: float) -> np.ndarray:
    """Give the singular values equal ratios, and rotate them so that no scaling can undo that."""
    rng = np.random.default_rng(0)
    rotation, _ = np.linalg.qr(rng.standard_normal((columns, columns)))
    mixing = np.geomspace(1, 1 / condition, columns)[:, None] * rotation
    return _normal(rng, rows, columns, lambda Z: Z @ mixing)


def factors(rows: int, columns: int) -> np.ndarray:
    """Make columns that share five factors, with a tenth as much noise of their own."""
    rng = np.random.default_rng(0)
    loadings = rng.standard_normal((5, columns)) / np.sqrt(5)
    return rng.standard_normal((rows, 5)) @ loadings + 0.1 * rng.standard_normal((rows, columns))


def heavy_tails(rows: int, columns: int) -> np.ndarray:
    """Make log-normal amounts, which a row's own size scales together."""
    rng = np.random.default_rng(0)
    return np.exp(rng.standard_normal((rows, 1)) + rng.standard_normal((rows, columns)))


def random_walks(rows: int, columns: int) -> np.ndarray:
    """Make rows in time order, so that no run of them is like the whole."""
    return np.random.default_rng(0).standard_normal((rows, columns)).cumsum(axis=0)


def answers(rows: int, columns: int) -> np.ndarray:
    """Make yes-or-no columns, from common to rare, that all follow one hidden trait."""
    rng = np.random.default_rng(0)
    traits = rng.standard_normal((rows, 1)) + rng.standard_normal((rows, columns))
    return (traits > np.linspace(0, 4, columns)).astype(np.float64)


def with_target(X: np.ndarray, classes: int) -> tuple[np.ndarray, np.ndarray]:
    """Add a number, or one of two classes, whose linear predictor has a deviation of 2."""
    rng = np.random.default_rng(1)
    return X, _noisy(rng, 2 * scaled(X @ rng.standard_normal((X.shape[1], 1))), classes)


def scaled(X: np.ndarray) -> np.ndarray:
    """Give each column mean 0 and deviation 1, in place."""
    X -= X.mean(axis=0)
    X /= np.sqrt(np.einsum("ij,ij->j", X, X) / len(X))
    return X


def _normal(
    rng: np.random.Generator, rows: int, columns: int, mix: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """Draw normal rows in blocks. Another thread mixes each block while the next is drawn."""
    X = np.empty((rows, columns))
    with threadpool_limits(1), ThreadPoolExecutor(1) as pool:
        drawn = (rng.standard_normal(out=block) for block in np.array_split(X, 1 + X.size // 10**6))
        list(pool.map(lambda block: np.copyto(block, mix(block)), drawn))
    return X


def _noisy(rng: np.random.Generator, logits: np.ndarray, classes: int) -> np.ndarray:
    if classes > 2:
        return (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    noisy = logits[:, 0] + rng.logistic(size=len(logits))
    return (noisy > 0).astype(np.int64) if classes else noisy


def mnist() -> tuple[np.ndarray, np.ndarray]:
    from tfregress.experiments import kit
    from tfregress.lessons import Options

    train, _ = kit.mnist(Options(data=DATA))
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

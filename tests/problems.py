"""Seeded problems, and their objectives in plain NumPy."""

import numpy as np
import pandas as pd
from scipy import special


def correlated(rng, rows, columns, mixed=True):
    X = rng.normal(size=(rows, columns)) + 0.7 * rng.normal(size=(rows, 1))
    return (X + rng.normal(size=columns)) * 10 ** rng.uniform(-2, 2, columns) if mixed else X


def target_for(rng, X, classes=0):
    z = (X - X.mean(axis=0)) / X.std(axis=0) / np.sqrt(X.shape[1])
    logits = z @ rng.normal(size=(X.shape[1], max(classes, 1)))
    if not classes:
        return 3 + logits[:, 0] + rng.normal(size=len(X))
    return (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)


def objective(X, y, coef, intercept, alpha, l1_ratio=0.0, classify=False):
    logits = (X @ np.transpose(coef) + intercept).reshape(len(y), -1)
    if not classify:
        loss = np.mean((logits[:, 0] - y) ** 2) / 2
    elif logits.shape[1] == 1:
        loss = np.mean(np.logaddexp(0, logits[:, 0]) - y * logits[:, 0])
    else:
        loss = np.mean(special.logsumexp(logits, axis=1) - logits[np.arange(len(y)), y])
    return loss + alpha * (l1_ratio * np.abs(coef).sum() + (1 - l1_ratio) / 2 * np.sum(coef**2))


def houses(rng, rows=300):
    """A table with numbers, text and dates, and a price that depends on all of them."""
    frame = pd.DataFrame(
        {
            "area": rng.uniform(40, 200, rows),
            "town": rng.choice(["Bath", "Leeds", "York"], rows, p=[0.5, 0.3, 0.2]),
            "sold": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 999, rows), "D"),
            "rooms": rng.integers(1, 7, rows),
        }
    )
    towns = frame["town"].map({"Bath": 40, "Leeds": 0, "York": 25})
    drift = 0.05 * (frame["sold"] - pd.Timestamp("2020-01-01")).dt.days
    price = 2 * frame["area"] + 9 * frame["rooms"] + towns + drift + rng.normal(0, 30, rows)
    return frame, price.rename("price")

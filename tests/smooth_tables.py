"""Rows with a known linear predictor, and a formula that has every kind of term."""

import numpy as np
import pandas as pd
from scipy import special

EVERY_KIND = (
    's(a, k=8) + s(b, by=c, k=4) + s(a, b, k=4) + season(d, "year", k=6) + season(d, "week")'
    ' + season(d, "day", k=4) + shrunk(k) + shrunk(c, h) + missing(z) + equals(z, 0) + z + h'
)


def rows(rng, count):
    """Return a table and its linear predictor."""
    days = rng.uniform(0, 1500, count)
    frame = pd.DataFrame(
        {
            "a": rng.uniform(-2, 2, count),
            "b": rng.uniform(0, 1, count),
            "z": rng.choice([np.nan, 0, 1, 2, 3], count),
            "k": rng.integers(0, 12, count).astype(float),
            "c": rng.choice(list("pqr"), count),
            "h": rng.choice(list("uv"), count),
            "d": pd.to_datetime((days * 86400).round(), unit="s"),
        }
    )
    eta = 0.7 * np.sin(2 * frame.a) + frame.b * (frame.c == "p") + 0.4 * np.cos(frame.k**2)
    eta += 0.4 * np.sin(2 * np.pi * days / 365.2425) + 0.5 * frame.z.isna() - 0.4 * (frame.z == 0)
    return frame, eta.to_numpy()


def target(rng, eta, kind):
    if kind == "binary":
        return rng.random(len(eta)) < special.expit(eta)
    if kind == "softmax":
        return np.argmax(np.outer(eta, [0, 1, -1]) + rng.gumbel(size=(len(eta), 3)), axis=1)
    return rng.poisson(np.exp(eta)) if kind == "poisson" else rng.normal(eta, 0.5)


def design(model, frame):
    """Return the dense design matrix, whose first column is the intercept's."""
    predictor = model.run_.predictor
    return predictor.basis.matrix(predictor.encode(frame[list(predictor.schema.names)])).to_array()

import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def table(rng):
    """Numbers `a`, `b` and `year`, categories `g`, `h` and `k`, and a `price` above 0."""
    rows = 600
    frame = pd.DataFrame(
        {
            "a": rng.uniform(0.5, 4, rows),
            "g": rng.choice(["p", "q", "r"], rows, p=[0.5, 0.3, 0.2]),
            "b": rng.uniform(1, 3, rows),
            "h": rng.choice(["u", "v"], rows),
            "year": rng.integers(1990, 2025, rows).astype(float),
            "k": rng.choice([4, 6, 8], rows),
        }
    )
    eta = 0.3 * frame.a * (frame.g == "q") + 0.4 * np.log(frame.b) + 0.2 * (frame.h == "v")
    return frame.assign(price=np.exp(eta + rng.normal(0, 0.5, rows)))

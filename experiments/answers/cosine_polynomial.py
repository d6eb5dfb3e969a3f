"""Compiling takes a moment, and then each step is many times faster.

The losses agree only to rounding, since XLA may add numbers in another order.
"""

import time

import numpy as np
from tfregress.experiments.cosine_polynomial import descend


def answer() -> dict[str, dict[str, float]]:
    x = np.arange(20.0)
    raw = x[:, None] ** np.arange(1, 14)
    z, results = (raw - raw.mean(axis=0)) / raw.std(axis=0), {}
    for name, jit_compile in {"XLA": True, "graph": False}.items():
        started = time.perf_counter()
        losses = descend(z, np.cos(x / 2), 0.1, 20_000, jit_compile)
        results[name] = {"seconds": time.perf_counter() - started, "loss": losses[-1]}
    return results


if __name__ == "__main__":
    print(answer())

"""Simulated motor policies, and their bands, pools and caps as pandas makes them."""

import numpy as np
import pandas as pd

TARIFF = "bands(age, 25, 40) + lump(make, 100) + clip(power, 40, 300)"


def policies(rows=3000):
    rng = np.random.default_rng(0)
    chances = 0.7 ** np.arange(14)
    make = np.roll(np.arange(14), -1)[rng.choice(14, rows, p=chances / chances.sum())]
    frame = pd.DataFrame(
        {
            "age": rng.integers(18, 80, rows),
            "make": [f"m{number:02}" for number in make],
            "power": rng.lognormal(4.7, 0.7, rows).round(),
            "gender": rng.choice(["f", "m"], rows, p=[0.4, 0.6]),
            "years": rng.uniform(0.1, 1, rows),
        }
    )
    eta = 0.6 * (frame.age < 25) + 0.3 * np.sin(make) + 0.003 * frame.power.clip(40, 300)
    return frame.assign(claims=rng.poisson(frame.years * np.exp(eta - 0.8)))


def prepared(frame):
    names = ["under 25", "25 to under 40", "from 40"]
    is_common = frame.make.map(frame.make.value_counts()) >= 100
    return frame.assign(
        band=pd.cut(frame.age, [-np.inf, 25, 40, np.inf], right=False, labels=names),
        pooled=pd.Categorical(
            frame.make.where(is_common, "(other)"), [*sorted(set(frame.make[is_common])), "(other)"]
        ),
        capped=frame.power.clip(40, 300),
    )

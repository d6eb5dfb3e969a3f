"""Seeded simulations of how often bands, intervals and tests are right."""

import numpy as np
import pandas as pd
import pytest

from tests.smooth_tables import design, target
from tfregress import LinearClassifier, LinearRegressor

pytestmark = pytest.mark.filterwarnings("ignore::tfregress.TFRegressWarning")


@pytest.mark.parametrize("kind", ["gaussian", "poisson", "binary"])
def test_bands_cover_the_curve_and_tests_keep_their_size(rng, kind):
    covered, p_values = [], []
    model = LinearClassifier() if kind == "binary" else LinearRegressor(family=kind)
    model.set_params(formula="s(a) + s(b) + shrunk(k)")
    for _ in range(30):
        frame = pd.DataFrame(rng.uniform(-2, 2, (400, 2)), columns=["a", "b"])
        frame["k"], eta = rng.integers(0, 15, 400), np.sin(2 * frame.a.to_numpy())
        model.fit(frame, target(rng, eta, kind))
        matrix, posterior = design(model, frame), model.run_.estimates.posterior
        errors = np.linalg.norm(matrix[:, posterior.positions] @ posterior.root, axis=1)
        covered.append(np.abs(matrix @ model.run_.predictor.coef[:, 0] - eta) < 1.96 * errors)
        p_values.append(model.test_terms()["p_value"].to_numpy())
    assert 0.92 < np.mean(covered) < 0.995
    rejected = np.mean(np.array(p_values) < 0.05, axis=0)
    assert rejected[0] == 1
    assert rejected[1:].mean() < 0.12


@pytest.mark.parametrize(
    ("term", "levels"), [("shrunk(k)", 150), ("shrunk(k, h)", 100), ("s(a, by=k, k=4)", 100)]
)
def test_intervals_cover_known_and_new_levels(rng, term, levels):
    def draw(count, first):
        k, h, a = (
            rng.integers(0, levels, count) + first,
            rng.integers(0, 8, count),
            rng.random(count),
        )
        effect = {"shrunk(k)": table[k, 0], "shrunk(k, h)": table[k, h]}.get(term)
        effect = table[k, 0] + 3 * table[k, 1] * (a - 0.5) if effect is None else effect
        return pd.DataFrame({"a": a, "k": k, "h": h, "y": rng.normal(effect, 0.5)})

    table = rng.normal(size=(2 * levels, 8))
    model = LinearRegressor(formula=f"y ~ {term}").fit(draw(800, 0))
    for new in (draw(3000, 0), draw(3000, levels)):
        low, high = model.predict_interval(new).T
        assert np.mean((low < new.y) & (new.y < high)) == pytest.approx(0.9, abs=0.05)

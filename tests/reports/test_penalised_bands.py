"""The bands of a classifier's default ridge."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tfregress import LinearClassifier, load
from tfregress.reports.effects.curves import Curves


@pytest.mark.parametrize("classes", [2, 3])
def test_a_band_is_laplaces_approximation(rng, tmp_path, classes):
    frame = pd.DataFrame({"x": rng.normal(5, 2, 80)})
    z = ((frame.x - frame.x.mean()) / frame.x.std(ddof=0)).to_numpy()
    model = LinearClassifier().fit(
        frame, np.digitize(z + rng.normal(size=80), [0, 1][: classes - 1])
    )
    p = model.predict_proba(frame)[:, classes == 2 :]
    hessian = np.kron(np.eye(p.shape[1]), np.diag([0, 1]))
    for own, row in zip(p, np.column_stack([np.ones(80), z]), strict=True):
        hessian += np.kron(np.diag(own) - np.outer(own, own), np.outer(row, row))
    slope = np.kron([1] if classes == 2 else [2 / 3, -1 / 3, -1 / 3], [0, 1])
    error = np.sqrt(slope @ np.linalg.pinv(hessian, 1e-10) @ slope) / frame.x.std(ddof=0)
    table = Curves(load(model.export(tmp_path)).run_).leading()[0].table[:201]
    reach = 1.959964 * error * abs(table.x - frame.x.mean())
    assert_allclose(table.high - table.effect, reach, rtol=1e-5)

"""A model that is too large is refused before any solving."""

import numpy as np
import pandas as pd
import pytest

from tfregress import LinearClassifier, TFRegressError


def test_too_many_coefficients_are_refused():
    rows = np.arange(60_000)
    frame = pd.DataFrame({"shop": pd.Categorical(rows % 20_000)})
    with pytest.raises(TFRegressError, match=r"20,000 terms.*1,000 classes.*limit is 10,000,000"):
        LinearClassifier().fit(frame, rows // 60)

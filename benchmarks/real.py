"""Fits to the real tables of the data folder, from a DataFrame of numbers and categories."""

import functools

import numpy as np
import pandas as pd

from .contest import Contest
from .harness import Row, each
from .problems import scaled
from .tables import Table


class FrameContest(Contest):
    """Every side starts from the frame, so scikit-learn's time includes `get_dummies`."""

    @functools.cached_property
    def matrix(self) -> np.ndarray:
        return self.numbers()

    def numbers(self) -> np.ndarray:
        return pd.get_dummies(self.X).to_numpy(np.float64)


def on_table(job: str, table: Table, family: str = "gaussian") -> list[Row]:
    """Fill the gaps and scale the numbers, as the peers need, and use scikit-learn's penalty."""
    X, y = table.read()
    numbers, text = X.select_dtypes("number"), X.select_dtypes("str")
    filled = numbers.fillna(numbers.mean()).to_numpy(np.float64, copy=True)
    frame = pd.DataFrame(scaled(filled), columns=numbers.columns)
    frame = frame.join(text.fillna("missing").astype("category"))
    target = y.to_numpy(np.float64) if pd.api.types.is_numeric_dtype(y) else pd.factorize(y)[0]
    return FrameContest(frame, target, 1 / len(y), family=family).run(job, 1)


JOBS = each(
    on_table,
    {
        "ridge, price in `ames`": (Table("ames", "price"),),
        "ridge, value in `california`": (Table("california", "median_house_value"),),
        "gamma, price in `diamonds`": (Table("diamonds", "price"), "gamma"),
        "Poisson, claims in `car_claims`": (
            Table("car_claims", "numclaims", ("clm", "claimcst0")),
            "poisson",
        ),
        "Tweedie, cost in `car_claims`": (
            Table("car_claims", "claimcst0", ("clm", "numclaims")),
            "tweedie:1.5",
        ),
        "logistic, income in `adult`": (Table("adult", "income"),),
        "logistic, churn in `telco`": (Table("telco", "Churn"),),
        "logistic, bad loans in `lending`": (Table("lending", "Class"),),
        "softmax, cut in `diamonds`": (Table("diamonds", "cut"),),
        "softmax, relationship in `adult`": (Table("adult", "relationship"),),
    },
)

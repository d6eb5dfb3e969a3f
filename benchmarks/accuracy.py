"""Correct digits on the NIST StRD linear least-squares sets."""

import warnings

import numpy as np
import statsmodels.api as sm
from sklearn.linear_model import LinearRegression

from tests.estimators.test_certified import SETS, digits, read_nist
from tfregress import LinearRegressor

from .harness import DATA, Row


def certified(name: str) -> list[Row]:
    warnings.simplefilter("ignore")
    X, y, settings, coef, std_err = read_nist(DATA / "nist" / f"{name}.dat")
    table = LinearRegressor(**settings).fit(X, y).summary()
    powers = X ** np.arange(1, settings["degree"] + 1) if X.shape[1] == 1 else X
    peer = LinearRegression(fit_intercept=settings["fit_intercept"]).fit(powers, y)
    with_ones = sm.add_constant(powers) if settings["fit_intercept"] else powers
    found = {
        "tfregress": digits(table["coef"], coef),
        "Its standard errors": digits(table["std_err"], std_err),
        "scikit-learn": digits(np.r_[peer.intercept_, peer.coef_][-len(coef) :], coef),
        "statsmodels, QR": digits(sm.OLS(y, with_ones).fit(method="qr").params, coef),
    }
    return [{"Set": name} | {side: f"{max(value, 0):.1f}" for side, value in found.items()}]


JOBS = {"NIST": lambda _: [row for name in SETS for row in certified(name)]}

"""Correct digits on the NIST StRD linear least-squares sets, with the same input for all sides."""

import warnings
from collections.abc import Callable

import numpy as np
import statsmodels.api as sm
from numpy.polynomial import Polynomial
from sklearn.linear_model import LinearRegression

from tests.solvers.test_certified import SETS, digits, read_nist
from tfregress import LinearRegressor

from .harness import DATA
from .results import Record

Peer = Callable[[np.ndarray, np.ndarray, bool], np.ndarray]


def by_scikit_learn(X: np.ndarray, y: np.ndarray, intercept: bool) -> np.ndarray:
    model = LinearRegression(fit_intercept=intercept).fit(X, y)
    return np.r_[model.intercept_, model.coef_]


def by_statsmodels(X: np.ndarray, y: np.ndarray, intercept: bool) -> np.ndarray:
    params = sm.OLS(y, sm.add_constant(X) if intercept else X).fit(method="qr").params
    return params if intercept else np.r_[0, params]


def on_columns(peer: Peer, X: np.ndarray, y: np.ndarray, intercept: bool) -> list[np.ndarray]:
    """Fit the columns as they are and standardised. Return both in the data's own units."""
    center, scale = X.mean(axis=0) * intercept, X.std(axis=0)
    first, *slopes = peer((X - center) / scale, y, intercept)
    return [peer(X, y, intercept), np.r_[first - center @ (slopes / scale), slopes / scale]]


def on_scaled_x(peer: Peer, x: np.ndarray, y: np.ndarray, degree: int) -> list[np.ndarray]:
    """Standardise x before its powers are taken, as tfregress does, and multiply the fit out."""
    center, scale = x.mean(), x.std()
    fits = on_columns(peer, ((x - center) / scale) ** np.arange(1, degree + 1), y, True)
    return [Polynomial(fit)(Polynomial([-center / scale, 1 / scale])).coef for fit in fits]


def certified(name: str) -> list[Record]:
    """Give a polynomial in two forms. A peer scores the best of its ways to scale that form."""
    warnings.simplefilter("ignore")
    X, y, settings, coef, std_err = read_nist(DATA / "nist" / f"{name}.dat")
    degree, intercept = settings["degree"], settings["fit_intercept"]
    matrix = X ** np.arange(1, degree + 1) if degree > 1 else X

    def best(peer: Peer, power: int) -> float:
        fits = on_columns(peer, matrix, y, intercept)
        if power > 1:
            fits += on_scaled_x(peer, X, y, degree)
        return max(digits(fit[-len(coef) :], coef) for fit in fits)

    def record(form: str, columns: np.ndarray, power: int) -> Record:
        table = LinearRegressor(power, fit_intercept=intercept).fit(columns, y).summary()
        found = {
            "digits": digits(table["coef"], coef),
            "std_err_digits": digits(table["std_err"], std_err),
            "scikit_learn_digits": best(by_scikit_learn, power),
            "statsmodels_digits": best(by_statsmodels, power),
        }
        return {"job": name, "input": form} | {side: max(score, 0) for side, score in found.items()}

    if degree == 1:
        return [record("columns", X, 1)]
    return [record(f"x, degree {degree}", X, degree), record("raw powers", matrix, 1)]


JOBS = {"NIST": lambda _: [record for name in SETS for record in certified(name)]}

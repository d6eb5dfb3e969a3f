"""The NIST StRD linear least-squares sets, against their certified values."""

import re

import numpy as np
import pytest

from tfregress import LinearRegressor

SETS = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley"]
SETS += [f"Wampler{number}" for number in range(1, 6)]


def read_nist(path):
    """Return X, y, the estimator's settings, and the certified coefficients and errors."""
    rows = re.findall(r"^\s+B(\d+)\s+(\S+)\s+(\S+)", path.read_text(), re.MULTILINE)
    powers, coef, std_err = np.array(rows, dtype=float).T
    data = np.loadtxt(path, skiprows=60)
    degree = int(powers[-1]) if data.shape[1] == 2 else 1
    settings = {"degree": degree, "fit_intercept": bool(powers[0] == 0)}
    return data[:, 1:], data[:, 0], settings, coef, std_err


def digits(found, certified):
    error = np.abs(found - certified) / np.where(certified == 0, 1, np.abs(certified))
    return float(-np.log10(np.maximum(error, 1e-15)).max())


@pytest.mark.parametrize("name", SETS)
def test_coefficients_and_standard_errors(data_dir, name):
    X, y, settings, coef, std_err = read_nist(data_dir / "nist" / f"{name}.dat")
    table = LinearRegressor(**settings).fit(X, y).summary()
    assert digits(table["coef"], coef) >= 12
    assert digits(table["std_err"], std_err) >= 7

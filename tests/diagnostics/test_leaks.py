"""The warning that one column may give the target away."""

import json
import re

import numpy as np
import pandas as pd
import pytest

from tfregress import LinearClassifier, LinearRegressor, load
from tfregress.reports.terminal.report import report

pytestmark = pytest.mark.filterwarnings("ignore::tfregress.TFRegressWarning")


def blamed(model):
    found = re.search("give the target away: (.*?) alone", " ".join(report(model.run_).split()))
    return set(re.findall("'(.*?)'", found[1])) if found else set()


@pytest.mark.parametrize(
    ("target", "left_in", "model"),
    [
        ("numclaims", ["claimcst0"], LinearRegressor(family="poisson", exposure="exposure")),
        ("numclaims", ["clm", "claimcst0"], LinearRegressor()),
        ("claimcst0", ["clm"], LinearRegressor(family="tweedie:1.5", alpha=0.01)),
        ("clm", ["claimcst0"], LinearClassifier()),
        ("numclaims", [], LinearRegressor(family="poisson", exposure="exposure")),
    ],
)
def test_what_is_known_only_after_a_claim_is_named(data_dir, target, left_in, model):
    cars = pd.read_csv(data_dir / "tables/car_claims.csv.gz")
    X = cars.drop(columns=list({"clm", "numclaims", "claimcst0"} - set(left_in)))
    assert blamed(model.fit(X, cars[target])) == set(left_in)


@pytest.mark.parametrize("name", ["diamonds", "mpg", "concrete", "ridership", "wage_panel", "ames"])
def test_a_strong_honest_column_is_no_leak(data_dir, name):
    table = pd.read_csv(data_dir / f"tables/{name}.csv.gz")
    assert not blamed(LinearRegressor().fit(table.iloc[:, :-1], table.iloc[:, -1]))


@pytest.mark.parametrize(
    ("leak", "target"),
    [
        (lambda y: np.exp(3 * y), lambda y: y),
        (lambda y: np.where(y > 0, "paid", "free"), lambda y: np.maximum(y, 0)),
        (lambda y: np.where(y > 1, 7 - y, np.nan), lambda y: y > 1),
        (lambda y: np.array([5, 1, 3])[np.digitize(y, [0, 1])], lambda y: np.digitize(y, [0, 1])),
    ],
)
def test_a_leak_of_any_shape_is_named(rng, leak, target):
    frame = pd.DataFrame({"x": rng.normal(size=300)})
    y = frame.x.to_numpy() + rng.normal(size=300)
    estimator = LinearRegressor if target(y).dtype == float else LinearClassifier
    assert blamed(estimator().fit(frame.assign(later=leak(y)), target(y))) == {"later"}


def test_a_file_sorted_by_its_target_has_no_leak(rng):
    frame = pd.DataFrame({"g": rng.choice(["p", "q"], 2000), "k": rng.integers(0, 3, 2000)})
    assert not blamed(LinearRegressor().fit(frame, np.sort(rng.normal(size=2000))))


def test_the_command_and_the_page_open_with_it(command, rng):
    frame = pd.DataFrame({"x": rng.normal(size=80), "net": rng.normal(50, 5, 80)})
    frame.assign(gross=1.2 * frame.net).to_csv("rows.csv", index=False)
    warning = "One column may give the target away: 'net'"
    assert command("fit", "rows.csv", "--out", "m").out.lstrip().startswith(f"Warning: {warning}")
    assert json.loads(command("show", "m", "--json").out)["warnings"][0].startswith(warning)
    assert 'class="warning">One column may give' in load("m")._repr_html_()

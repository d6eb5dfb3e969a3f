"""Options of `tfregress fit` that act on each other."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import special

from tfregress import load


@pytest.fixture
def churn(command, rng):
    frame = pd.DataFrame(rng.normal(size=(5000, 2)), columns=["a", "b"])
    frame["left"] = rng.random(len(frame)) < special.expit(2 * frame["a"] - frame["b"])
    frame.to_csv("churn.csv", index=False)
    return frame


def test_auto_may_choose_another_formula_without_the_held_out_rows(command, churn, monkeypatch):
    formulas = iter(["left ~ a + b", "left ~ a"])
    monkeypatch.setattr("tfregress.fitting.fit.choose_formula", lambda *_: next(formulas))
    command("fit", "churn.csv", "--out", "m", "--auto")
    assert list(load("m").terms_) == ["a", "b"]


def test_keras_has_no_penalty_where_standard_errors_drop_it(command, churn):
    churn[:60].to_csv("few.csv", index=False)
    options = ["--holdout", 0, "--compare", "--json"]
    robust = json.loads(command("fit", "few.csv", "--cov-type", "HC1", *options).out)["compare"]
    eta = load("saved_models/few").decision_function(churn[:60])
    best = np.mean(np.logaddexp(0, eta) - churn["left"][:60] * eta)
    assert robust["loss"] == pytest.approx(best)
    assert robust["keras_loss"] == pytest.approx(best, rel=0.002)

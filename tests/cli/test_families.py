"""Families, exposures and standard errors through the commands."""

import io
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from statsmodels.genmod.families import Poisson

from tests.processes import TFREGRESS, finish, workers
from tfregress import load

pytestmark = pytest.mark.slow

FIT = "fit", "claims.csv", "--family", "poisson", "--exposure", "years", "--cluster", "firm"
MODEL = "saved_models/claims"


@pytest.fixture
def table(rng, command):
    years, age = rng.uniform(0.2, 4, 400).round(3), rng.normal(size=400).round(3)
    table = pd.DataFrame({"age": age, "claims": rng.poisson(years * np.exp(0.3 * age))})
    table = table.assign(years=years, firm=[f"firm {i}" for i in rng.integers(0, 150, 400)])
    table.to_csv("claims.csv", index=False)
    return table


def assert_equals_statsmodels(table):
    peer = smf.glm("claims ~ age", table, family=Poisson(), exposure=table["years"])
    peer = peer.fit(cov_type="cluster", cov_kwds={"groups": pd.factorize(table["firm"])[0]})
    assert_allclose(load(MODEL).summary()[["coef", "std_err"]].T, [peer.params, peer.bse], 1e-6)
    return peer


@pytest.mark.parametrize("memory", ["1GB", "1KB"])
def test_fit_predict_and_evaluate(table, command, memory):
    report = command(*FIT, "--data-memory", memory).out
    peer = assert_equals_statsmodels(table)
    for part in ("poisson, log link", "exposure 'years'", "rate ratio", "deviance", "AIC"):
        assert part in report
    record = json.loads(Path(MODEL, "1/run.json").read_bytes())
    assert record["statistics"]["aic"] == pytest.approx(peer.aic)
    assert (record["format"], list(record["inputs"])) == (4, ["age", "years"])

    table[["years", "age"]].to_csv("new.csv", index=False)
    answers = pd.read_csv(io.StringIO(command("predict", MODEL, "new.csv", "--interval", 0.9).out))
    assert_allclose(answers["prediction"], peer.predict(), rtol=1e-7)
    assert_allclose(answers[["lower", "upper"]], load(MODEL).predict_interval(table, 0.9))
    scores = json.loads(command("evaluate", MODEL, "claims.csv", "--json").out)["metrics"]
    assert scores["rmse"] == pytest.approx(np.sqrt(np.mean(peer.resid_response**2)))


def test_workers_agree_on_the_clusters(table):
    with workers([*TFREGRESS, *FIT], 2) as processes:
        for process in processes:
            finish(process)
    assert_equals_statsmodels(table)


def test_a_bad_row_is_named_by_its_line(table, command):
    command(*FIT)
    lines = Path("claims.csv").read_text().splitlines()
    lines[3:3] = ["", ",,,", "0.5,,1,firm 1"]  # None of these is a row of the fit.
    scoring = [FIT, ("evaluate", MODEL, "claims.csv")]
    for bad, message, commands in [
        ("1,-2,1,firm 1", "target 'claims' is -2", scoring),
        ("1,2,0,firm 1", "exposure 'years' is 0", scoring),
        ("1,2,1,", "cluster 'firm' is missing", [FIT]),
    ]:
        Path("claims.csv").write_text("\n".join([*lines[:300], bad, *lines[300:]]))
        for arguments in commands:
            error = " ".join(command(*arguments, fails=True).err.split())
            assert f"claims.csv, line 301: the {message}" in error
    Path("new.csv").write_text("age,years\n1,1\n\n1,\n")
    assert "line 4: the exposure" in command("predict", MODEL, "new.csv", fails=True).err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--family poison", "family must be"),
        ("--family poisson --task classification", "--family is for regression"),
        ("--exposure years", "log link"),
        ("--family poisson --threshold 0.3", "--threshold is for classification"),
        ("--family poisson --cluster claims", "cannot be .* the cluster"),
        ("--family poisson --cov-type HC9", "--cov-type"),
        ("--family poisson --cov-type HC3 --alpha 1", "penalty"),
    ],
)
def test_mistakes(table, command, options, message):
    arguments = "fit", "claims.csv", "--target", "claims", *options.split()
    assert re.search(message, command(*arguments, fails=True).err)

"""`tfregress fit`, broken off and resumed."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.monotone_tables import target, turning
from tfregress import load
from tfregress.reports.terminal.progress import ProgressBar
from tfregress.rows.checkpoints import Checkpoints

pytestmark = [pytest.mark.usefixtures("no_saved_model", "no_figures"), pytest.mark.slow]


@pytest.fixture
def passes(monkeypatch):
    """Counts the passes over the rows, and presses Ctrl-C at `passes.last`."""

    def count(_):
        count.done += 1
        if count.done == count.last:
            raise KeyboardInterrupt

    count.done, count.last = 0, None
    monkeypatch.setattr(ProgressBar, "pass_done", count)
    return count


def test_a_lasso_path_on_550_levels_saves_little(command, rng, monkeypatch):
    shop = rng.integers(0, 550, 20_000)
    sales = rng.normal(size=550)[shop] + rng.normal(size=20_000)
    pd.DataFrame({"shop": [f"s{code}" for code in shop], "sales": sales}).to_csv(
        "a.csv", index=False
    )
    sizes, save = [], Checkpoints._save

    def measure(checkpoints):
        save(checkpoints)
        sizes.append(sum(file.stat().st_size for file in Path("m/.checkpoints").iterdir()))

    monkeypatch.setattr(Checkpoints, "_save", measure)
    options = ["--alpha", "cv", "--l1-ratio", 1, "--holdout", 0, "--checkpoint-every", 0.05]
    command("fit", "a.csv", "--out", "m", *options)
    one_path = 100 * 551 * 8
    assert 0 < max(sizes) < 7 * one_path  # One for each of five folds, and one on all rows.


@pytest.mark.parametrize(("before", "after"), [("1GB", "0"), ("0", "1GB")])
def test_a_fit_resumes_with_other_memory(command, rng, passes, before, after):
    # In memory these rows become sparse, and on disk they do not, so the passes differ.
    words = (rng.random((1500, 500)) < 0.03).astype(float)
    spam = words @ rng.normal(size=500) + rng.normal(size=1500) > 0
    np.savez("sales[1].npz", X=words, y=spam)
    arguments = ["fit", "sales[1].npz", "--holdout", 0, "--checkpoint-every", 0, "--data-memory"]
    command(*arguments, after, "--out", "unbroken")
    unbroken, passes.done = passes.done, 0
    passes.last = unbroken // 2
    command(*arguments, before, fails=True)
    passes.done, passes.last = 0, None
    assert "no checkpoint" not in command(*arguments, after, "--resume").err
    assert passes.done < unbroken
    expected = load("unbroken").predict_proba(words)
    np.testing.assert_allclose(
        load("saved_models/sales[1]").predict_proba(words), expected, 0, 1e-6
    )


@pytest.mark.parametrize(
    "options",
    [
        ["--family", "poisson"],
        ["--family", "negative-binomial", "--formula", "s(a) + bands(b, -1, 0, 1) + c"],
        ["--family", "poisson", "--alpha", "cv", "--l1-ratio", 1],
    ],
)
def test_a_monotone_fit_resumes_to_the_same_optimum(command, rng, passes, options):
    X, eta = turning(rng)
    X = X[["a", "b", "c"]]
    X.assign(y=target(rng, eta, "poisson")).to_csv("a.csv", index=False)
    arguments = ["fit", "a.csv", "--holdout", 0, "--checkpoint-every", 0, "--seed", 0, *options]
    rising = ["--increasing", "a", "--increasing", "b"]
    command(*arguments, *rising, "--out", "unbroken")
    unbroken = passes.done
    passes.done, passes.last = 0, 2 * unbroken // 3
    command(*arguments, *rising, "--out", "m", fails=True)
    passes.done, passes.last = 0, None
    command(*arguments, "--decreasing", "b", "--out", "m", "--resume", fails=True)
    passes.done = 0
    assert "no checkpoint" not in command(*arguments, *rising, "--out", "m", "--resume").err
    assert passes.done < unbroken
    np.testing.assert_allclose(load("m").predict(X), load("unbroken").predict(X), 1e-6)
    assert np.ptp(load("m").predict(X.assign(a=3, c=3))) < 1e-12  # The true effect of b falls.


def test_a_checkpoint_that_cannot_be_written_only_warns(command):
    Path("a.csv").write_text("x,y\n" + "".join(f"{i % 9},{i % 2}\n" for i in range(40)))
    Path("m").mkdir()
    Path("m/.checkpoints").touch()
    said = command("fit", "a.csv", "--out", "m", "--checkpoint-every", 0).err
    assert said.count("warning: Cannot write a checkpoint") == 1
    assert Path("m/1/run.json").exists()

"""The hash in `run.json` is that of the rows that were fitted, whatever becomes of the file."""

import hashlib
import json
from pathlib import Path

import pytest

from tfregress import load
from tfregress.cli import training

pytestmark = pytest.mark.usefixtures("no_saved_model", "no_figures")

ROWS = b"x,y\n" + b"".join(b"%d,%d.5\n" % (i % 13, i % 13 * 2) for i in range(60))


def rewrite(path):
    path.write_bytes(ROWS + b"1,99\n")


@pytest.fixture(params=[rewrite, Path.unlink])
def fit_with_a_change_before(request, command, monkeypatch):
    def fit(owner, name, **options):
        (path := Path("a.csv")).write_bytes(ROWS)
        original = getattr(owner, name)

        def change_first(*arguments, **keywords):
            request.param(path)
            return original(*arguments, **keywords)

        monkeypatch.setattr(owner, name, change_first)
        return command("fit", path, "--out", "m", "--holdout", 0, **options)

    return fit


def test_a_change_before_the_hash_is_an_error(fit_with_a_change_before):
    assert "a.csv changed" in fit_with_a_change_before(training, "sha256", fails=True).err
    assert not Path("m").exists()


def test_a_change_after_all_was_read_does_no_harm(fit_with_a_change_before):
    fit_with_a_change_before(training, "fit")
    record = json.loads(Path("m/1/run.json").read_bytes())
    assert record["data"]["sha256"] == hashlib.sha256(ROWS).hexdigest()
    assert load("m").coef_ == pytest.approx([2])

"""Inputs that could take all the memory, and files that change while they are read."""

import gzip
import importlib
import json
import tracemalloc
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.io
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.sparse.linalg import lsqr

from tfregress import LinearClassifier, LinearRegressor
from tfregress.errors import DataError
from tfregress.tables import lines, open_table, read_table, text

pytestmark = pytest.mark.slow


@contextmanager
def at_most(megabytes):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < megabytes * 1e6
    finally:
        tracemalloc.stop()


def test_many_classes_are_predicted_in_blocks(command, rng, monkeypatch):
    model = LinearClassifier().fit(pd.DataFrame({"x": rng.normal(size=200)}), np.arange(200) % 50)
    model.export("model")
    new = pd.DataFrame({"x": rng.normal(size=20_000).round(2)})
    new.to_csv("new.csv", index=False)
    predict = importlib.import_module("tfregress.cli.predict")
    monkeypatch.setattr("tfregress.rows.sizes.for_answers", lambda width: 2**15 // width)
    sizes, write = [], predict._write
    monkeypatch.setattr(
        predict,
        "_write",
        lambda out, all: write(out, (sizes.append(len(p)) or p for p in all)),
    )
    command("predict", "model", "new.csv", "--out", "answers.csv")
    assert max(sizes) < sum(sizes) / 20
    assert_allclose(pd.read_csv("answers.csv").iloc[:, 1:], model.predict_proba(new))


@pytest.mark.parametrize("name", ["data.csv", "data.csv.gz"])
@pytest.mark.parametrize("rows_above", [0, 300_000])
def test_a_long_line_is_refused_before_it_is_read(tmp_path, monkeypatch, name, rows_above):
    monkeypatch.setattr(text, "BLOCK_BYTES", 1 << 20)
    monkeypatch.setattr(lines, "LONGEST_LINE", 10**6)
    content = b"a,b\n" + b"1,2\n" * rows_above + b"1," * 15_000_000
    (tmp_path / name).write_bytes(gzip.compress(content, 1) if name.endswith("gz") else content)
    with at_most(25), pytest.raises(DataError, match="has a line of more than 1 MB"):
        read_table(tmp_path / name)


def test_a_sparse_matlab_file_stays_sparse(command, rng):
    X = sparse.random_array((60_000, 600), density=0.005, rng=rng, format="csc")
    y = X @ rng.normal(size=600) + rng.normal(size=60_000)
    scipy.io.savemat("data.mat", {"X": X, "y": y})
    LinearRegressor().fit([[0], [1]], [0, 1]).export("imports")
    with_ones = sparse.hstack([X, np.ones((60_000, 1))])
    expected = with_ones @ lsqr(with_ones, y, atol=1e-12, btol=1e-12)[0]
    with at_most(150):  # Dense, it has 288 MB.
        command("fit", "data.mat", "--out", "model", "--holdout", "0", "--data-memory", "1kB")
        command("predict", "model", "data.mat", "--out", "answers.csv")
        scores = json.loads(command("evaluate", "model", "data.mat", "--json").out)
    assert_allclose(pd.read_csv("answers.csv")["prediction"], expected, atol=1e-6)
    assert scores["metrics"]["mae"] == pytest.approx(np.abs(expected - y).mean())


def shorten(path):
    path.write_bytes(path.read_bytes()[:9000])


def replace(path):
    path.with_name("other").write_bytes(path.read_bytes())
    path.with_name("other").replace(path)


@pytest.mark.parametrize("change", [Path.unlink, shorten, replace])
@pytest.mark.parametrize("pieces_read", [0, 1])
@pytest.mark.parametrize("name", ["data.csv", "data.csv.gz", "data.parquet"])
def test_a_file_that_changes_says_so(tmp_path, rng, monkeypatch, name, pieces_read, change):
    monkeypatch.setattr(text, "BLOCK_BYTES", 16384)
    monkeypatch.setattr("tfregress.tables.files.PIECE_CELLS", 1600)
    frame, path = pd.DataFrame({"x": rng.random(3000), "y": rng.random(3000)}), tmp_path / name
    (frame.to_parquet if name.endswith("parquet") else frame.to_csv)(path, index=False)
    table = open_table([path])
    frames = table.frames([table.infer("x")])
    for _ in range(pieces_read):
        next(frames)
    change(path)
    with pytest.raises(DataError, match=f"{name} changed while it was being read"):
        list(frames)

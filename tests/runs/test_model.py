"""A model never changes, keeps no row in a pickle, and keeps its notices in a run folder."""

import copy
import json
import pickle
from dataclasses import FrozenInstanceError

import numpy as np
import pandas as pd
import pytest

from tfregress import LinearRegressor, TFRegressWarning
from tfregress.diagnostics.checks import Checks
from tfregress.errors import Notice
from tfregress.reports import overview
from tfregress.runs.codec import read_run, save_run

CONSTANTS = ["{a}", "b" * 200, *"cdefghijklmno"]


@pytest.fixture
def rows(rng):
    return pd.DataFrame({"x": rng.normal(size=50)} | dict.fromkeys(CONSTANTS, 1.0))


@pytest.fixture
def model(rows, rng):
    with pytest.warns(TFRegressWarning) as caught:
        fitted = LinearRegressor().fit(rows, rng.normal(size=50), np.arange(1, 51))
    assert [str(warning.message) for warning in caught] == fitted.notices_[:1]
    assert len(fitted.notices_) > 1
    return fitted.run_


def test_deriving_a_model_leaves_the_first_as_it_was(model):
    notices, checks = model.record.notices, model.diagnostics.checks
    with pytest.raises(FrozenInstanceError):
        model.record.alpha = 1.0
    with pytest.raises(FrozenInstanceError):
        model.diagnostics.checks = Checks()
    derived = model.with_first_notices([Notice("First.")]).with_checks(Checks(7))
    assert derived.record.notices == (Notice("First."), *notices)
    assert derived.diagnostics.checks.rows == 7
    assert (model.record.notices, model.diagnostics.checks) == (notices, checks)


def test_no_row_is_pickled_whether_or_not_the_diagnostics_were_read(model, rows):
    cells = [np.float64(cell).tobytes() for cell in rows["x"].sort_values()[1:-1]]
    for one in (model, model, copy.deepcopy(model)):
        saved = pickle.dumps(one)
        assert not any(cell in saved for cell in cells)
        assert pickle.loads(saved).diagnostics.checks.rows == 50


def test_a_folder_keeps_what_a_report_needs_to_shorten_a_notice(model, tmp_path):
    save_run(model, tmp_path)
    loaded = read_run(tmp_path)
    assert loaded.record.notices == model.record.notices
    assert repr(CONSTANTS[1]) in json.loads((tmp_path / "run.json").read_bytes())["notices"][0]
    note = overview.notes(loaded, brief=True)[0]
    assert "…" in note and note.endswith("'c' and 12 more.")


def test_a_notice_that_is_only_text_is_shown_as_it_is(model, tmp_path):
    save_run(model, tmp_path)
    file = tmp_path / "run.json"
    file.write_text(json.dumps(json.loads(file.read_bytes()) | {"notices": ["Of {} and '{a'."]}))
    assert overview.notes(read_run(tmp_path))[0] == "Of {} and '{a'."

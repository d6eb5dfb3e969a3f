"""`bands`, `lump` and `clip`, against statsmodels on columns that pandas has prepared."""

import pickle
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from tests.motor import TARIFF, policies, prepared
from tests.teams import Threads
from tfregress import LinearClassifier, LinearRegressor, TFRegressWarning
from tfregress.errors import DataError, SeparationError, SettingError
from tfregress.fitting.fit import fit
from tfregress.reports.effects.curves import Curves
from tfregress.reports.effects.ranking import Effects
from tfregress.reports.page.document import Page
from tfregress.rows.runtime import Runtime
from tfregress.rows.source import Source
from tfregress.rows.splitter import Splitter

ROWS = policies()
READY = prepared(ROWS)


def frequency(right, rows=ROWS, sample_weight=None, **settings):
    model = LinearRegressor(
        formula=f"claims ~ {right}", family="poisson", exposure="years", **settings
    )
    return model.fit(rows, sample_weight=sample_weight)


def reference(right, rows=READY):
    family = sm.families.Poisson()
    return smf.glm(f"claims ~ {right}", rows, family=family, exposure=rows.years).fit(tol=1e-13)


@pytest.fixture(scope="module")
def tariff():
    return frequency(TARIFF, cov_type="classic")


def test_a_tariff_has_the_coefficients_errors_and_tests_of_statsmodels(tariff):
    expected = reference("band + pooled + capped")
    assert_allclose(tariff.predict(ROWS), expected.fittedvalues, 1e-8)
    summary = tariff.summary()
    for ours, theirs in {
        "age=25 to under 40": "band[T.25 to under 40]",
        "age=from 40": "band[T.from 40]",
        "make=(other)": "pooled[T.(other)]",
        "clip(power, 40, 300)": "capped",
    }.items():
        assert_allclose(summary.coef[ours], expected.params[theirs], 1e-7)
        assert_allclose(summary.std_err[ours], expected.bse[theirs], 1e-6)
    assert summary.coef["age=under 25"] == 0
    tests = expected.wald_test_terms(scalar=True).table.statistic
    assert_allclose(tariff.test_terms().statistic, tests[["band", "pooled", "capped"]], 1e-6)
    parts = tariff.explain(ROWS)
    assert list(parts) == ["intercept", *TARIFF.split(" + "), "offset"]
    assert_allclose(np.exp(parts.sum(axis=1)), expected.fittedvalues, 1e-8)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("bands(age, 25, 40) * gender", "band * gender"),
        ("gender:bands(age, 25, 40)", "band:gender"),
        ("lump(make, 100) * bands(age, 25, 40)", "pooled * band"),
        ("bands(age, 25, 40) * age", "band * age"),
        ("lump(make, 100) / clip(power, 40, 300)", "pooled / capped"),
        ("log(clip(power, 40, 300)) * gender + power", "np.log(capped) * gender + power"),
        ("clip(power, 40, 300) * age", "capped * age"),
        ("0 + bands(age, 25, 40) + gender", "0 + band + gender"),
    ],
)
def test_interactions_fit_as_prepared_columns_do(ours, theirs):
    model = frequency(ours)
    assert not model.notices_
    assert_allclose(model.predict(ROWS), reference(theirs).fittedvalues, 1e-7)


@pytest.mark.parametrize(
    "settings", [{"alpha": 0.01}, {"alpha": 0.002, "l1_ratio": 1}, {"alpha": "cv"}]
)
def test_penalties_treat_them_as_prepared_columns(settings):
    ours = frequency(f"{TARIFF} + gender * bands(age, 25, 40)", **settings)
    theirs = frequency("band * gender + pooled + capped", READY, **settings)
    assert_allclose(ours.predict(ROWS), theirs.predict(READY), 1e-5)


def test_a_centred_clip_has_the_coefficients_of_the_raw_one():
    model = frequency("clip(power, 40, 300) * age", alpha=0.01)
    design = np.column_stack([READY.age, READY.capped, READY.age * READY.capped])
    assert_allclose(
        model.predict(ROWS), ROWS.years * np.exp(model.intercept_ + design @ model.coef_)
    )


@given(st.lists(st.integers(-9, 9), min_size=1, max_size=5, unique=True).map(sorted))
def test_each_band_predicts_the_mean_of_its_rows(edges):
    x = np.arange(-10, 10, 0.5)
    y = np.sin(x) + x
    model = LinearRegressor(formula=f"bands(x1, {', '.join(map(str, edges))})").fit(x[:, None], y)
    bands = pd.cut(x, [-np.inf, *edges, np.inf], right=False)
    assert_allclose(
        model.predict(x[:, None]), pd.Series(y).groupby(bands).transform("mean"), atol=1e-9
    )


def test_new_levels_and_wild_values_are_harmless_and_draw_no_warning(tariff):
    rare = ROWS.make.value_counts().index[-1]
    wild = pd.DataFrame({"age": [-1e9, 1e9], "make": "new", "power": [1e9, -1e9], "years": 1.0})
    tame = wild.assign(age=[18, 70], make=rare, power=[300, 40])
    with warnings.catch_warnings(action="error"):
        assert_allclose(tariff.predict(wild), tariff.predict(tame), 1e-12)


@pytest.mark.parametrize("right", ["clip(power, 0, 10000000)", "clip(power, 40, 300) + power"])
def test_a_value_that_a_clip_leaves_wild_draws_the_warning(right):
    with pytest.warns(TFRegressWarning, match=r"1 in 'power' \(such as 50000"):
        frequency(right).predict(ROWS[:1].assign(power=50_000))


def test_with_nothing_to_pool_a_lump_is_a_category():
    new = ROWS[:3].assign(gender="x")
    with pytest.warns(TFRegressWarning, match="average effect"):
        expected = frequency("gender").predict(new)
    with pytest.warns(TFRegressWarning, match="average effect"):
        assert_allclose(frequency("lump(gender, 5)").predict(new), expected, 1e-10)


def test_a_level_with_just_enough_rows_is_kept_even_if_it_is_named_like_the_pool():
    rows = pd.DataFrame({"c": ["(other)"] * 3 + ["a"] * 2 + ["b"], "y": [1, 1, 1, 4, 4, 7.0]})
    model = LinearRegressor(formula="y ~ lump(c, 3)").fit(rows)
    assert list(model.terms_) == ["c=(other)", "c=(other)'"]
    assert_allclose(model.predict(rows), [1, 1, 1, 5, 5, 5])


def test_counts_are_rows_and_relative_weights_are_not():
    rows = pd.DataFrame({"c": [7, 8, 8, 9, 9, 9], "y": [1, 2, 3, 4, 6, 7.0]})
    weights = [5, 1, 1, 1, 1, 0]
    counted = LinearRegressor(formula="y ~ lump(c, 3)", weight_kind="counts")
    assert list(counted.fit(rows, sample_weight=weights).terms_) == ["c=7", "c=(other)"]
    relative = LinearRegressor(formula="y ~ lump(c, 2)").fit(rows, sample_weight=weights)
    assert list(relative.terms_) == ["c=8", "c=9", "c=(other)"]


def test_a_missing_number_is_in_the_band_of_the_mean():
    rows = ROWS.assign(age=ROWS.age.mask(ROWS.index % 9 == 0))
    ready = prepared(rows.fillna({"age": rows.age.mean()})).assign(gap=rows.age.isna())
    with pytest.warns(TFRegressWarning, match="Missing numbers"):
        model = frequency("bands(age, 25, 40) + missing(age)", rows)
    assert_allclose(model.predict(rows), reference("band + gap", ready).fittedvalues, 1e-8)


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_dates_are_cut_on_their_own_clock(zone):
    times = pd.date_range("2023-12-30", periods=96, freq="h", tz=zone)
    rows = pd.DataFrame({"t": times, "y": 1.0 * (times.year == 2024)})
    banded = LinearRegressor(formula='y ~ bands(t, "2024-01-01")').fit(rows)
    assert list(banded.terms_) == ["t=before 2024-01-01", "t=from 2024-01-01"]
    assert_allclose(banded.predict(rows), rows.y, atol=1e-12)
    clipped = LinearRegressor(formula='y ~ clip(t, "2023-12-31 23:00", "2024-01-01")').fit(rows)
    assert_allclose(clipped.predict(rows), rows.y, atol=1e-8)


def test_a_band_without_rows_gets_the_average_and_a_warning():
    with pytest.warns(TFRegressWarning, match="bands have no rows.*'age=under 10'"):
        model = frequency("bands(age, 10, 25, 40)")
    assert_allclose(model.predict(ROWS), reference("band").fittedvalues, 1e-8)
    assert_allclose(model.explain(ROWS[:1].assign(age=5)).iloc[0, 1], 0, atol=1e-12)


def test_bands_and_levels_without_events_are_set_aside_as_a_categorys_are():
    rows = ROWS.assign(claims=ROWS.claims.mask((ROWS.age < 25) | (ROWS.make == "m02"), 0))
    ours = frequency(TARIFF, rows)
    theirs = frequency("band + pooled + capped", prepared(rows))
    assert_allclose(ours.predict(rows), theirs.predict(prepared(rows)), 1e-8)
    assert "'under 25'" in ours.notices_[0]
    assert "'m02'" in ours.notices_[1]
    with pytest.raises(SeparationError, match=r"'age' has no row of class True.*'under 25'"):
        LinearClassifier(formula=TARIFF, alpha=0).fit(rows, rows.claims > 0)


def test_the_report_compares_bands_and_draws_the_pool_once(tariff):
    model = pickle.loads(pickle.dumps(tariff)).run_
    young = (ROWS.age < 25).sum()
    assert f"under 25 ({young} rows) against from 40" in Effects(model).plainest("age").meaning
    (effect,) = Curves(model).named(["make"])
    shares = effect.table.set_index("x").share
    assert_allclose(shares, READY.pooled.value_counts(normalize=True)[shares.index], 1e-6)
    assert len(shares) == READY.pooled.nunique()
    assert "make=(other)" in Page(model).fragment()


def test_a_column_that_interacts_with_a_pool_is_drawn_at_the_average_level():
    ours = frequency("lump(make, 100) * gender").run_
    theirs = frequency("pooled * gender", READY).run_
    (drawn,), (expected,) = (Curves(model).named(["gender"]) for model in (ours, theirs))
    assert_allclose(drawn.table[["effect", "low"]], expected.table[["effect", "low"]], 1e-6)


def test_workers_pool_by_the_rows_of_all():
    model = LinearRegressor(formula=f"claims ~ {TARIFF} + lump(make, 100):gender").fit(ROWS)
    predictor = model.run_.predictor
    block = replace(predictor.encode(ROWS), target=ROWS.claims.to_numpy(float))
    shared = [None] * 3, threading.Barrier(3, timeout=30)

    def work(rank):
        source = Source.of_block(block.take(slice(rank, None, 3)))
        source = replace(source, runtime=Runtime(Threads(rank, *shared)))
        return fit(model.settings(), source, replace(predictor.schema, level_rows={}), Splitter())

    with ThreadPoolExecutor(3) as pool:
        for fitted in pool.map(work, range(3)):
            assert_allclose(fitted.estimates.coef[1:, 0], model.coef_, atol=1e-9)


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("bands(age)", r"written bands\(a, 25, 40\)"),
        ("bands(age, 40, 25)", "above the one before"),
        ("clip(age, 40, 40)", "above the one before"),
        ("clip(age, 40)", r"written clip\(a, 40, 300\)"),
        ("log(clip(age))", r"written clip\(a, 40, 300\)"),
        ("bands(make, 1)", "needs numbers, but 'make' is a category"),
        ("gender:bands(make, 1)", "needs numbers, but 'make' is a category"),
        ('bands(age, "2024-01-01")', "holds numbers, not dates"),
        ("lump(make, 0.05)", "whole number of at least 1"),
        ("lump(age, 5) + age", "both as a number and in"),
        (". + lump(make, 100)", "only one set of levels.* write . - make"),
        ("bands(age, 25) + bands(age, 40)", "only one set of levels"),
        ("s(clip(age, 20, 70))", "Only log and sqrt can take a clip"),
        ("s(age, by=lump(make, 5))", "not another call"),
        ("log(clip(age, -5, 0))", "for log it must be above 0"),
    ],
)
def test_what_cannot_work_is_refused(right, message):
    with pytest.raises((SettingError, DataError), match=message):
        frequency(right)

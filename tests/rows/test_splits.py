"""Hold-outs and folds: random draws, copies of a row, date order and groups."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn.model_selection import GroupKFold, TimeSeriesSplit

from tfregress import LinearClassifier, LinearRegressor
from tfregress.rows import copies, splits
from tfregress.rows.runtime import Runtime, Team
from tfregress.rows.schema import Schema
from tfregress.rows.source import Source
from tfregress.rows.splits import fold_numbers, hold_out
from tfregress.rows.splitter import Splitter
from tfregress.tables import Column, Kind

pytestmark = [pytest.mark.usefixtures("no_saved_model", "no_figures"), pytest.mark.slow]


def held_rows(source, fraction=0.2, classes=0, seed=0):
    held = hold_out(source, fraction, classes, seed)[1]
    return np.concatenate([np.empty(0), *held.each(lambda block: block.weight)]) > 0


def dated_folds(source, classes=None, seed=0):
    """Draw five folds of rows whose first number is a date."""
    schema = Schema((Column("when", Kind.DATE),), classes=classes)
    return Splitter().folds(5, source, schema, seed).numbers


def on_workers(X, y, cuts, split):
    """Run `split` on threads that each have a run of the rows, and join their answers."""
    shares = np.split(np.arange(len(y)), cuts)
    barrier, results = threading.Barrier(len(shares), timeout=60), {}

    class Worker(Team):
        size = len(shares)

        def share(self, compute):
            results[self.rank] = compute()
            barrier.wait()
            everyones = [results[rank] for rank in range(self.size)]
            barrier.wait()
            return everyones

    def work(rank):
        team, rows = Worker(), shares[rank]
        team.rank = rank
        return split(replace(Source.of(X[rows], y[rows]).cut(7), runtime=Runtime(team)))

    with ThreadPoolExecutor(len(shares)) as pool:
        return np.concatenate(list(pool.map(work, range(len(shares)))))


@pytest.fixture
def fit(command):
    def run(frame, *options):
        frame.to_csv("data.csv", index=False)
        return json.loads(command("fit", "data.csv", "--json", *options).out)

    return run


def least_squares_rmse(X, y, held):
    X = np.column_stack([np.ones(len(y)), X - np.mean(X, axis=0)])
    return np.sqrt(np.mean((X[held] @ np.linalg.lstsq(X[~held], y[~held])[0] - y[held]) ** 2))


def test_the_hold_out_is_a_random_draw(rng):
    source = Source.of(rng.normal(size=(1000, 1)), rng.normal(size=1000))
    draws = np.array([held_rows(source, seed=seed) for seed in range(200)])
    assert (draws.sum(axis=1) == 200).all()
    gaps = [np.diff(np.flatnonzero(draw)) for draw in draws]
    assert min(len(set(own)) for own in gaps) > 10
    found = np.bincount(np.minimum(np.concatenate(gaps), 15))[1:]
    geometric = np.append(stats.geom.pmf(range(1, 15), 0.2), stats.geom.sf(14, 0.2))
    assert stats.chisquare(found, geometric * found.sum()).pvalue > 0.001
    assert draws.mean(axis=0).std() == pytest.approx(np.sqrt(0.2 * 0.8 / 200), rel=0.1)


@given(
    st.lists(st.integers(5, 60), min_size=2, max_size=6), st.floats(0.05, 0.7), st.integers(0, 9)
)
def test_the_hold_out_is_stratified_and_exact_in_size(counts, fraction, seed):
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.repeat(range(len(counts)), counts))
    held = held_rows(Source.of(rng.normal(size=(len(y), 1)), y), fraction, len(counts), seed)
    assert abs(held.sum() - fraction * len(y)) <= 0.5 + 1e-9
    assert (abs(np.bincount(y, held) - fraction * np.array(counts)) < 1).all()


@pytest.mark.parametrize("sampled", [False, True])
@pytest.mark.parametrize("repeats", [1, 3])
@pytest.mark.parametrize(
    "split",
    [
        lambda source: held_rows(source, 0.3, 3, seed=1),
        lambda source: fold_numbers(source, 5, 3, seed=1),
        lambda source: dated_folds(source, np.arange(3), seed=1),
    ],
)
def test_splits_ignore_blocks_and_workers(rng, monkeypatch, split, repeats, sampled):
    if sampled:
        monkeypatch.setattr(copies, "_MOST_ROWS", 90)
        monkeypatch.setattr(splits, "_MOST_ROWS", 90)
    X = np.column_stack([np.arange(120.0), rng.normal(size=120)]).repeat(repeats, axis=0)
    y = rng.integers(0, 3, 120).repeat(repeats)
    alone = split(Source.of(X, y))
    assert_array_equal(on_workers(X, y, [50, 50, 101], split), alone)
    assert (alone.reshape(120, repeats) == alone[::repeats, None]).all()
    assert len(set(alone)) > 1


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("repeat", [np.repeat, np.tile])
def test_three_copies_cross_validate_as_weight_three(rng, l1_ratio, repeat):
    X = rng.normal(size=(2060, 50))
    y = X[:, :5].sum(axis=1) + 2 * rng.normal(size=2060)
    rows = repeat(np.arange(60), 3)
    copied = LinearRegressor(alpha="cv", weight_kind="counts", l1_ratio=l1_ratio).fit(
        X[rows], y[rows]
    )
    weighted = LinearRegressor(alpha="cv", weight_kind="counts", l1_ratio=l1_ratio).fit(
        X[:60], y[:60], np.full(60, 3)
    )
    assert_allclose(copied.coef_, weighted.coef_, atol=1e-6)
    assert copied.score(X[60:], y[60:]) > 0.1


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, np.float32, np.asfortranarray])
@pytest.mark.parametrize("classes", [0, 2])
def test_the_copies_in_a_resample_stay_together(rng, form, classes):
    X, rows = rng.integers(0, 2, (200, 40)).astype(float), rng.integers(0, 200, 200)
    y = rng.integers(0, 2, 200) if classes else rng.normal(size=200)
    source = Source.of(form(X[rows]), y[rows])
    held = held_rows(source, 0.2, classes)
    assert held.sum() == 40
    for parts in (held, fold_numbers(source, 5, classes, 0)):
        assert pd.Series(parts).groupby(rows).nunique().max() == 1


def test_a_very_common_row_is_split_while_copies_are_not(rng):
    X = np.vstack([np.zeros((300, 2)), rng.normal(size=(100, 2)).repeat(2, axis=0)])
    folds = fold_numbers(Source.of(X, X.sum(axis=1)), 5, 0, 0)
    assert_array_equal(np.bincount(folds), [100] * 5)
    assert_array_equal(folds[300::2], folds[301::2])


@pytest.mark.parametrize("noise", [0, 1])
@pytest.mark.parametrize("rows", [100, 2000])
def test_three_binary_columns_still_cross_validate(rng, rows, noise):
    X = rng.integers(0, 2, (rows, 3))
    y = (3 * X[:, 0] - 1.5 + noise * rng.logistic(size=rows) > 0).astype(int)
    for fold in np.bincount(fold_numbers(Source.of(X, y), 5, 2, 0)):
        assert abs(fold - rows / 5) <= 2
    assert_array_equal(LinearClassifier(alpha="cv").fit(X, y).predict(X), X[:, 0])
    amounts = X @ [1.0, 2, 4] + noise * rng.integers(-1, 2, rows)
    assert_allclose(LinearRegressor(alpha="cv").fit(X, amounts).coef_, [1, 2, 4], atol=0.6)


def test_equal_rows_of_one_category_are_separate_observations(fit, rng):
    level = rng.integers(0, 100, 2000)
    rate = rng.choice([0.02, 0.4], 100)[level]
    frame = pd.DataFrame({"shop": [f"s{n}" for n in level], "y": rng.random(2000) < rate})
    assert fit(frame)["metrics"]["auc"] > 0.7


def test_copies_do_not_flatter_the_report(fit, rng):
    frame = pd.DataFrame(rng.normal(size=(60, 41))).add_prefix("c").assign(c0=list("abc") * 20)
    record = fit(pd.concat([frame] * 3).sample(frac=1, random_state=0))
    assert (record["holdout"]["rows"], record["metrics"]["r2"] < 0) == (36, True)


@pytest.mark.parametrize(("degree", "rmse"), [(1, 6.7), (3, 7.3)])
def test_ridership_holds_out_its_latest_rows(command, data_dir, degree, rmse):
    report = command("fit", data_dir / "tables/ridership.csv.gz", "--degree", degree).out
    record = json.loads(command("show", "saved_models/ridership", "--json").out)
    assert record["metrics"]["rmse"] == pytest.approx(rmse, abs=0.06)
    assert "1,140 held-out rows, the latest by 'date', from 2013-07-16" in " ".join(report.split())


@pytest.fixture
def days(rng):
    day = np.arange(100).repeat(2)
    frame = pd.DataFrame({"when": pd.Timestamp("2020-01-01") + pd.to_timedelta(day, "D")})
    return frame.assign(x=rng.normal(size=200), y=(day / 30) ** 2 + rng.normal(size=200))


@pytest.mark.parametrize(
    ("order", "options"),
    [
        (np.arange(200), []),
        (np.arange(200)[::-1], []),
        (np.r_[5:90, 95:200, 90:95, 0:5], []),
        (np.arange(200), ["--drop", "when"]),
        (np.random.default_rng(0).permutation(200), ["--holdout-by", "when"]),
    ],
)
def test_the_latest_dates_are_held_out(fit, days, order, options):
    record, day = fit(days.iloc[order], *options), np.arange(200) // 2
    X = days[["x"]].to_numpy() if "--drop" in options else np.column_stack([day, days["x"]])
    assert record["holdout"]["from"] == "2020-03-21"
    assert_allclose(record["metrics"]["rmse"], least_squares_rmse(X, days["y"], day >= 80))


def test_other_files_get_a_random_draw(fit, days):
    shuffled = days.sample(frac=1, random_state=0)
    lumpy = days.assign(when=days["when"].clip(upper=days["when"][10]))
    for record in (fit(days, "--holdout-random"), fit(shuffled), fit(lumpy)):
        assert record["holdout"] == {"fraction": 0.2, "rows": 40, "method": "random"}


def test_a_class_that_is_only_among_the_latest_rows_is_trained_on(fit, days):
    labels = np.where(np.arange(200) >= 195, "new", np.where(days["x"] > 0, "up", "down"))
    assert fit(days.assign(y=labels))["holdout"]["rows"] == 35


def test_folds_in_date_order_are_periods(rng):
    dates = np.arange(100.0)[::-1]
    dates[[10, 30, 50, 70, 90]] = np.nan
    folds = dated_folds(Source.of(dates[:, None], rng.normal(size=100)))
    assert_array_equal(folds, np.where(np.isnan(dates), -1, np.arange(100)[::-1] // 20))


@pytest.mark.parametrize("spell", ["firm {}".format, int])
def test_whole_groups_are_held_out(fit, rng, spell):
    firm, x = rng.permutation(np.arange(5).repeat(20)), rng.normal(size=100)
    frame = pd.DataFrame({"firm": list(map(spell, firm)), "x": x, "y": x + firm**2})
    frame.loc[100] = [spell(0), 1.0, None]
    y, chosen = frame["y"].to_numpy(float)[:100], set()
    by_firm = np.array([least_squares_rmse(x, y, firm == held) for held in range(5)])
    for seed in range(3):
        record = fit(frame, "--holdout-by", "FIRM", "--drop", "firm", "--seed", seed)
        (held,) = np.flatnonzero(np.isclose(by_firm, record["metrics"]["rmse"]))
        chosen.add(held)
    assert len(chosen) > 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--holdout-by", "whn"], "Did you mean 'when'"),
        (["--holdout-by", "y"], "the target"),
        (["--holdout-by", "when", "--holdout-random"], "--holdout-random"),
        (["--holdout-by", "when", "--holdout", "0"], "--holdout 0"),
    ],
)
def test_mistakes_in_holdout_by(command, days, options, cause):
    days.to_csv("data.csv", index=False)
    assert cause in command("fit", "data.csv", *options, fails=True).err


def test_cross_validation_in_date_order_scores_each_period_on_the_others(days):
    model = LinearRegressor(alpha="cv").fit(days[["when", "x"]], days["y"])
    X, period = np.column_stack([np.arange(200) // 2, days["x"]]), np.arange(200) // 40
    errors = [least_squares_rmse(X, days["y"], period == held) ** 2 / 2 for held in range(5)]
    assert_allclose(model.cv_results_["loss"].iloc[-1], np.mean(errors), rtol=1e-3)


@pytest.mark.parametrize("folds", [3, GroupKFold(3), TimeSeriesSplit(3)])
@pytest.mark.filterwarnings("ignore:The groups parameter")
def test_groups_and_splitters_give_the_same_folds_on_workers(rng, folds):
    X, y, names = rng.normal(size=(60, 2)), rng.normal(size=60), rng.choice(list("abcdefg"), 60)

    def sides(source):
        found = Splitter.of(source, X, names).folds(folds, source, Schema.of_matrix(2), seed=0)
        return np.column_stack([side(k) for k in range(3) for side in (found.train, found.held)])

    alone = sides(Source.of(X, y))
    assert alone.any(axis=0).all()
    assert (on_workers(X, y, [13, 13, 40], sides) == alone).all()

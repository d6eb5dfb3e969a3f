"""`tfregress.assess`: each figure against scikit-learn or a plain calculation in pandas."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import sparse
from sklearn import metrics

from tests.processes import ROOT
from tfregress import LinearClassifier, LinearRegressor, assess, load
from tfregress.diagnostics import lorenz
from tfregress.diagnostics.segments import Segments
from tfregress.errors import TFRegressError

FEATURES = ["age", "fuel"]


def policies(seed, rows=1500):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": rng.uniform(18, 80, rows),
            "fuel": rng.choice(["diesel", "petrol", "electric"], rows, p=[0.5, 0.4, 0.1]),
            "region": rng.choice(["north", "south", "west"], rows),
            "years": rng.integers(1, 5, rows) / 4,
            "weight": rng.integers(0, 4, rows).astype(float),
        }
    )
    risk = np.exp(0.5 - frame.age / 40 + 0.5 * (frame.fuel == "diesel"))
    claims = rng.poisson(risk * frame.years)
    return frame.assign(claims=claims, cost=risk * rng.lognormal(3, 0.4, rows))


OLD, NEW = policies(0), policies(1)


def parts(rows):
    """Yield all the rows that have weight, and then each region's."""
    rows = rows[rows.weight > 0]
    yield "(all)", rows
    yield from rows.groupby("region")


def gini_of(actual, score, weight):
    tied = pd.DataFrame({"actual": actual, "weight": weight}).groupby(score.round(10)).sum()
    curve = np.vstack([[0, 0], tied.cumsum() / tied.sum()])
    return 1 - 2 * metrics.auc(curve[:, 1], curve[:, 0])


@pytest.mark.parametrize(
    ("settings", "own", "peer"),
    [
        ({}, "rmse", metrics.root_mean_squared_error),
        ({"family": "gamma"}, "mean_deviance", metrics.mean_gamma_deviance),
        ({"formula": "log(cost) ~ age + fuel"}, "mae", metrics.mean_absolute_error),
        (
            {"family": "quantile:0.8"},
            "pinball_loss",
            lambda *pair, **weights: metrics.mean_pinball_loss(*pair, **weights, alpha=0.8),
        ),
    ],
)
def test_a_regression_by_segment(settings, own, peer):
    model = LinearRegressor(**settings).fit(OLD[FEATURES], OLD.cost)
    found = assess(model, NEW, NEW.cost, NEW.weight, by="region")
    assert list(found.scores.index) == ["(all)", "north", "south", "west"]
    assert found.thresholds.empty
    for label, rows in parts(NEW):
        y, predicted, weight = rows.cost, model.predict(rows), rows.weight
        expected = {
            "rows": len(rows),
            own: peer(y, predicted, sample_weight=weight),
            "r2": metrics.r2_score(y, predicted, sample_weight=weight),
            "actual_over_expected": (weight @ y) / (weight @ predicted),
            "gini": gini_of(weight * y, predicted, weight),
        }
        assert_allclose(found.scores.loc[label, list(expected)], list(expected.values()), 1e-9)
        if own == "pinball_loss":
            assert found.coverage.empty
            continue
        low, high = model.predict_interval(rows).T
        shares = np.average([y.between(low, high), y < low, y > high, high - low], 1, weight)
        assert_allclose(found.coverage.loc[label, "covered":], shares, atol=1e-12)


def test_lift_is_of_the_rate_and_weighted_by_exposure():
    model = LinearRegressor(family="poisson", exposure="years")
    model.fit(OLD[[*FEATURES, "years"]], OLD.claims)
    found = assess(model, NEW, NEW.claims, NEW.weight, by="region")
    for label, rows in parts(NEW):
        predicted, exposure = model.predict(rows), rows.weight * rows.years
        rates = pd.DataFrame({"actual": rows.claims, "expected": predicted}).div(rows.years, axis=0)
        # Ten slices for each quarter of a year can be cut into ten equal groups.
        slices = rates.loc[rates.index.repeat((40 * exposure).astype(int))].sort_values("expected")
        by_tenth = slices.groupby(np.arange(len(slices)) * 10 // len(slices)).mean()
        lift = found.lift if label == "(all)" else found.lift_by_segment.loc[label]
        assert_allclose(lift[["actual", "expected"]], by_tenth, atol=1e-10)
        assert_allclose(lift["lift"], by_tenth.actual / slices.actual.mean(), atol=1e-10)
        expected = {
            "exposure": exposure.sum(),
            "gini": gini_of(rows.weight * rows.claims, rates.expected, exposure),
            "mean_deviance": metrics.mean_poisson_deviance(
                rows.claims, predicted, sample_weight=rows.weight
            ),
        }
        assert_allclose(found.scores.loc[label, list(expected)], list(expected.values()), 1e-9)


def test_ties_are_shared_so_that_the_order_of_the_rows_changes_nothing():
    model = LinearRegressor(family="poisson", exposure="years")
    model.fit(OLD[["fuel", "years"]], OLD.claims)
    first, second = (
        assess(model, rows, rows.claims, by="region") for rows in (NEW, NEW.sort_values("claims"))
    )
    for name in ("scores", "lift", "lift_by_segment", "coverage", "drift"):
        assert_frame_equal(getattr(first, name), getattr(second, name), rtol=1e-9)
    diesel = NEW[NEW.fuel == "diesel"]
    assert_allclose(first.lift.actual.loc[7:], diesel.claims.sum() / diesel.years.sum())


@pytest.mark.parametrize("positive", ["claim", "none", None])
def test_two_classes(positive):
    def labels(rows):
        return np.where(rows.claims > 0, "claim", "none")

    model = LinearClassifier(positive=positive, threshold=0.35 if positive else 0.5)
    model.fit(OLD[FEATURES], labels(OLD))
    found = assess(model, NEW, labels(NEW), NEW.weight, by="region")
    event, rare = positive or "none", positive or "claim"
    for label, rows in parts(NEW):
        y, weighted = labels(rows), {"sample_weight": rows.weight}
        chance = model.predict_proba(rows)[:, int(event == "none")]
        auc = metrics.roc_auc_score(y == event, chance, **weighted)
        expected = {
            "accuracy": metrics.accuracy_score(y, model.predict(rows), **weighted),
            "recall": metrics.recall_score(y, model.predict(rows), pos_label=rare, **weighted),
            "log_loss": metrics.log_loss(y == event, chance, **weighted),
            "auc": auc,
            "gini": 2 * auc - 1,
            "actual": rows.weight @ (y == event),
            "expected": rows.weight @ chance,
        }
        assert_allclose(found.scores.loc[label, list(expected)], list(expected.values()), 1e-9)
        table = found.thresholds if label == "(all)" else found.thresholds_by_segment.loc[label]
        for threshold in (0.3, model.threshold):
            row, pair = table.loc[threshold], (y == event, chance > threshold)
            cells = row[["true_negatives", "false_positives", "false_negatives", "true_positives"]]
            assert_allclose(cells, metrics.confusion_matrix(*pair, **weighted).ravel())
            assert_allclose(row.precision, metrics.precision_score(*pair, **weighted))
            assert_allclose(row.flagged, np.average(pair[1], weights=rows.weight))
    assert found.lift.actual[10] > found.lift.actual[1]


def test_a_softmax():
    model = LinearClassifier().fit(OLD[FEATURES], OLD.claims.clip(0, 2))
    found = assess(model, NEW, NEW.claims.clip(0, 2), NEW.weight, by="region")
    for label, rows in parts(NEW):
        y, chances, weight = rows.claims.clip(0, 2), model.predict_proba(rows), rows.weight
        expected = {
            "log_loss": metrics.log_loss(y, chances, sample_weight=weight),
            "auc": metrics.roc_auc_score(y, chances, multi_class="ovr", sample_weight=weight),
            "actual_over_expected": weight @ (y == 2) / (weight @ chances[:, 2]),
        }
        assert_allclose(found.scores.loc[label, list(expected)], list(expected.values()), 1e-9)
        table = found.classes if label == "(all)" else found.classes_by_segment.loc[label]
        assert_allclose(table.expected, weight @ chances)
        assert_allclose(table.actual, weight.groupby(y).sum())


def test_a_segment_without_events_or_weight_has_what_can_be_said():
    model = LinearClassifier().fit(OLD[FEATURES], OLD.claims > 0)
    by = np.select([NEW.weight == 0, NEW.claims == 0], ["unweighted", "quiet"], "(all)")
    found = assess(model, NEW, NEW.claims > 0, NEW.weight, by=by)
    assert list(found.scores.index) == ["(all)", "(all)'", "quiet"]
    assert found.scores.iloc[1:][["auc", "gini"]].isna().all(axis=None)
    assert found.scores.loc["quiet", "actual_over_expected"] == 0
    assert "nan" not in (str(found) + found.to_html().split("base64")[0]).lower()


def psi(before, now):
    before, now = before.align(now, fill_value=0)
    before, now = ((one / one.sum()).clip(lower=1e-4) for one in (before, now))
    return ((now - before) * np.log(now / before)).sum()


@pytest.mark.filterwarnings("ignore:Column 'fuel' has levels")
@pytest.mark.filterwarnings("ignore:Missing numbers")
def test_drift_counts_missing_values_and_new_levels():
    old = OLD.assign(age=OLD.age.mask(OLD.index < 100), insured=OLD.index % 20 > 0)
    new = NEW.assign(age=(NEW.age + 10).mask(NEW.index < 300), insured=NEW.index % 2 > 0)
    new.loc[:149, "fuel"] = "hydrogen"
    model = LinearRegressor().fit(old[[*FEATURES, "insured"]], old.cost)
    found = assess(pickle.loads(pickle.dumps(model)), new, new.cost, new.weight, by="region")
    deciles = np.nanquantile(old.age, np.arange(1, 10) / 10, method="averaged_inverted_cdf")

    def bins(rows):
        tenth = pd.cut(rows.age, [-np.inf, *deciles, np.inf], labels=False)
        return rows.assign(age=tenth.fillna(-1))

    for label, rows in parts(bins(new)):
        expected = [
            psi(bins(old)[name].value_counts(), rows.groupby(name).weight.sum())
            for name in found.drift.index
        ]
        ours = found.drift.psi if label == "(all)" else found.drift_by_segment.loc[label]
        assert_allclose(ours, expected)
    shares = np.average([new.age.isna(), new.fuel == "hydrogen"], 1, new.weight)
    assert_allclose([found.drift.missing.age, found.drift.new_levels.fuel], shares)
    assert_allclose(found.drift.missing_in_training.age, 100 / 1500)


@pytest.mark.parametrize(("form", "known"), [(np.asarray, 210), (sparse.csr_array, 200)])
def test_arrays_and_sparse_rows(form, known):
    X = sparse.random_array((300, 210), density=0.05, rng=0).toarray()
    y = OLD.cost[:300].tolist()
    model = LinearRegressor(alpha=0.1).fit(form(X), y)
    found = assess(model, sparse.csr_array(X), y, by=OLD.region[:300].tolist())
    assert_allclose(found.scores.r2["(all)"], model.score(X, y))
    assert_allclose(found.drift.psi.dropna(), np.zeros(known), atol=1e-3)
    assert bool(found.notes) == (known < 210)


def test_coverage_of_many_rows_is_from_a_sample_that_keeps_small_segments_whole(monkeypatch):
    model = LinearRegressor().fit(OLD[FEATURES], OLD.cost)
    rows = policies(2, 20_000)
    by = rows.age < 18.5
    whole = assess(model, rows, rows.cost, by=by).coverage
    monkeypatch.setattr("tfregress.diagnostics.validation._MOST_INTERVALS", 5000)
    sampled = assess(model, rows, rows.cost, by=by).coverage
    assert sampled.rows.iloc[0] < 6000
    assert_allclose(sampled.iloc[2], whole.iloc[2])
    assert_allclose(sampled.covered, whole.covered, atol=0.01)


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (["b", None, "a", ""], ["a", "b", "(missing)"]),
        (pd.Categorical(["low", "high"], ["low", "mid", "high"]), ["low", "high"]),
        ([2.0, np.nan, 1.0], [1, 2, "(missing)"]),
        ([True, False], [False, True]),
        (np.arange(10_000) % 1000, list(range(1000))),
        (np.arange(100), [f"{low} to {low + 9}" for low in range(0, 100, 10)]),
        ([0.0] * 80 + list(np.arange(1, 21) / 4), ["0", "0.25 to 2.5", "2.75 to 5"]),
        (pd.date_range("2024-01-01", periods=60, tz="Asia/Tokyo"), ["2024-01", "2024-02"]),
        (["2024-03-01", "2024-02-01"], ["2024-02-01", "2024-03-01"]),
        ([None, None], ["(missing)"]),
    ],
)
def test_what_becomes_a_segment(cells, labels):
    segments = Segments.of("by", pd.Series(cells))
    assert segments.labels == labels
    assert set(segments.codes) == set(range(len(labels)))


def test_whole_numbers_that_the_model_takes_as_a_quantity_are_cut_into_tenths():
    rows = NEW.round({"age": 0})
    model = LinearRegressor().fit(rows[FEATURES], rows.cost)
    sizes = assess(model, rows, rows.cost, by="age").scores.rows
    assert len(sizes) == 11
    assert sizes.iloc[1] == rows.age.between(*map(int, sizes.index[1].split(" to "))).sum()


@pytest.mark.filterwarnings("ignore::tfregress.TFRegressWarning")
def test_a_folder_of_format_1_gives_what_it_can():
    model = load(ROOT / "tests/export/format_1/categories")
    rows = pd.read_csv(ROOT / "tests/export/format_1/new.csv")
    y = rows[model.run_.predictor.schema.target]
    found = assess(model, rows, y, by="town")
    assert_allclose(found.scores.mae["(all)"], metrics.mean_absolute_error(y, model.predict(rows)))
    assert found.coverage.empty
    assert found.drift.psi.notna().to_dict() == {"Area (m2)": False, "town": True}
    assert "'Area (m2)'" in found.notes[0]


def test_the_smallest_of_very_many_segments_are_pooled():
    segments = Segments.of("id", pd.Series([f"id{n}" for n in range(10_050)] + ["z"] * 2))
    assert segments.labels[-2:] == ["z", "(other)"]
    assert np.bincount(segments.codes)[-1] == 51


@given(st.integers(0, 2**32))
def test_a_ranking_in_bounded_memory_is_close_and_keeps_no_trace_of_the_order(seed):
    rng = np.random.default_rng(seed)
    score, weight = rng.normal(size=3000), rng.uniform(1, 2, 3000)
    event = rng.normal(size=3000) < score
    rows = lorenz.Points(np.zeros(3000, np.intp), score, weight, weight * event, weight)
    found = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lorenz, "_MOST_POINTS", 500)
        for order in (np.arange(3000), np.argsort(score)):
            ranked = lorenz.RankedRows()
            for some in np.split(order, 10):
                ranked.add(rows.take(some))
            points = ranked.by_score()
            assert len(points.score) <= 500
            found.append(lorenz.Lorenz.of(points, 1))
    assert_allclose(found[0].tenths, found[1].tenths, atol=1e-9)
    assert_allclose(found[0].auc, metrics.roc_auc_score(event, score, sample_weight=weight), 1e-3)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"by": "county"}, "does not name one column"),
        ({"by": ["region", "fuel"]}, "one column's name"),
        ({"y": NEW.fuel}, "labels that the model does not"),
        ({"y": (NEW.claims > 0).mask(NEW.index == 7)}, "Row 7"),
        ({"sample_weight": -NEW.weight}, "Negative"),
        ({"sample_weight": 0 * NEW.weight}, "zero"),
        ({"X": NEW[:0], "y": []}, "no rows"),
        ({"model": LinearClassifier()}, "not fitted"),
        ({"model": "saved_models/claims"}, "not a str"),
    ],
)
def test_what_cannot_be_assessed_is_refused(changes, message):
    model = LinearClassifier().fit(OLD[FEATURES], OLD.claims > 0)
    with pytest.raises(TFRegressError, match=message):
        assess(**{"model": model, "X": NEW, "y": NEW.claims > 0} | changes)

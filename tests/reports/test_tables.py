"""`tables`, against `predict`, pandas and statsmodels with the commonest levels as references."""

import itertools
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from tests.motor import TARIFF, policies, prepared
from tfregress import LinearClassifier, LinearRegressor, load
from tfregress.errors import SettingError
from tfregress.prediction.correction import Correction
from tfregress.reports.effects.tables import effect_tables
from tfregress.runs.codec import read_run, save_run

pytestmark = pytest.mark.filterwarnings("ignore::tfregress.TFRegressWarning")

ROWS = policies().assign(urban=lambda rows: rows.index % 3 > 0)
READY = prepared(ROWS)
#: The rows as a user of the tables has them: each under its band and its pool.
KEYS = READY.assign(years_old=READY.age, age=READY.band, make=READY.pooled)
NUMBERS = {
    "clip(power, 40, 300)": READY.capped,
    "log(power)": np.log(READY.power),
    "power": READY.power,
    "power^2": READY.power**2,
    "urban": READY.urban,
}


def frequency(right, rows=ROWS, sample_weight=None, **settings):
    model = LinearRegressor(
        formula=f"claims ~ {right}", family="poisson", exposure="years", **settings
    )
    return model.fit(rows, sample_weight=sample_weight)


def by_hand(tables, keys=KEYS):
    """Look each row up in each table, and add the effects."""
    base, *others = tables.values()
    total = np.full(len(keys), base.effect.item())
    for table in others:
        for _, line in table.reset_index().iterrows():
            factor = np.ones(len(keys))
            for name in table.index.names:
                factor *= NUMBERS[line[name]] if name == "per unit of" else keys[name] == line[name]
            total += line.effect * np.asarray(factor)
    return total


def against(column, level):
    return f"C({column}, Treatment('{level}'))"


@pytest.fixture(scope="module")
def tariff():
    return frequency(f"{TARIFF} + gender + urban", cov_type="classic")


def test_the_base_rate_times_the_ratios_is_the_prediction(tariff):
    tables = tariff.tables()
    assert list(tables) == list(tariff.explain(ROWS[:1]).columns.drop("offset"))
    rate = tables["intercept"].ratio.item()
    rate *= tables["bands(age, 25, 40)"].ratio[READY.band].to_numpy()
    rate *= tables["lump(make, 100)"].ratio[READY.pooled].to_numpy()
    rate *= tables["gender"].ratio[ROWS.gender].to_numpy()
    rate *= ROWS.urban.map(tables["urban"].ratio).to_numpy()
    rate *= tables["clip(power, 40, 300)"].ratio.item() ** READY.capped
    assert_allclose(rate * ROWS.years, tariff.predict(ROWS), 1e-12)
    assert list(tables["bands(age, 25, 40)"].index) == ["under 25", "25 to under 40", "from 40"]
    assert all(table.attrs["exact"] for table in tables.values())


def test_ratios_and_intervals_are_those_of_statsmodels_with_the_commonest_as_references():
    tables = frequency(f"{TARIFF} + bands(age, 25, 40) * gender", cov_type="classic").tables(0.9)
    band, make, gender = (
        against("band", "from 40"),
        against("pooled", "m01"),
        against("gender", "m"),
    )
    theirs = smf.glm(
        f"claims ~ {band} * {gender} + {make} + capped",
        READY,
        family=sm.families.Poisson(),
        exposure=READY.years,
    ).fit(tol=1e-13)
    expected = np.exp(pd.concat([theirs.params, theirs.conf_int(0.1)], axis=1))
    crossed = "bands(age, 25, 40):gender"
    for term, row, name in [
        ("intercept", "base", "Intercept"),
        ("bands(age, 25, 40)", "under 25", f"{band}[T.under 25]"),
        ("lump(make, 100)", "(other)", f"{make}[T.(other)]"),
        ("gender", "f", f"{gender}[T.f]"),
        ("clip(power, 40, 300)", "clip(power, 40, 300)", "capped"),
        (crossed, ("under 25", "f"), f"{band}[T.under 25]:{gender}[T.f]"),
    ]:
        ours = tables[term].loc[row, ["ratio", "ratio_low", "ratio_high"]]
        assert_allclose(ours.astype(float), expected.loc[name], 1e-7)
    assert_array_equal(tables[crossed].loc["from 40", "ratio":"ratio_high"], 1)
    assert_array_equal(tables["gender"].loc["m", "effect":"ci_high"], 0)


TERMS = [
    *TARIFF.split(" + "),
    *("gender", "urban", "log(power)", "poly(power, 2)", "gender:clip(power, 40, 300)"),
    *("gender:bands(age, 25, 40)", "lump(make, 100):gender", "urban:gender", "shrunk(gender)"),
    "lump(make, 100):gender:bands(age, 25, 40)",
]


@settings(max_examples=15)
@given(
    st.lists(st.sampled_from(TERMS), min_size=1, max_size=6, unique=True),
    st.sampled_from([0, 0.01]),
    st.sampled_from(["", " - 1"]),
)
def test_the_effects_of_any_formula_add_up(terms, alpha, intercept):
    if "urban:gender" in terms:
        terms = [*terms, "gender"]
    model = LinearRegressor(formula=" + ".join(terms) + intercept, alpha=alpha)
    model.fit(ROWS, ROWS.claims - 1)
    assert_allclose(by_hand(model.tables()), model.predict(ROWS), atol=1e-9)


def test_the_base_includes_the_smearing():
    model = LinearRegressor(formula="log(power) ~ gender + bands(age, 25, 40)").fit(ROWS)
    assert_allclose(np.exp(by_hand(model.tables())), model.predict(ROWS), 1e-12)
    assert "ratio" in model.tables()["gender"]
    assert "ratio" not in LinearRegressor(formula="power ~ gender").fit(ROWS).tables()["gender"]


def test_levels_without_events_keep_their_totals_and_have_no_interval():
    rows = ROWS.assign(claims=ROWS.claims.mask(ROWS.make == "m02", 0))
    model = frequency("lump(make, 100) * gender + bands(age, 25, 40)", rows)
    tables = model.tables()
    assert_allclose(np.exp(by_hand(tables)) * rows.years, model.predict(rows), 1e-12)
    makes = tables["lump(make, 100)"]
    assert list(makes.index[makes.ci_low.isna()]) == ["m02"]
    assert makes.rows["m02"] == (rows.make == "m02").sum()
    plain = LinearRegressor(formula="claims ~ make + gender", family="poisson").fit(rows).tables()
    assert plain["gender"].rows.to_dict() == rows.gender.value_counts().to_dict()
    assert plain["intercept"].rows.item() == len(rows)


@pytest.mark.parametrize("kind", ["counts", "relative"])
def test_totals_are_of_all_rows_and_outlast_a_run_folder(kind, tmp_path):
    rows = prepared(policies(12_000))
    weights = rows.index.to_numpy() % 4
    formula = "bands(age, 25, 40) * gender + shrunk(make) + s(power)"
    model = frequency(formula, rows, weights, weight_kind=kind)
    save_run(model.run_, tmp_path)
    tables = effect_tables(read_run(tmp_path))
    copies = weights if kind == "counts" else np.sign(weights)
    sums = pd.DataFrame({"rows": copies, "weight": weights, "exposure": copies * rows.years})
    sums = sums if kind == "relative" else sums.drop(columns="weight")
    steps = pd.cut(rows.power, [-np.inf, *tables["s(power)"].index[1:], np.inf], right=False)
    for term, by in {
        "intercept": np.zeros(len(rows)),
        "bands(age, 25, 40):gender": [rows.band, rows.gender],
        "shrunk(make)": rows.make,
        "s(power)": steps,
    }.items():
        assert_allclose(tables[term][sums.columns], sums.groupby(by, observed=False).sum(), 1e-12)
    for term, table in pickle.loads(pickle.dumps(model)).tables().items():
        pd.testing.assert_frame_equal(table, tables[term])


def test_the_commonest_level_is_the_one_with_most_exposure():
    rows = ROWS.assign(years=ROWS.years * np.where(ROWS.gender == "f", 3, 1))
    assert frequency("gender", rows).tables()["gender"].ratio["f"] == 1


def test_two_classes_have_odds_ratios_towards_the_positive_one():
    labels = np.where(ROWS.claims > 0, "claim", "none")
    model = LinearClassifier(formula="gender + bands(age, 25, 40)", positive="claim", alpha=0)
    tables = model.fit(ROWS, labels).tables()
    assert_allclose(special.expit(by_hand(tables)), model.predict_proba(ROWS)[:, 0], 1e-10)
    theirs = smf.logit(
        f"np.sign(claims) ~ {against('gender', 'm')} + {against('band', 'from 40')}", READY
    ).fit(disp=0)
    ours = tables["bands(age, 25, 40)"].loc["under 25", ["ratio_low", "ratio_high"]]
    assert_allclose(ours.astype(float), np.exp(theirs.conf_int().iloc[2]), 1e-6)


@pytest.mark.parametrize("alpha", [0, None])
def test_a_softmax_has_each_class_against_the_first(alpha):
    labels = ROWS.claims.clip(0, 2)
    model = LinearClassifier(formula="gender + power", alpha=alpha).fit(ROWS, labels)
    tables = model.tables()
    eta = [by_hand({term: table.loc[one] for term, table in tables.items()}) for one in range(3)]
    assert_allclose(special.softmax(eta, axis=0).T, model.predict_proba(ROWS), 1e-10)
    design = np.column_stack([np.ones(len(ROWS)), ROWS.gender == "f", ROWS.power])
    theirs = sm.MNLogit(labels.to_numpy(), design).fit(disp=0).conf_int()
    ours = tables["gender"].loc[(2, "f"), ["ci_low", "ci_high"]].astype(float)
    assert_allclose(ours, theirs[1, 1], atol=1e-6 if alpha == 0 else 5e-3)


def test_an_absorbed_category_has_the_errors_of_its_contrasts(rng):
    level = np.append(np.arange(1100).repeat(2), [7] * 9)
    rows = pd.DataFrame({"c": [f"c{one:04}" for one in level], "x": rng.normal(5, 1, len(level))})
    y = rows.x + rng.normal(size=len(rows))
    tables = LinearRegressor().fit(rows, y).tables()
    # The estimator within levels, and the textbook variances of each level's own intercept.
    means, counts = rows.x.groupby(level).mean(), np.bincount(level)
    x, within = rows.x - means[level].to_numpy(), y - y.groupby(level).transform("mean")
    freedom = len(rows) - 1101
    noise = np.sum((within - x * (x @ within) / (x @ x)) ** 2) / freedom
    gaps = noise * (1 / counts + 1 / counts[7] + (means - means[7]) ** 2 / (x @ x))
    gaps[7] = 0
    base = noise * (1 / counts[7] + means[7] ** 2 / (x @ x))
    for term, variance in {"c": gaps, "intercept": base}.items():
        margin = tables[term].ci_high - tables[term].effect
        assert_allclose(margin, stats.t.ppf(0.975, freedom) * np.sqrt(variance), 1e-8)
    assert_array_equal(tables["c"].rows, counts)


def test_curves_are_exact_at_their_rows():
    model = frequency("s(age) + s(power, by=gender) + shrunk(make)")
    tables = model.tables()
    ages, powers, makes = (tables[term] for term in model.formula_[9:].split(" + "))
    assert list(ages.index) == list(range(18, 80))
    assert [table.attrs["exact"] for table in (ages, powers, makes)] == [False, False, True]
    cells = itertools.product(ages.index[::9], powers.index, makes.index[::5])
    new = pd.DataFrame(
        [(a, *b, c) for a, b, c in cells], columns=["age", "power", "gender", "make"]
    )
    base = tables["intercept"].effect.item()
    note = tables["intercept"].attrs["note"].split("held between ")[1].split()
    held = np.clip(by_hand(tables, new) - base, float(note[0]), float(note[2].rstrip(",")))
    assert_allclose(np.exp(base + held), model.predict(new.assign(years=1)), 1e-5)
    assert (ages.ci_low < ages.effect).sum() == len(ages) - 1


def test_shrunk_levels_multiply_exactly_in_a_combination_that_training_lacked(rng):
    X = pd.DataFrame({"a": rng.choice(list("xyz"), 900), "b": rng.integers(0, 3, 900)})
    X = X[(X.a != "z") | (X.b != 2)]
    y = rng.poisson(np.exp(1.0 * (X.a == "z") + (X.b == 2)))
    model = LinearRegressor(family="poisson", formula="shrunk(a) + shrunk(b)").fit(X, y)
    base, of_a, of_b = model.tables().values()
    rates = model.predict(pd.DataFrame({"a": ["z", "new", "z"], "b": [2, 2, 1.5]}))
    assert_allclose(rates[0], base.ratio.item() * of_a.ratio["z"] * of_b.ratio[2], 1e-12)
    assert rates[0] > 2 * model.predict(X).max()

    def for_a_new_level(table):
        return np.exp(float(table.attrs["note"].split("an effect of ")[1].split()[0].rstrip(".")))

    others = [for_a_new_level(of_a) * of_b.ratio[2], of_a.ratio["z"] * for_a_new_level(of_b)]
    assert_allclose(rates[1:], base.ratio.item() * np.array(others), 1e-5)


def test_a_week_has_a_row_for_each_day_on_the_local_clock(rng):
    days = pd.Series(pd.date_range("2024-01-03", periods=200, tz="Asia/Tokyo"))
    y = 3.0 * (days.dt.day_of_week == 5) + rng.normal(size=200) - 9
    model = LinearRegressor(formula='season(d, "week")').fit(days.to_frame("d"), y)
    names = days.dt.strftime("%a")
    assert_allclose(by_hand(model.tables(), names.to_frame("d")), model.predict(days.to_frame("d")))
    assert model.tables()['season(d, "week")'].rows.to_dict() == names.value_counts().to_dict()


def test_a_lasso_has_no_intervals_and_a_chosen_formula_has_every_table():
    lasso = frequency(TARIFF, alpha=0.001, l1_ratio=1)
    assert_allclose(np.exp(by_hand(lasso.tables())) * ROWS.years, lasso.predict(ROWS), 1e-12)
    assert all(table.ci_low.isna().all() for table in lasso.tables().values())
    X = ROWS.drop(columns="claims")
    auto = LinearRegressor(formula="auto", family="poisson", exposure="years").fit(X, ROWS.claims)
    tables = auto.tables()
    assert list(tables) == list(auto.explain(X[:1]).columns.drop("offset"))
    assert tables["shrunk(make)"].ci_low.notna().all()
    assert_allclose(tables["shrunk(make)"].exposure, X.groupby("make").years.sum())


def test_a_model_with_a_network_is_refused(tariff):
    predictor = replace(tariff.run_.predictor, correction=Correction(None, (), ()))
    with pytest.raises(SettingError, match="has a network"):
        effect_tables(replace(tariff.run_, predictor=predictor))


EXPORTS = Path(__file__).parents[1] / "export"


@pytest.mark.parametrize("folder", sorted(EXPORTS.glob("format_[123]/*/1/parameters.npz")))
def test_an_older_folder_gives_what_it_can(folder):
    model = load(folder.parent)
    tables = model.tables()
    assert len(tables) == 1 + len(model.run_.predictor.basis.parts)
    assert all(np.isfinite(table.effect).all() for table in tables.values())
    for table in tables.values():
        if table.index.name in model.run_.predictor.schema.levels and table.rows.notna().all():
            assert table.rows.sum() == model.statistics_["rows"]
            assert table.effect[table.rows == table.rows.max()].abs().min() == 0


def test_the_note_gives_the_ratio_by_which_to_price_a_new_level(rng):
    rows = pd.DataFrame({"area": rng.choice(list("abc"), 300)})
    claims = rng.poisson(rows.area.map({"a": 1, "b": 2, "c": 5}))
    model = LinearRegressor(family="poisson").fit(rows, claims)
    tables = model.tables()
    ratio = float(tables["area"].attrs["note"].split("a ratio of ")[1].split()[0])
    expected = model.predict(pd.DataFrame({"area": ["new"]}))
    assert_allclose(tables["intercept"].ratio * ratio, expected, 1e-5)

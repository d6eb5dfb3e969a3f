"""Effects and bands, against statsmodels and against simulated truths."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

from tfregress import LinearClassifier, LinearRegressor, TFRegressError
from tfregress.reports.effects.curves import Curves
from tfregress.reports.effects.ranking import Effects

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::tfregress.TFRegressWarning")]


@pytest.fixture
def rows(rng):
    frame = pd.DataFrame(
        {
            "a": rng.uniform(1, 5, 400),
            "b": rng.normal(50, 3, 400),
            "g": rng.choice(list("pqr"), 400, p=[0.2, 0.5, 0.3]),
        }
    )
    eta = np.log(frame.a) * (1 + (frame.g == "q")) + 0.1 * (frame.b - 50) - 1.5
    return frame.assign(y=eta + rng.normal(0, 0.5, 400))


def table_of(model, name, level=0.95):
    (effect,) = Curves(model.run_).named([name], level)
    return effect.table


def assert_agrees(table, fit, contrasts, level=0.95, rtol=1e-6):
    """`contrasts` gives the multiple of each of the peer's coefficients, by its name."""
    matrix = pd.DataFrame(contrasts).reindex(columns=fit.params.index, fill_value=0)
    test = fit.t_test(matrix.to_numpy(float))
    assert_allclose(table["effect"], test.effect, rtol=rtol, atol=1e-9)
    assert_allclose(table[["low", "high"]], test.conf_int(1 - level), rtol=rtol, atol=1e-9)


@pytest.mark.parametrize("cov_type", ["classic", "HC3"])
def test_the_terms_of_one_column_are_one_curve(rows, cov_type):
    model = LinearRegressor(formula="y ~ poly(a, 2) + log(a) + b + g", cov_type=cov_type).fit(rows)
    robust = {"cov_type": "HC3", "use_t": True} if cov_type == "HC3" else {}
    fit = smf.ols("y ~ a + I(a**2) + np.log(a) + b + g", rows).fit(**robust)
    x = (table := table_of(model, "log(a)", 0.8))["x"]
    assert (x.min(), x.max()) == pytest.approx((rows.a.min(), rows.a.max()))
    shapes = {"a": np.positive, "I(a ** 2)": np.square, "np.log(a)": np.log}
    assert_agrees(table, fit, {name: f(x) - f(rows.a).mean() for name, f in shapes.items()}, 0.8)


def test_levels_are_measured_from_their_average(rows):
    rows["y"] = rows.y > 0
    table = table_of(LinearClassifier(alpha=0).fit(rows.drop(columns="y"), rows.y), "g")
    fit = smf.logit("y ~ a + b + g", rows.astype({"y": int})).fit(disp=0)
    assert_agrees(table, fit, {f"g[T.{k}]": (table.x == k) - (rows.g == k).mean() for k in "qr"})
    assert_allclose(table["share"], rows.g.value_counts(normalize=True)[table.x])


@pytest.mark.parametrize("reference", "pr")
def test_an_interaction_is_drawn_whole_whatever_its_coding(rows, reference):
    model = LinearRegressor(formula=f'y ~ a * C(g, reference="{reference}")').fit(rows)
    fit = smf.ols("y ~ 0 + g + a:g", rows).fit()
    table, shares = table_of(model, "a"), rows.g.value_counts(normalize=True)
    slopes = {f"a:g[{k}]": share * (table.x - rows.a.mean()) for k, share in shares.items()}
    assert_agrees(table, fit, slopes)
    table = table_of(model, "a:g")
    predicted = fit.predict(pd.DataFrame({"a": table.x, "g": table.by}))
    assert_allclose(table["effect"], predicted - rows.y.mean(), atol=1e-9)


def test_a_softmax_is_measured_from_the_average_class(rows):
    model = LinearClassifier(alpha=0).fit(rows[["y"]], rows.g)
    fit = sm.MNLogit(rows.g, sm.add_constant(rows.y)).fit(disp=0)
    slopes, covariance = fit.params.loc["y"], fit.cov_params().to_numpy()[1::2, 1::2]
    table = table_of(model, "y")
    for label, weights in zip("pqr", np.eye(3)[:, 1:] - 1 / 3, strict=True):
        own = table[table["class"] == label]
        distance = own.x - rows.y.mean()
        assert_allclose(own.effect, distance * (weights @ slopes), atol=1e-6)
        error = distance.abs() * np.sqrt(weights @ covariance @ weights)
        assert_allclose(own.high - own.effect, 1.959964 * error, rtol=1e-5)


def test_absorbed_levels_have_the_bands_of_dummy_variables(rng):
    person = np.arange(3300) % 1100
    frame = pd.DataFrame({"person": [f"p{n}" for n in person], "x": rng.normal(person / 300)})
    y = frame.x.to_numpy() + rng.normal(size=1100)[person] + rng.normal(size=3300)
    model = LinearRegressor(formula="x + person").fit(frame, y)
    assert model.run_.estimates.covariance.levels is not None
    dummies = pd.get_dummies(frame.person, dtype=float)
    fit, table = sm.OLS(y, dummies.assign(x=frame.x)).fit(method="qr"), table_of(model, "person")
    table = table[::20]
    assert_agrees(table, fit, {name: (table.x == name) - 1 / 1100 for name in dummies})


def test_very_many_shrunk_levels_are_never_made_dense(rng):
    frame = pd.DataFrame({"shop": [f"s{n % 20_000}" for n in range(40_000)]})
    y = np.tile(rng.normal(size=20_000), 2) + rng.normal(size=40_000)
    table = table_of(model := LinearRegressor(formula="shrunk(shop)").fit(frame, y), "shop")
    assert_allclose(
        table.effect, model.predict(pd.DataFrame({"shop": table.x})) - y.mean(), 0, 1e-8
    )
    assert not (table.low == table.high).any()


def test_a_splines_band_covers_the_truth(rng):
    covered = []
    for _ in range(30):
        x = rng.uniform(0, 6, 300)
        y = np.sin(x) + rng.normal(0, 0.5, 300)
        table = table_of(LinearRegressor(formula="s(x)").fit(pd.DataFrame({"x": x}), y), "x", 0.9)
        covered.append((np.sin(table.x) - np.sin(x).mean()).between(table.low, table.high).mean())
        assert (table.high - table.low).median() < 0.4
    assert 0.86 < np.mean(covered) < 0.98


def test_spikes_and_gaps_stand_apart_from_the_curve(rng):
    x = np.where(rng.random(2000) < 0.5, 0, rng.uniform(0, 1, 2000))
    x[:200] = np.nan
    y = np.where(np.isnan(x), -3, np.where(x == 0, 5, x)) + rng.normal(0, 0.05, 2000)
    model = LinearRegressor(formula="s(x) + equals(x, 0) + missing(x)")
    (effect,) = Curves(model.fit(pd.DataFrame({"x": x}), y).run_).leading()
    curve, apart = effect.table[~effect.table.apart], effect.table[effect.table.apart]
    assert_allclose(curve.effect + y.mean(), curve.x, atol=0.03)
    assert_allclose(apart.effect + y.mean(), [5, -3], atol=0.03)
    assert_allclose(apart.share, [np.mean(x == 0), 0.1], rtol=1e-6)


def test_shrunk_values_are_points_beside_their_spline(rng):
    x, own = rng.integers(0, 30, 3000), rng.normal(0, 0.5, 30)
    y = x / 5 + own[x] + rng.normal(0, 0.1, 3000)
    model = LinearRegressor(formula="s(x) + shrunk(x)").fit(pd.DataFrame({"x": x}), y)
    points = table_of(model, "x").query("apart")
    assert_allclose(points.effect + y.mean(), np.arange(30) / 5 + own, atol=0.05)
    dots = [line for line in model.plot_effects().axes[0].lines if line.get_marker() == "o"]
    assert sum(len(line.get_xdata()) for line in dots) == 30


def test_seasons_are_in_months_weekdays_and_hours(rng):
    when = pd.Series(pd.Timestamp("2019") + pd.to_timedelta(rng.integers(0, 26_000, 4000), "h"))
    y = (when.dt.month == 7) + 2.0 * (when.dt.day_name() == "Friday") + 3 * (when.dt.hour == 18)
    formula = " + ".join(f'season(d, "{cycle}")' for cycle in ("year", "week", "day"))
    model = LinearRegressor(formula=formula).fit(pd.DataFrame({"d": when}), y)
    peaks = {}
    for effect in Curves(model.run_).leading():
        peak, (axis,) = effect.table.x[effect.table.effect.idxmax()], effect.axes
        peaks[axis.cycle] = axis.ticks[min(axis.ticks, key=lambda place: abs(place - peak))]
    assert peaks == {"year": "Jul", "week": "Fri", "day": "18:00"}


def test_a_curve_includes_the_average_of_its_smooth_interaction(rng):
    frame = pd.DataFrame({"a": rng.uniform(0, 3, 3000), "b": rng.exponential(1, 3000).clip(max=4)})
    y = np.sin(2 * frame.a) * frame.b + rng.normal(0, 0.1, 3000)
    table = table_of(LinearRegressor(formula="s(a) + s(b) + s(a, b)").fit(frame, y), "s(a)")
    truth = (np.sin(2 * table.x) - np.sin(2 * frame.a).mean()) * frame.b.mean()
    assert_allclose(table.effect, truth, atol=0.08)


def test_columns_that_cancel_are_left_to_their_surface(rng):
    a = rng.uniform(0, 1, 2000)
    frame = pd.DataFrame({"a": a, "b": a + rng.normal(0, 0.1, 2000)})
    y = 10 * (frame.a - frame.b) + rng.normal(0, 0.1, 2000)
    model = LinearRegressor(formula="s(a) + s(b) + s(a, b)").fit(frame, y)
    (effect,) = Curves(model.run_).leading()
    seen = effect.table.query("share > 0")
    assert_allclose(seen.effect + y.mean(), 10 * (seen.x - seen.by), atol=0.3)


def test_the_largest_effects_come_first_and_empty_ones_not_at_all(rng):
    X = rng.normal(size=(500, 30)) * np.logspace(-3, 3, 30)
    y = X / X.std(axis=0) @ np.r_[np.zeros(10), np.arange(1, 21)]
    leading = Curves(LinearRegressor().fit(X, y).run_).leading()
    assert [effect.terms[0] for effect in leading[:3]] == ["x30", "x29", "x28"]
    assert len(leading) == 12
    lasso = LinearRegressor(alpha=0.5, l1_ratio=1).fit(X, 3 * X[:, 4] / X[:, 4].std())
    assert [effect.terms for effect in Curves(lasso.run_).leading()] == [["x5"]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"terms": "c"}, "no term or column 'c'"), ({"terms": []}, "empty"), ({"level": 95}, "level")],
)
def test_a_mistake_names_its_cause(rows, arguments, message):
    with pytest.raises(TFRegressError, match=message):
        LinearRegressor(formula="y ~ a").fit(rows).plot_effects(**arguments)


def test_a_column_with_a_level_of_one_row_has_no_robust_band(rng):
    X = pd.DataFrame({"x": rng.normal(size=61), "kind": [*"ab" * 30, "z"]})
    model = LinearRegressor(cov_type="HC1").fit(X, rng.normal(size=61))
    assert table_of(model, "kind")["low"].isna().all()
    assert table_of(model, "x")["low"].notna().all()


def test_a_band_that_holds_only_the_greatest_value_is_drawn(rows):
    rows["a"] = rows.a.round()
    table = table_of(LinearRegressor(formula="y ~ bands(a, 3, 5)").fit(rows), "a")
    assert table["effect"].iloc[-1] == pytest.approx(rows.y[rows.a == 5].mean() - rows.y.mean())


def test_a_column_with_one_capped_slope_is_summed_up_by_its_ratio(rows):
    rows["y"] = np.exp(rows.y).round()
    model = LinearRegressor(formula="y ~ clip(a, 2, 4)", family="poisson").fit(rows)
    slope = smf.poisson("y ~ np.clip(a, 2, 4)", rows).fit(disp=0).params.iloc[1]
    contrast = Effects(model.run_).strongest("a")
    assert contrast.meaning == "per unit of clip(a, 2, 4)"
    assert contrast.ratio == pytest.approx(np.exp(slope))

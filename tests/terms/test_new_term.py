"""A kind of term that is defined here alone goes through everything that the built-in ones do."""

import importlib
import subprocess
import sys
from dataclasses import dataclass, field, replace
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import tensorflow as tf
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import Ridge

import tfregress
from tfregress import GradientDescent, LinearClassifier, LinearRegressor
from tfregress.errors import RunFolderError
from tfregress.fitting.spec import Spec
from tfregress.reports.effects.ranking import Effects
from tfregress.reports.terminal.report import EffectTable
from tfregress.rows.block import Block
from tfregress.rows.schema import Schema
from tfregress.rows.source import Source
from tfregress.solvers.design import learn_design
from tfregress.terms.category import Category
from tfregress.terms.learning import Pass
from tfregress.terms.number import Number
from tfregress.terms.poly import Poly
from tfregress.terms.term import Term

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:Missing numbers were filled")]


@dataclass(frozen=True, kw_only=True, eq=False)
class Ramps(Term):
    """`max(x - knot, 0)` at two knots, which lie a third and two thirds along the range."""

    knots: np.ndarray = field(default_factory=lambda: np.zeros(2))

    size = 2

    @property
    def label(self):
        return f"ramps({self.columns[0]})"

    def names(self, schema):
        return [f"{self.label}[{knot}]" for knot in (1, 2)]

    def learn(self, marginals):
        def extremes(block):
            x, _ = self.inputs(block, marginals.fill)
            return (np.array([-x.min(), x.max()]),)

        def then(totals):
            low, high = totals[0] * [-1, 1]
            return Term.learn(replace(self, knots=np.linspace(low, high, 4)[1:3]), marginals)

        return Pass(extremes, lambda a, b: (np.maximum(*a, *b),), then)

    def values(self, numbers, codes):
        return np.where(numbers > self.knots, numbers - self.knots, 0)

    def tensor_values(self, numbers, codes):
        return tf.maximum(numbers - self.knots, 0)


@dataclass(frozen=True, kw_only=True, eq=False)
class SparseRamps(Ramps):
    nonzeros = 2

    def values(self, numbers, codes):
        return sparse.csr_array(super().values(numbers, codes))

    def tensor_values(self, numbers, codes):
        cells = super().tensor_values(numbers, codes)
        return tf.broadcast_to(tf.range(2), tf.shape(cells)), cells


@dataclass(frozen=True, kw_only=True, eq=False)
class SlopeAtFirstLevel(Term):
    """It reads a number and a category."""

    size, label = 1, "size:town"

    def names(self, schema):
        return [self.label]

    def values(self, numbers, codes):
        return numbers * (codes == 0)

    def tensor_values(self, numbers, codes):
        return numbers * tf.cast(codes == 0, tf.float64)


@dataclass(frozen=True, kw_only=True, eq=False)
class IsMissing(Term):
    size, label, sees_gaps = 1, "missing(age)", True

    def names(self, schema):
        return [self.label]

    def values(self, numbers, codes):
        return np.isnan(numbers).astype(float)

    def tensor_values(self, numbers, codes):
        return tf.cast(tf.math.is_nan(numbers), tf.float64)


NAMES = ["town=b", "town=c", "ramps(age)[1]", "ramps(age)[2]", "age", "size", "size:town"]
NAMES += ["missing(age)"]


@pytest.fixture(params=[Ramps, SparseRamps])
def kind(request, monkeypatch):
    def terms(settings, schema):
        return [
            Category.on(schema, ["town"]),
            request.param.on(schema, ["age"]),
            Number.on(schema, ["age", "size"]),
            SlopeAtFirstLevel.on(schema, ["town", "size"]),
            IsMissing.on(schema, ["age"]),
        ]

    monkeypatch.setattr(Spec, "terms", terms)
    return request.param


@pytest.fixture
def rows(rng):
    """A frame with gaps, its columns as a peer needs them, and a target."""
    frame = pd.DataFrame(
        {
            "size": rng.normal(3, 1, 400),
            "town": np.resize(list("abc"), 400),
            "age": np.append(np.full(40, np.nan), rng.uniform(10, 70, 360)),
        }
    )
    age, town = frame["age"].fillna(frame["age"].mean()), frame["town"]
    rampss = [np.maximum(age - knot, 0) for knot in np.linspace(age.min(), age.max(), 4)[1:3]]
    columns = [town == "b", town == "c", *rampss, age, frame["size"], frame["size"] * (town == "a")]
    matrix = np.column_stack([*columns, frame["age"].isna()]).astype(float)
    y = matrix @ [1, -1, 0.2, -0.3, -0.05, 0.5, 0.3, 1] + rng.normal(size=400)
    return frame, sm.add_constant(matrix), y


@pytest.mark.parametrize("classifies", [False, True])
def test_an_exact_fit_and_its_summary_equal_statsmodels(kind, rows, classifies):
    frame, matrix, y = rows
    if classifies:
        y = y > np.median(y)
        model, peer = LinearClassifier(alpha=0), sm.Logit(y, matrix).fit(disp=0)
    else:
        model, peer = LinearRegressor(), sm.OLS(y, matrix).fit()
    summary = model.fit(frame, y).summary().loc[["intercept", *NAMES]]
    assert_allclose(summary["coef"], peer.params, rtol=1e-7)
    assert_allclose(summary["std_err"], peer.bse, rtol=1e-6)


def test_a_ridge_acts_on_the_standardised_values(kind, rows):
    frame, matrix, y = rows
    numbers = matrix[:, 3:] / matrix[:, 3:].std(axis=0)
    columns = np.column_stack([pd.get_dummies(frame["town"]), numbers])
    expected = Ridge(0.1 * len(y)).fit(columns, y).predict(columns)
    assert_allclose(LinearRegressor(alpha=0.1).fit(frame, y).predict(frame), expected, atol=1e-9)


def test_descent_reaches_the_exact_fit_whatever_knots_an_earlier_fit_had(kind, rows):
    frame, _, y = rows
    descent = GradientDescent(0.2, None, 800)
    for shifted in (frame, frame.assign(age=frame["age"] * 2)):
        exact = LinearRegressor(alpha=0.1).fit(shifted, y)
        stepped = LinearRegressor(alpha=0.1, solver=descent).fit(shifted, y)
        assert_allclose(stepped.predict(shifted), exact.predict(shifted), atol=1e-4)


def test_the_report_names_the_term_and_credits_its_column(kind, rows):
    frame, _, y = rows
    effects = Effects(LinearRegressor().fit(frame, y).run_)
    assert all(name in EffectTable(effects).whole() for name in NAMES)
    assert effects.ranking.index[0] == "age"
    assert effects.strongest("age").meaning.endswith("one of 4 terms")


def test_it_is_saved_loaded_and_served(kind, rows, tmp_path):
    frame, matrix, y = rows
    expected = sm.OLS(y, matrix).fit().fittedvalues
    folder = LinearRegressor().fit(frame, y).export(tmp_path)
    assert_allclose(tfregress.load(folder).predict(frame), expected, atol=1e-9)

    served = tf.saved_model.load(str(folder)).signatures["serving_default"]
    cells = {name: tf.constant(column.to_numpy()) for name, column in frame.items()}
    assert_allclose(served(**cells)["prediction"], expected, atol=1e-9)

    inputs = frame[["size", "age"]].to_numpy(), (np.arange(400) % 3)[:, None]
    assert_allclose(
        keras.saving.load_model(folder / "model.keras")(inputs)[:, 0], expected, atol=1e-9
    )

    del Term.kinds[kind.kind]
    try:
        with pytest.raises(RunFolderError, match=f"unknown kind, '{kind.kind}'"):
            tfregress.load(folder)
    finally:
        Term.kinds[kind.kind] = kind


def test_every_kind_in_the_package_is_known_under_its_saved_name():
    """A fresh process knows only the kinds that `terms/__init__.py` lists."""
    script = "from tfregress.terms.term import Term; print(*Term.kinds)"
    known = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    saved = "category indicator interaction number polynomial product season shrunk spline"
    assert known >= set(saved.split())
    for file in Path(tfregress.terms.__file__).parent.glob("[a-z]*.py"):
        importlib.import_module(f"tfregress.terms.{file.stem}")
    ours = {name for name, kind in Term.kinds.items() if kind.__module__.startswith("tfregress.")}
    assert known == ours


def test_terms_share_their_passes(rng, monkeypatch):
    folds, fold = [], Source.fold
    monkeypatch.setattr(Source, "fold", lambda *given: folds.append(1) or fold(*given))
    X, schema = rng.normal(size=(300, 3)), Schema.of_matrix(3)
    terms = [
        *(Ramps.on(schema, [x]) for x in schema.names),
        Poly.on(schema, ["x3", "x1"], degree=2),
    ]
    basis = learn_design(Source.of_block(Block.of(X)).cut(64), schema, terms, True).basis
    assert len(folds) == 3
    assert_allclose(basis.terms[1].knots, np.linspace(X[:, 1].min(), X[:, 1].max(), 4)[1:3])
    assert list(basis.parts) == ["ramps(x1)", "ramps(x2)", "ramps(x3)", "poly(x3, x1, 2)"]
    involved = np.array(basis.names(schema))[basis.coefficients_of("x1") - 1]
    assert list(involved) == ["ramps(x1)[1]", "ramps(x1)[2]", "x1", "x3 x1", "x1^2"]


@pytest.mark.parametrize("seed", range(5))
def test_the_products_of_any_terms_equal_numpys(seed):
    rng, schema = np.random.default_rng(seed), Schema.of_matrix(4)
    block = Block.of(rng.normal(40 * (seed % 2), 1, (50, 4)))
    terms = [
        Number.on(schema, ["x4", "x2"]),
        SparseRamps.on(schema, ["x1"]),
        Poly.on(schema, ["x3"], degree=3),
    ]
    terms = [terms[at] for at in rng.permutation(3)]
    design = learn_design(Source.of_block(block), schema, terms, True)
    matrix, coef, weight = design.basis.matrix(block), rng.normal(size=(8, 2)), rng.random((50, 2))
    array, chosen = matrix.to_array(), np.r_[0, np.sort(rng.permutation(7)[:4]) + 1]
    recentred, restated = design.recentred(coef, lambda _: weight[:, 0])
    for found, expected in [
        (array[:, 1:].mean(axis=0), 0),
        (array[:, 1:].std(axis=0), 1),
        (matrix @ coef, array @ coef),
        (matrix.weighted_sums(weight), array.T @ weight),
        (matrix.weighted_squares(weight), array.T**2 @ weight),
        (matrix.row_squares(coef[:, 0]), array**2 @ coef[:, 0]),
        (matrix.gram(weight[:, 0]), array.T * weight[:, 0] @ array),
        (matrix.select(chosen).to_array(), array[:, chosen]),
        (design.basis.doubled_matrix(block).high.T, array),
        (recentred.basis.eta(block, restated), array @ coef),
    ]:
        assert_allclose(found, expected, atol=1e-9)


def test_a_plain_matrix_is_one_term_that_is_read_in_place(rng):
    X = rng.normal(size=(30, 500))
    basis = LinearRegressor(alpha=1).fit(X, X[:, 0]).run_.predictor.basis
    (part,) = basis.matrix(Block.of(X)).parts
    assert part.values is X

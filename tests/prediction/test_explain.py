"""Each term's part in each prediction."""

import io

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import sparse

from tfregress import LinearClassifier, LinearRegressor

pytestmark = pytest.mark.filterwarnings("ignore::tfregress.TFRegressWarning")


def test_each_part_is_statsmodels_centred_columns_times_their_coefficients(table):
    formula = "price ~ b + year + a * g + g * h"
    table.index += 10
    parts = LinearRegressor(formula=formula).fit(table).explain(table)
    peer = smf.ols(formula, table).fit()
    effects = peer.model.exog * peer.params.to_numpy()
    spans = {term.name(): span for term, span in peer.model.data.model_spec.term_slices.items()}
    assert list(parts) == ["intercept", "b", "year", "a", "g", "h", "a:g", "g:h"]
    assert parts.index.equals(table.index)
    assert_allclose(parts.pop("intercept"), table.price.mean())
    for label, part in parts.items():
        expected = effects[:, spans[label]].sum(axis=1)
        assert_allclose(part, expected - expected.mean(), atol=1e-9)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"degree": 3, "alpha": 0.1},
        {"fit_intercept": False},
        {"family": "poisson", "exposure": "b", "formula": "a * g"},
        {"formula": "log(y) ~ poly(year, 6) + sqrt(a) * g"},
    ],
    ids=str,
)
def test_the_parts_add_up_even_with_gaps_and_unseen_levels(table, settings):
    price = table.pop("price")
    model = LinearRegressor(**settings).fit(table, price)
    table.loc[:5, "a"], table.loc[3:9, "g"] = np.nan, "unseen"
    total = model.explain(table).sum(axis=1)
    assert_allclose(np.exp(total) if "formula" in settings else total, model.predict(table), 1e-10)
    assert model.explain(table[:0]).empty


def test_a_sparse_matrix_is_explained_by_column(rng):
    X = sparse.random_array((200, 4), density=0.3, rng=rng, format="csr")
    parts = LinearRegressor().fit(X, X @ [1, 2, 3, 4]).explain(X)
    assert_allclose(parts.iloc[:, 1:], (X - X.mean(axis=0)) * [1, 2, 3, 4], atol=1e-10)


def test_a_softmax_has_parts_for_each_class(table, command):
    labels = pd.qcut(table.pop("price"), 3, labels=["high", "low", "mid"])
    table = table.rename(columns={"b": "intercept"})
    model = LinearClassifier(formula="a * g + intercept").fit(table, labels)
    parts = model.explain(table)
    totals = [parts[label].sum(axis=1) for label in model.classes_]
    assert_allclose(np.transpose(totals), model.decision_function(table), atol=1e-12)

    table.to_csv("rows.csv", index=False)
    written = command("predict", model.export("model"), "rows.csv", "--explain").out
    written = pd.read_csv(io.StringIO(written)).iloc[:, 4:]
    assert list(written)[:3] == ["high: intercept", "high: a", "high: intercept'"]
    assert_allclose(written, parts, atol=1e-12)

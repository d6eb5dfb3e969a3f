"""Folds from scikit-learn's splitters, and groups that stay together."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn import model_selection as ms
from sklearn.linear_model import Lasso
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tests.problems import correlated, target_for
from tfregress import LinearClassifier, LinearRegressor, TFRegressError, load
from tfregress.rows.source import Source
from tfregress.rows.splits import group_folds, hold_out_groups

pytestmark = pytest.mark.usefixtures("no_saved_model", "no_figures")

GROUPS = np.array(list("abcdefghi")).repeat(10)


@pytest.mark.parametrize(
    ("splitter", "groups"),
    [
        (ms.KFold(3), None),
        (ms.TimeSeriesSplit(3, gap=2), None),
        (ms.ShuffleSplit(3, test_size=0.3, train_size=0.5, random_state=0), None),
        (ms.RepeatedKFold(n_splits=2, n_repeats=2, random_state=0), None),
        (ms.PredefinedSplit(np.repeat([-1, 0], [60, 30])), None),
        ([(np.arange(50), np.arange(50, 70)), (np.arange(20, 90), np.arange(20))], None),
        (ms.GroupKFold(3), GROUPS),
        (ms.LeaveOneGroupOut(), GROUPS),
    ],
)
def test_the_losses_are_those_of_a_grid_search(rng, splitter, groups):
    X = correlated(rng, 90, 5)
    y = target_for(rng, X)
    model = LinearRegressor(alpha="cv", l1_ratio=1, folds=splitter).fit(X, y, groups=groups)
    scores = model.cv_results_.iloc[::20]
    search = ms.GridSearchCV(
        make_pipeline(StandardScaler(), Lasso(tol=1e-12, max_iter=100_000)),
        {"lasso__alpha": list(scores.index)},
        cv=splitter,
        scoring="neg_mean_squared_error",
    ).fit(X, y, groups=groups)
    assert_allclose(scores["loss"], -search.cv_results_["mean_test_score"] / 2, rtol=1e-5)


def test_a_stratified_splitter_sees_the_labels_and_the_model_loads(rng, tmp_path):
    X = correlated(rng, 90, 3)
    y = np.where(target_for(rng, X, 2), "yes", "no")
    splitter = ms.StratifiedKFold(3)
    model = LinearClassifier(alpha="cv", folds=splitter).fit(X, y)
    listed = LinearClassifier(alpha="cv", folds=splitter.split(X, y)).fit(X, y)
    assert_allclose(model.cv_results_, listed.cv_results_)
    assert_allclose(load(listed.export(tmp_path)).predict_proba(X), model.predict_proba(X))


def test_groups_and_clusters_do_not_leak_into_their_own_folds(rng, command):
    """The features tell only which person a row is of, which helps with no new person."""
    person = np.arange(30).repeat(8)
    X = pd.DataFrame(rng.normal(size=(30, 40))[person] + rng.normal(0, 0.01, (240, 40)))
    X, y = X.add_prefix("x"), rng.normal(size=30)[person] + rng.normal(0, 0.01, 240)
    leaky = LinearRegressor(alpha="cv").fit(X, y)
    assert leaky.cv_results_["loss"].min() < 0.01
    table = X.assign(person=person)
    for model in (
        LinearRegressor(alpha="cv").fit(X, y, groups=person),
        LinearRegressor(alpha="cv", cluster="person").fit(table, y),
        LinearRegressor(alpha="cv", cluster="person", folds=ms.GroupKFold()).fit(table, y),
    ):
        assert model.cv_results_["loss"].min() > 0.2 * y.var()
    table.assign(y=y).to_csv("people.csv", index=False)
    for options in (["--cluster", "person"], ["--holdout-by", "person", "--drop", "person"]):
        report = command("fit", "people.csv", "--alpha", "cv", *options).out
        assert "whole groups of 'person'" in report
        assert load("saved_models/people").alpha_ > 100 * leaky.alpha_


@given(st.lists(st.integers(1, 40), min_size=2, max_size=12), st.integers(2, 6), st.integers(0, 9))
def test_groups_stay_whole_and_no_part_is_left_empty(sizes, folds, seed):
    groups = np.random.default_rng(seed).permutation(np.arange(len(sizes)).repeat(sizes))
    source = Source.of(np.zeros((len(groups), 1)), np.zeros(len(groups))).cut(7)
    held = hold_out_groups(source, groups, 0.2, 0, seed)[1].take(slice(None)).weight
    for parts, count in ((group_folds(source, groups, folds, 0, seed), folds), (held, 2)):
        assert len(set(zip(groups, parts, strict=True))) == len(sizes)
        assert len(set(parts)) == min(count, len(sizes))


@pytest.mark.parametrize(
    ("folds", "groups", "message"),
    [
        ("five", None, "or a splitter"),
        (ms.GroupKFold(), None, "groups"),
        (5, [1, 2], "groups has shape"),
        (5, "shop", "a label for each row"),
        (5, [*GROUPS[:89], None], "Row 89: the group is missing"),
        ([([0, 1], [90])], None, "positions of rows"),
    ],
)
def test_mistakes(rng, folds, groups, message):
    with pytest.raises(TFRegressError, match=message):
        LinearRegressor(alpha="cv", folds=folds).fit(
            rng.normal(size=(90, 2)), rng.normal(size=90), groups=groups
        )

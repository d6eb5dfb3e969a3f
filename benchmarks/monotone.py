"""Monotone fits: their time against free fits, and their error against monotone LightGBM's."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy import special
from sklearn.metrics import log_loss, mean_poisson_deviance
from sklearn.model_selection import KFold

from tfregress import LinearClassifier, LinearRegressor

from .harness import alternate, each, timed
from .results import Record, versus
from .scoring import with_categories
from .tables import read_source

#: The true effects on [0, 1]. All but the last two are asked to rise, and half of those do not.
CURVES = [
    lambda x: 3 * x,
    lambda x: 3 * special.expit(20 * (x - 0.5)),
    lambda x: np.exp(x),
    lambda x: x + np.sin(12 * x) / 2,
    lambda x: 0 * x,
    lambda x: -x / 2,
    lambda x: np.sin(np.pi * x),
    lambda x: 2 * np.abs(x - 0.4),
]
NUMBERS = [f"x{i}" for i in range(len(CURVES))]
RISING = dict.fromkeys([*NUMBERS[:-2], "grade"], 1)
FORMULAS = {
    "slopes": None,
    "splines": " + ".join(f"s({name})" for name in NUMBERS) + " + grade",
    "auto": "auto",
}

#: What a lender or an insurer would ask for, of the chance of a bad outcome or of the claim rate.
DIRECTIONS = {
    "lending": {
        **dict.fromkeys(["int_rate", "delinq_2yrs", "inq_last_6mths", "inq_last_12m"], 1),
        **dict.fromkeys(["revol_util", "all_util", "open_il_12m"], 1),
        "annual_inc": -1,
    },
    "telco": {"tenure": -1, "MonthlyCharges": 1, "TotalCharges": -1},
    "car_claims": {"veh_value": 1, "veh_age": -1, "agecat": -1},
}
_BAD_OUTCOMES = {"lending": ("Class", "bad"), "telco": ("Churn", "Yes")}
_FOLDS = 4


def against_free(job: str, terms: str, classify: bool, rows: int) -> list[Record]:
    rng = np.random.default_rng(0)
    numbers = rng.random((len(CURVES), rows))
    grade = rng.integers(0, 10, rows)
    truth = sum(curve(x) for curve, x in zip(CURVES, numbers, strict=True))
    truth += (grade + rng.normal(size=10)[grade]) / 10
    truth -= truth.mean()
    y = truth + rng.logistic(size=rows) > 0 if classify else truth + rng.normal(size=rows)
    X = pd.DataFrame(numbers.T, columns=NUMBERS).assign(grade=pd.Categorical(grade, ordered=True))
    estimator = partial(LinearClassifier if classify else LinearRegressor, formula=FORMULAS[terms])
    fits = alternate(
        {
            "monotone": lambda: estimator(monotonic_cst=RISING).fit(X, y),
            "free": lambda: estimator().fit(X, y),
        },
        rounds=3,
    )
    return [versus(job, fits["monotone"].seconds, "the free fit", fits["free"].seconds)]


def speeds(job: str) -> list[Record]:
    """One process takes all the sizes, since starting it takes longer than most of them."""
    return [
        record
        for terms in FORMULAS
        for name, classify in (("least squares", False), ("logistic", True))
        for rows in (1000, 100_000)
        for record in against_free(f"{terms}, {name}, {rows:,} rows", terms, classify, rows)
    ]


def _classifiers(table: str, X: pd.DataFrame, train: np.ndarray, held: np.ndarray) -> list[Any]:
    """Return for each side a job that fits, and gives its log loss on the held-out rows."""
    target, bad = _BAD_OUTCOMES[table]
    X, y = X.drop(columns=target), X[target] == bad
    signs = [DIRECTIONS[table].get(name, 0) for name in X]

    def loss(model: Any) -> float:
        model.fit(X.iloc[train], y.iloc[train])
        return log_loss(y.iloc[held], model.predict_proba(X.iloc[held]))

    ours = LinearClassifier(formula="auto", monotonic_cst=signs)
    theirs = LGBMClassifier(monotone_constraints=signs, verbose=-1)
    return [partial(loss, ours), partial(loss, theirs)]


def _claim_rates(table: str, X: pd.DataFrame, train: np.ndarray, held: np.ndarray) -> list[Any]:
    """Do the same for the Poisson deviance of the claims."""
    X, y = X.drop(columns=["clm", "numclaims", "claimcst0"]), X["numclaims"]
    features, years = X.drop(columns="exposure"), X["exposure"]

    def ours() -> float:
        model = LinearRegressor(
            formula="auto", family="poisson", exposure="exposure", monotonic_cst=DIRECTIONS[table]
        )
        model.fit(X.iloc[train], y.iloc[train])
        return mean_poisson_deviance(y.iloc[held], model.predict(X.iloc[held]))

    def theirs() -> float:
        signs = [DIRECTIONS[table].get(name, 0) for name in features]
        model = LGBMRegressor(objective="poisson", monotone_constraints=signs, verbose=-1)
        model.fit(features.iloc[train], (y / years).iloc[train], years.iloc[train])
        rates = model.predict(features.iloc[held])
        return mean_poisson_deviance(y.iloc[held], rates * years.iloc[held])

    return [ours, theirs]


def against_lightgbm(job: str, table: str) -> list[Record]:
    frame = with_categories(read_source(table))
    sides = _classifiers if table in _BAD_OUTCOMES else _claim_rates
    folds = KFold(_FOLDS, shuffle=True, random_state=0).split(frame)
    runs = [[timed(side) for side in sides(table, frame, *fold)] for fold in folds]
    seconds = np.median([[run.seconds for run in pair] for pair in runs], axis=0)
    losses = np.mean([[run.result for run in pair] for pair in runs], axis=0)
    record = versus(job, seconds[0], "monotone LightGBM", seconds[1])
    return [record | {"held_out_loss": losses[0], "peer_held_out_loss": losses[1]}]


JOBS = {
    "against free fits": speeds,
    **each(against_lightgbm, {f"`auto` on `{table}`": (table,) for table in DIRECTIONS}),
}

"""The baseline of a dated series: each held-out row gets the target of the same season before."""

from dataclasses import replace

import numpy as np
import pandas as pd

from tfregress.diagnostics.assessment import Assessment, assess
from tfregress.families.logged import Logged
from tfregress.prediction.predictor import Predictor
from tfregress.rows.block import Block
from tfregress.rows.source import Source
from tfregress.rows.splits import Dates
from tfregress.rows.splitter import Split

NAME = "a year before"

_YEAR, _WEEK = 365.2425, 7
# The rows are compared in memory, so there may be only so many.
_MOST_ROWS = 2_000_000
# In a series, this share of the steps between dates are of about the usual length.
_REGULAR = 0.6


def assess_last_year(like: Predictor, split: Split, dates: Dates) -> Assessment | None:
    """Score the latest training year as a forecast of the held-out rows, if they are a series.

    A series has one row for each date, or one for each date and combination of levels. Its dates
    are evenly spaced, and at least a year of them were trained on.
    """
    family, schema = like.family, like.schema
    is_quantile = (family.base if isinstance(family, Logged) else family).kink
    if schema.labels or schema.offset_columns or is_quantile:
        return None
    if split.held.place_in_team()[0] > _MOST_ROWS:
        return None
    rows = _table(split, dates)
    if rows.duplicated(["series", "day"]).any():
        return None
    train = rows[rows["held"] == 0]
    held = rows[rows["held"] > 0]
    steps = rows.groupby("series")["day"].diff().dropna()
    step = steps.median()
    if not (len(train) and len(held) and np.mean(abs(steps / step - 1) < 0.15) >= _REGULAR):
        return None
    last = train["day"].max()
    if last - train["day"].min() + step < _YEAR - _WEEK:
        return None

    # Days and weeks go back by whole weeks, so that they keep their weekday.
    year = _YEAR // _WEEK * _WEEK if step <= _WEEK else _YEAR
    years = np.maximum(np.ceil((held["day"] - last - step / 2) / year), 1)
    wanted = held.assign(day=held["day"] - years * year).sort_values("day", kind="stable")
    known = train[["series", "day", "target"]].rename(columns={"target": "before"})
    matched = pd.merge_asof(wanted, known, on="day", by="series", direction="nearest")
    before = matched["before"].fillna(train["target"].mean()).to_numpy()

    eta = before
    if family.link == "log":  # A mean of zero would have an infinite deviance.
        least = train["target"].where(train["target"] > 0).min() / 2
        eta = np.log(np.fmax(before, least) / family.mean(np.zeros(1)))
    elif family.link != "identity":
        return None
    block = Block.of(np.empty((len(eta), 0)), matched["target"].to_numpy())
    block = replace(block, weight=matched["held"].to_numpy(), offset=eta)
    offset_only = replace(like, coef=np.zeros_like(like.coef), correction=None)
    return assess(offset_only, Source.of_block(block))


def _table(split: Split, dates: Dates) -> pd.DataFrame:
    """Gather all workers' dated rows in order. `held` is the weight of a held-out row."""
    source = split.held
    rows = pd.DataFrame(
        {
            "day": dates.rows.column(lambda block: block.numbers[:, dates.column].astype(float)),
            "target": source.column(lambda block: block.target.astype(float)),
            "held": source.column(lambda block: block.weight.astype(float)),
            "trained": split.train.column(lambda block: block.weight > 0),
            "series": source.column(_hash_of_levels),
        }
    )
    rows = pd.DataFrame({name: source.join(rows[name].to_numpy()) for name in rows})
    rows = rows[rows["day"].notna() & (rows["held"] + rows["trained"] > 0)]
    if rows["day"].is_unique:
        rows = rows.assign(series=0)
    return rows.sort_values("day", kind="stable")


def _hash_of_levels(block: Block) -> np.ndarray:
    factors = np.random.default_rng(0).integers(2**62, size=block.codes.shape[1])
    return block.codes @ factors

"""A validation's tables in words and cells, for the terminal and for the page."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from tfregress.diagnostics.coverage import LEVEL
from tfregress.diagnostics.scores import NAMES
from tfregress.diagnostics.validation import Validation
from tfregress.reports import text
from tfregress.reports.charts.validation_charts import MUCH_DRIFT, SOME_DRIFT
from tfregress.reports.scoring import spell_score

_HEADINGS = NAMES | {
    "actual_over_expected": "A/E",
    "gini": "Gini",
    "psi": "PSI",
    "false_positive_rate": "false positive rate",
    "missing_in_training": "missing in training",
    "new_levels": "new levels",
}
_PERCENTS = {
    *("covered", "below", "above", "flagged", "false_positive_rate"),
    *("missing_in_training", "missing", "new_levels"),
}
_RATIOS = {"actual_over_expected", "gini", "lift", "psi"}


class Section(NamedTuple):
    """A table under a title, with its headings as its first row, and how to read it."""

    title: str
    cells: list[list[str]]
    key: str = ""


def title(found: Validation) -> str:
    by = f", by {text.quoted(found.by)}" if found.by else ""
    return f"Validation of {text.quoted(found.target)} on {found.scores['rows'].iloc[0]:,} rows{by}"


def sections(found: Validation, most: int) -> list[Section]:
    """Lay out each table that applies, with at most so many segments, classes or columns."""
    shown = largest_segments(found, most)
    scores = found.scores.iloc[shown]
    sizes = ["rows", "exposure" if found.exposure else "weight"]
    if scores[sizes[1]].eq(scores["rows"]).all():
        sizes.pop()
    totals = [*sizes, "actual", "expected", "actual_over_expected", "gini"]
    made = [
        Section("Scores", _cells(scores[[n for n in NAMES if n in scores]]), _key(found, most)),
        Section("Actual and expected", _cells(scores[totals]), _totals_key(found)),
        Section("Lift", _cells(found.lift), _lift_key(found)),
    ]
    if len(found.classes):
        commonest = found.classes["actual"].rank(method="first", ascending=False) <= most
        key = _some_of(most, len(found.classes), "commonest", "classes")
        made.append(Section("Each class against the rest", _cells(found.classes[commonest]), key))
    if len(found.thresholds):
        key = (
            f"A row is flagged if its probability of {text.quoted(found.event)} is above the "
            f"threshold. The model's own is {found.threshold:g}."
        )
        made.append(Section("Thresholds", _cells(telling_thresholds(found).iloc[:, :5]), key))
    if len(found.coverage):
        heading = f"Coverage of the {LEVEL:.0%} intervals"
        made.append(Section(heading, _cells(found.coverage.iloc[shown])))
    if len(found.drift):
        made.append(_drift(found, most))
    if len(found.drift_by_segment):
        made += _drift_by_segment(found, shown)
    return made


def largest_segments(found: Validation, most: int) -> list[int]:
    """Give the positions in `scores` of all the rows and of the heaviest segments, in order."""
    weights = found.scores["exposure" if found.exposure else "weight"].to_numpy()[1:]
    return [0, *sorted(1 + (-weights).argsort(kind="stable")[:most])]


def telling_thresholds(found: Validation) -> pd.DataFrame:
    """Keep the model's own threshold, and those that flag some rows but not nearly all."""
    flagged = found.thresholds["flagged"]
    return found.thresholds[flagged.between(0, 0.99, "right") | (flagged.index == found.threshold)]


def worst_drift(found: Validation, most: int) -> pd.DataFrame:
    known = found.drift.dropna(subset="psi")
    return known.sort_values("psi", ascending=False, kind="stable").head(most)


def _key(found: Validation, most: int) -> str:
    lines = [_some_of(most, len(found.scores) - 1, "largest", "segments")]
    if found.rare_class is not None:
        lines.append(f"Recall and precision are those of {text.quoted(found.rare_class)}.")
    return " ".join(filter(None, lines))


def _some_of(most: int, count: int, which: str, things: str) -> str:
    return f"These are the {most:,} {which} of {count:,} {things}." if count > most else ""


def _totals_key(found: Validation) -> str:
    if found.event is None:
        return f"These are totals of {text.quoted(found.target)}. A/E is actual over expected."
    return f"These are counts of {text.quoted(found.event)}. A/E is actual over expected."


def _lift_key(found: Validation) -> str:
    if found.exposure:
        means = f"rates per unit of {text.quoted(found.exposure)}"
    else:
        means = "means" if found.event is None else f"shares of {text.quoted(found.event)}"
    return f"These are {means}, from the lowest predictions. Lift is actual over its average."


def _drift(found: Validation, most: int) -> Section:
    worst = worst_drift(found, most)
    said = [name for name in worst if name == "psi" or worst[name].any()]
    key = f"By custom, a PSI under {SOME_DRIFT} is stable and one over {MUCH_DRIFT} has moved. "
    key += _some_of(most, found.drift["psi"].count(), "that moved most", "columns")
    return Section("Drift from training", _cells(worst[said]), key.strip())


def _drift_by_segment(found: Validation, shown: list[int]) -> list[Section]:
    """Name each segment's column that moved most, other than the one that makes the segments."""
    psi = found.drift_by_segment.iloc[[at - 1 for at in shown[1:]]]
    psi = psi.drop(columns=found.by, errors="ignore").dropna(axis=1)
    if psi.empty:
        return []
    rows = zip(psi.index, psi.idxmax(axis=1), psi.max(axis=1), strict=True)
    cells = [[text.cut(label), text.cut(name), _spell("psi", most)] for label, name, most in rows]
    key = "Each segment is compared with all the training rows. A small one differs by chance."
    return [Section("Drift by segment", [["", "furthest column", "PSI"], *cells], key)]


def _cells(table: pd.DataFrame) -> list[list[str]]:
    corner = table.index.name if table.index.name in ("tenth", "threshold") else ""
    columns = [[corner, *(text.cut(label, 28) for label in table.index)]]
    for name, values in table.items():
        decimals = _decimals(values)
        cells = (_spell(str(name), value, decimals) for value in values)
        columns.append([_HEADINGS.get(str(name), str(name)), *cells])
    return [list(row) for row in zip(*columns, strict=True)]


def _decimals(values: pd.Series) -> int:
    """Give a column's typical value four digits, unless all its values are whole."""
    sizes = values[np.isfinite(values) & (values != 0)].abs()
    if np.allclose(sizes, sizes.round(), rtol=1e-9, atol=0):
        return 0
    return max(3 - math.floor(math.log10(sizes.median())), 0)


def _spell(name: str, value: float, decimals: int = 3) -> str:
    if math.isnan(value):
        return "-"
    if name in NAMES:
        return spell_score(name, value)
    if name in _PERCENTS:
        return f"{value:z.1%}"
    if name in _RATIOS:
        decimals = 3
    if decimals > 8 or abs(value) >= 1e12:
        return text.number(value, 4)
    return f"{value:z,.{decimals}f}"

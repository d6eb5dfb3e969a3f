"""A model's scores beside its baseline's, in words and as the cells of a table."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from tfregress.diagnostics.scores import NAMES, baseline_name, main_score
from tfregress.reports import text
from tfregress.reports.overview import checked_rows
from tfregress.runs.model import Model

# Scores at which accuracy hides that the rare class is missed.
_POOR_RECALL, _GOOD_ACCURACY = 0.1, 0.75
#: The scores that are at most 1, and so have fixed decimals.
_SHARES = {"r2", "accuracy", "recall", "precision", "auc", "coverage"}


@dataclass(frozen=True)
class Scoring:
    """What a report says of how good a model is.

    Attributes:
        title: Which rows were scored.
        rows: The scores of the model, the baseline and any Keras fit.
        verdict: The main score against the baseline's, in a sentence.
        coverage: How often the intervals held the held-out targets, if that was counted.
        comparison: How a Keras fit went, if there was one.
    """

    title: str
    rows: dict[str, dict[str, Any]]
    rare_class: Any
    verdict: str
    coverage: str
    comparison: str

    @classmethod
    def of(cls, model: Model) -> Self | None:
        """Take the hold-out's scores, or else those of a sample of the training rows, if any."""
        record = model.record
        if record.baseline:
            title = _scored_rows(record.holdout)
            ours, theirs = record.metrics, record.baseline
            rare = record.rare_class
        elif model.diagnostics.checks.scores:
            checks = model.diagnostics.checks
            title = f"Scores on {checked_rows(model)}, so new rows may score worse"
            ours, theirs = checks.scores, checks.baseline
            rare = checks.rare_class
        else:
            return None
        baseline = record.baseline_name or baseline_name(model.predictor)
        rows = {"model": dict(ours), f"baseline ({baseline})": dict(theirs)}
        comparison = ""
        if keras := record.compare:
            rows["Keras fit"] = keras["metrics"]
            comparison = (
                f"Keras fit reached loss {keras['keras_loss']:.8g} in {keras['epochs']:,} epochs "
                f"and {keras['keras_seconds']:.2f} s; tfregress {keras['loss']:.8g} in "
                f"{keras['seconds']:.2f} s."
            )
        verdict = _verdict(model, ours, theirs)
        return cls(title, rows, rare, verdict, _coverage(record.coverage), comparison)


def spell_score(name: str, value: float | None) -> str:
    """Give four decimals of a share, and four digits of any other score."""
    if name in _SHARES and value is not None and abs(value) < 100:
        return f"{value:z.4f}"
    if value is not None and 0.001 <= abs(value) < 999:
        return f"{value:#.4g}"
    return text.number(value, 4)


def score_rows(rows: dict[str, dict[str, Any]]) -> list[list[str]]:
    """Spell the scores of some models, under a row of headings."""
    shown = [name for name in NAMES if any(name in scores for scores in rows.values())]
    lines = [[model, *(spell_score(n, row.get(n)) for n in shown)] for model, row in rows.items()]
    return [["", *(NAMES[name] for name in shown)], *lines]


def score_key(
    rows: dict[str, dict[str, Any]], rare_class: Any, positive: Any, is_network: bool = False
) -> str:
    """Say whose recall and precision a table has, and whether the first model misses that class.

    Args:
        is_network: Whether that is a Keras model, which no option of `tfregress fit` can help.
    """
    if rare_class is None:
        return ""
    which = "rarest" if positive is None else "positive"
    key = f"Recall and precision are those of the {which} class, {text.quoted(rare_class)}."
    first = next(iter(rows.values()))
    recall = 1 if first["recall"] is None else first["recall"]
    if recall < _POOR_RECALL and first["accuracy"] > _GOOD_ACCURACY:
        remedy = "a lower --threshold" if positive is not None else "--balanced"
        advice = "" if is_network else f"; a fit with {remedy} catches more"
        key += f" The model misses nearly all of it{advice}."
    return key


def _verdict(model: Model, ours: Mapping[str, float], theirs: Mapping[str, float]) -> str:
    name = main_score(model.predictor)
    name = name if name in ours else "rmse"  # A run folder does not keep a user's own loss.
    own, baseline = ours.get(name), theirs.get(name)
    if own is None or baseline is None or not (0 <= own < math.inf and 0 < baseline < math.inf):
        return ""
    ratio = own / baseline
    rows = "held-out" if model.record.holdout.get("rows") else "training"
    gap = abs(1 - ratio)
    size = f"{gap:.0%}" if 0.1 <= gap < 0.99 else f"{100 * gap:.{2 if gap < 0.1 else 3}g}%"
    if gap < 1e-4:
        verdict = "the same as"
    elif ratio >= 2:
        verdict = f"{text.number(ratio, 2)} times"
    else:
        verdict = f"{size} {'below' if ratio < 1 else 'above'}"
    return f"On the {rows} rows, the model's {NAMES[name]} is {verdict} the baseline's."


def _coverage(found: Mapping[str, Any]) -> str:
    if not found:
        return ""
    said = f"The {found['level']:.0%} intervals cover {found['share']:.0%} of the held-out rows"
    if fifths := found.get("by_fifth"):
        said += f", and {min(fifths):.0%} to {max(fifths):.0%} by fifth of the predictions"
    return f"{said}."


def _scored_rows(holdout: Mapping[str, Any]) -> str:
    count = holdout["rows"]
    if not count:
        return "Scores on the training rows"
    column = holdout.get("column")
    which = ""
    if holdout.get("method") == "groups":
        which = f", which are whole groups of {text.quoted(column)}"
    elif holdout.get("method") == "latest":
        which = f", the latest by {text.quoted(column)}, from {holdout['from']}"
        if holdout["in_order"]:
            which += ", since the file is in date order; --holdout-random draws at random"
    return (
        f"Scores on {count:,} held-out rows{which} (the exported model is then fitted on all rows)"
    )

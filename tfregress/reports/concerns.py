"""What the report opens with when a model should not be trusted, and what to try instead."""

from typing import Any

from tfregress.diagnostics.leaks import leaks
from tfregress.diagnostics.scores import NAMES, count_impossible, main_score
from tfregress.errors import listing
from tfregress.reports import text
from tfregress.rows.block import Block
from tfregress.rows.source import Source
from tfregress.runs.model import Model

# Two scores this close are equal but for rounding, as those of an empty model and the baseline are.
_ROUNDING = 1e-6


def concerns(run: Model, source: Source, sampled: Block) -> list[str]:
    leaking = leaks(run.predictor, sampled)
    found = [_given_away(run, leaking), _worse_than_baseline(run), _below_zero(run, source)]
    return list(filter(None, found))


def warnings_of(run: Model) -> list[str]:
    """Return the `concerns` of `tfregress fit`, or for a fit in Python those of its checks."""
    return run.record.warnings or list(filter(None, [_given_away(run, run.census.checks.leaks)]))


def _given_away(run: Model, columns: list[str]) -> str | None:
    if not columns:
        return None
    schema = run.predictor.schema
    which = listing(columns) if len(columns) == 1 else f"each of {listing(columns)}"
    what = repr(schema.target) if schema.labels else f"{schema.target!r}, or whether it is zero,"
    return (
        f"One column may give the target away: {which} alone tells {what} almost without error. "
        "If it is not known at the time of a prediction, the scores are too good: leave it out "
        "(--drop)."
    )


def _worse_than_baseline(run: Model) -> str | None:
    name = main_score(run.predictor)
    ours, baseline = run.record.metrics[name], run.record.baseline[name]
    if ours <= baseline * (1 + _ROUNDING):
        return None
    rows = "held-out" if run.record.holdout["rows"] else "training"
    return (
        f"The model scores worse than the baseline on the {rows} rows: {NAMES[name]} "
        f"{text.number(ours, 4)} against {text.number(baseline, 4)}. "
        f"Try {', or '.join(_remedies(run, run.record.holdout))}."
    )


def _remedies(run: Model, holdout: dict[str, Any]) -> list[str]:
    settings, column = run.record.settings, holdout.get("column")
    if "class_weight" in settings:
        return ["leaving out --balanced, which gives up true probabilities to catch the rare class"]
    exact = settings["solver"] == "auto"
    remedies = {
        "leaving out --no-intercept": not settings["fit_intercept"],
        "the exact fit, without the options of gradient descent": not exact,
        f"--drop {column!r}, whose effect may not carry over to new rows": column
        in run.predictor.schema.names
        and "formula" not in settings,
        "--alpha cv, which shrinks the coefficients": exact
        and settings["alpha"] != "cv"
        and not run.predictor.basis.has_smooths,
        "a lower --degree": settings["degree"] > 1,
    }
    fitting = [remedy for remedy, applies in remedies.items() if applies]
    return fitting or ["more rows or other columns: these say little about the target"]


def _below_zero(run: Model, source: Source) -> str | None:
    if not (count := count_impossible(run.predictor, source)):
        return None
    schema, degree = run.predictor.schema, run.record.settings["degree"]
    curve = ", or --degree 2 for a curve" if degree == 1 and schema.number_names else ""
    if "formula" in run.record.settings:
        curve = ", or log(y) on the left of the formula"
    return (
        f"The model predicts below zero for {count:,} of {run.record.rows:,} rows, though "
        f"{schema.target!r} is never negative. Try --family poisson for counts, --family gamma "
        f"for amounts above zero or --family tweedie:1.5 for amounts with zeros{curve}."
    )

"""What the report opens with when a model should not be trusted, and what to try instead."""

from tfregress.diagnostics.leaks import leaks
from tfregress.diagnostics.scores import NAMES, count_impossible, main_score
from tfregress.errors import Notice
from tfregress.reports import text
from tfregress.rows.block import Block
from tfregress.rows.source import Source
from tfregress.runs.model import Model

# Two scores this close are equal but for rounding, as those of an empty model and the baseline are.
_ROUNDING = 1e-6


def concerns(model: Model, source: Source, sampled: Block) -> tuple[Notice, ...]:
    leaking = leaks(model.predictor, sampled)
    found = [_given_away(model, leaking), _worse_than_baseline(model), _below_zero(model, source)]
    return tuple(filter(None, found))


def warnings_of(model: Model) -> list[str]:
    """Word the `concerns` of `tfregress fit`, or for a fit in Python those of its checks."""
    found = model.record.warnings or [_given_away(model, model.diagnostics.checks.leaks)]
    return [text.note(notice) for notice in found if notice]


def _given_away(model: Model, columns: list[str]) -> Notice | None:
    if not columns:
        return None
    schema = model.predictor.schema
    which = "{}" if len(columns) == 1 else "each of {}"
    what = "{}" if schema.labels else "{}, or whether it is zero,"
    return Notice.naming(
        f"One column may give the target away: {which} alone tells {what} almost without error. "
        "If it is not known at the time of a prediction, the scores are too good: leave it out "
        "(--drop).",
        columns,
        [schema.target],
    )


def _worse_than_baseline(model: Model) -> Notice | None:
    record = model.record
    name = main_score(model.predictor)
    ours, baseline = record.metrics[name], record.baseline[name]
    if ours <= baseline * (1 + _ROUNDING):
        return None
    rows = "held-out" if record.holdout["rows"] else "training"
    splitting = [n for n in model.predictor.schema.names if n == record.holdout.get("column")]
    return Notice.naming(
        f"The model scores worse than the baseline on the {rows} rows: {NAMES[name]} "
        f"{text.number(ours, 4)} against {text.number(baseline, 4)}. "
        f"Try {', or '.join(_remedies(model, bool(splitting)))}.",
        splitting,
    )


def _remedies(model: Model, splits_by_a_feature: bool) -> list[str]:
    """List what to try. A `{}` stands for the column by which the rows were held out."""
    settings = model.record.settings
    if "class_weight" in settings:
        return ["leaving out --balanced, which gives up true probabilities to catch the rare class"]
    is_exact = settings["solver"] == "auto"
    remedies = []
    if not settings["fit_intercept"]:
        remedies.append("leaving out --no-intercept")
    if not is_exact:
        remedies.append("the exact fit, without the options of gradient descent")
    if splits_by_a_feature and "formula" not in settings:
        remedies.append("--drop {}, whose effect may not carry over to new rows")
    if is_exact and settings["alpha"] != "cv" and not model.estimates.edf:
        remedies.append("--alpha cv, which shrinks the coefficients")
    if settings["degree"] > 1:
        remedies.append("a lower --degree")
    if model.record.baseline_name:  # A year before, which is a forecast in its own right.
        remedies.append("columns for what recurs each year, such as holidays")
    return remedies or ["more rows or other columns: these say little about the target"]


def _below_zero(model: Model, source: Source) -> Notice | None:
    count = count_impossible(model.predictor, source)
    if not count:
        return None
    schema = model.predictor.schema
    curve = ""
    if "formula" in model.record.settings:
        curve = ", or log(y) on the left of the formula"
    elif model.record.settings["degree"] == 1 and schema.number_names:
        curve = ", or --degree 2 for a curve"
    return Notice.naming(
        f"The model predicts below zero for {count:,} of {model.record.rows:,} rows, though "
        "{} is never negative. Try --family poisson for counts, --family gamma "
        f"for amounts above zero or --family tweedie:1.5 for amounts with zeros{curve}.",
        [schema.target],
    )

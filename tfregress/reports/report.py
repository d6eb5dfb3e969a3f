"""A run on one screen."""

import re
from pathlib import Path
from typing import Any

from tfregress.errors import listing
from tfregress.families import Family
from tfregress.families.logged import Logged
from tfregress.reports import text
from tfregress.reports.effects import Effects
from tfregress.reports.terminal import printable
from tfregress.runs.run import Run
from tfregress.statistics.scores import NAMES, baseline_name, rarest
from tfregress.tables import Kind
from tfregress.tables.schema import ROLES

# Scores at which accuracy hides that the rare class is missed.
_POOR_RECALL, _GOOD_ACCURACY = 0.1, 0.75
# A quoted name or level, whose spaces count, or else some spaces that do not.
_SPACE = re.compile(r"""(`[^`]*`|"[^"]*"|'[^']*')|\s+""")
_STATISTICS = {
    "deviance": "deviance",
    "log_likelihood": "log-likelihood",
    "aic": "AIC",
    "bic": "BIC",
}


def report(run: Run) -> str:
    run = run.as_reported()
    record = run.record
    notes = [*record.notices, *filter(None, [run.estimates.note])]
    inputs = run.predictor.schema.input_names.items()
    if renamed := [f"{name!r} as {text.cut(served)}" for name, served in inputs if name != served]:
        notes.append(f"The served model takes {listing(renamed, str, 3)}.")
    sections = [
        "\n".join(text.paragraph(f"Warning: {line}") for line in record.warnings or []),
        _overview(run),
        Effects(run, record.importances).describe(),
        _scores(run),
        "\n".join(text.paragraph(f"Note: {note}") for note in notes),
    ]
    return "\n\n".join(filter(None, sections))


def location(folder: Path) -> str:
    """Return the end of a report, which can be shown only once the folder exists."""
    return f"\nModel: {printable(folder)}"


def score_table(
    rows: dict[str, dict[str, Any]], rare_class: Any = None, positive: Any = None
) -> str:
    """Tabulate the scores of some models, and say whose recall and precision they are."""
    shown = [name for name in NAMES if any(name in scores for scores in rows.values())]
    lines = [
        [model, *(text.number(row.get(name)) for name in shown)] for model, row in rows.items()
    ]
    table = text.table([["", *(NAMES[name] for name in shown)], *lines])
    if rare_class is None:
        return table
    which = "rarest" if positive is None else "positive"
    key = f"Recall and precision are those of the {which} class, {rare_class!r}."
    model = next(iter(rows.values()))
    recall = 1 if model["recall"] is None else model["recall"]
    if recall < _POOR_RECALL and model["accuracy"] > _GOOD_ACCURACY:
        remedy = "a lower --threshold" if positive is not None else "--balanced"
        key += f" The model misses nearly all of it; a fit with {remedy} catches more."
    return f"{table}\n{text.paragraph(key)}"


def _overview(run: Run) -> str:
    record, schema = run.record, run.predictor.schema
    settings, labels = record.settings, schema.labels
    title = f"Regression of {schema.target!r}"
    if len(labels) == 2:
        title = f"Logistic regression of {schema.target!r}: {labels[1]!r} against {labels[0]!r}"
    elif labels:
        title = f"Softmax regression of {schema.target!r}: {listing(labels)}"
    kinds = [column.kind for column in schema.columns]
    counts = ", ".join(f"{kinds.count(kind):,} {kind}" for kind in Kind if kind in kinds)
    degree = f", degree {settings['degree']}" if settings["degree"] > 1 else ""
    roles = [f"; {role} {name!r}" for role in ROLES if (name := getattr(schema, role)) is not None]
    classes = ""
    if shares := record.class_shares:
        rare = rarest(shares)
        share = f"{shares[rare]:.1%}" if shares[rare] >= 0.001 else f"{100 * shares[rare]:.2g}%"
        share += " by weight" if record.data.get("weights") else ""
        weighed = "; the fit weighs the classes equally" if "class_weight" in settings else ""
        classes = f" ({share} are {labels[rare]!r}{weighed})"
    method = "exact" if settings["solver"] == "auto" else "gradient descent"
    lines = [
        *_target(run),
        *_family(run),
        f"Rows:     {record.rows:,}{classes}",
        f"Columns:  {len(kinds):,} ({counts}){degree}{''.join(roles)}",
        f"Penalty:  {_penalty(run)}",
        f"Solver:   {method}; {record.stop} in {record.seconds['train']:.2f} s",
        *_statistics(run),
    ]
    title, *lines = (text.paragraph(line, indent=10) for line in (title, *lines))
    return "\n".join([title, *_formula(run), *lines])


def _formula(run: Run) -> list[str]:
    """Give it whole and on one line, however long, so that it can be pasted into `--formula`."""
    if "formula" not in run.record.settings:
        return []
    formula = _SPACE.sub(lambda found: found[1] or " ", run.record.settings["formula"].strip())
    return [f"Formula:  {printable(formula)}"]


def _target(run: Run) -> list[str]:
    if not isinstance(family := run.predictor.family, Logged):
        return []
    factor = f", times {family.smearing:.5g} to correct for bias" * (family.smearing != 1)
    return [f"Target:   fitted as its log; predictions are the exponential{factor}"]


def _fitted_family(run: Run) -> Family:
    family = run.predictor.family
    return family.base if isinstance(family, Logged) else family


def _family(run: Run) -> list[str]:
    """Say what the user chose of the family or the decision, and what the fit made of it."""
    family, schema = _fitted_family(run), run.predictor.schema
    if schema.positive is not None:
        return [f"Decision: {schema.positive!r} if its probability is above {schema.threshold:g}"]
    if "family" not in run.record.settings:
        return []
    given = {name: value for name, value in family.parameters.items() if name != family.nuisance}
    parts = [
        f"{family.link} link",
        *(f"{name} {value:g}" for name, value in given.items()),
        *(f"{name} {value:.4g} (estimated)" for name, value in family.estimated.items()),
    ]
    return [f"Family:   {family.name}, {', '.join(parts)}"]


def _statistics(run: Run) -> list[str]:
    statistics, squares = run.estimates.statistics, _fitted_family(run).quadratic
    explained = {"adjusted_r2": "adjusted R²"} if squares else {"r2": "pseudo-R²"}
    shown = [
        f"{label} {text.number(statistics[name], 5)}"
        for name, label in (explained | _STATISTICS).items()
        if name in statistics
    ]
    return [f"Fit:      {', '.join(shown)}"] if shown else []


def _penalty(run: Run) -> str:
    alpha, settings = run.record.alpha, run.record.settings
    smoothing, has_smooths = "by REML for each smooth term", run.predictor.basis.has_smooths
    if not alpha:
        return smoothing if has_smooths else "none"
    ratio = settings["l1_ratio"]
    kind = {0: "ridge", 1: "lasso"}.get(ratio, f"elastic net, l1_ratio {ratio:g}")
    origin = {"cv": " (cross-validated)", None: " (1/n, the default)"}.get(settings["alpha"], "")
    return f"{smoothing}; otherwise " * has_smooths + f"{kind}, alpha {alpha:.4g}{origin}"


def _scores(run: Run) -> str:
    record = run.record
    if not record.baseline:
        scores = (f"{name} {text.number(value)}" for name, value in record.metrics.items())
        return text.paragraph(", ".join(scores))
    baseline = f"baseline ({baseline_name(run.predictor)})"
    rows, after = {"model": record.metrics, baseline: record.baseline}, []
    if keras := record.compare:
        rows["Keras fit"] = keras["metrics"]
        after.append(
            f"Keras fit reached loss {keras['keras_loss']:.8g} in {keras['epochs']:,} epochs and "
            f"{keras['keras_seconds']:.2f} s; tfregress {keras['loss']:.8g} in "
            f"{keras['seconds']:.2f} s."
        )
    title = text.paragraph(_scored_rows(record.holdout))
    table = score_table(rows, record.rare_class, run.predictor.schema.positive)
    return "\n".join([title, table, *map(text.paragraph, after)])


def _scored_rows(holdout: dict[str, Any]) -> str:
    if not (count := holdout["rows"]):
        return "Scores on the training rows"
    column, which = holdout.get("column"), ""
    if holdout.get("method") == "groups":
        which = f", which are whole groups of {column!r}"
    elif holdout.get("method") == "latest":
        which = f", the latest by {column!r}, from {holdout['from']}"
        if holdout["in_order"]:
            which += ", since the file is in date order; --holdout-random draws at random"
    return (
        f"Scores on {count:,} held-out rows{which} (the exported model is then fitted on all rows)"
    )

"""A run on one screen."""

import textwrap
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tfregress.errors import listing
from tfregress.export.run import Run
from tfregress.tables import Kind
from tfregress.terminal import printable

_MOST_TERMS = 16
_SCORES = {
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R²",
    "accuracy": "accuracy",
    "log_loss": "log loss",
    "auc": "AUC",
}


def report(run: Run, folder: Path) -> str:
    notes = [*run.record["notices"], *filter(None, [run.estimates.note])]
    inputs = run.predictor.schema.input_names
    if renamed := [f"{name!r} as {served}" for name, served in inputs.items() if name != served]:
        notes.append(f"The served model takes {listing(renamed, str)}.")
    sections = [
        _overview(run),
        _coefficients(run),
        _scores(run.record),
        "\n".join(textwrap.fill(f"Note: {note}", 100, subsequent_indent="  ") for note in notes),
        f"Model: {folder}",
    ]
    return printable("\n\n".join(filter(None, sections)))


def score_table(rows: dict[str, dict[str, Any]]) -> str:
    table = pd.DataFrame(rows, dtype=float).T.filter(list(_SCORES)).rename(columns=_SCORES)
    return _text(table)


def _overview(run: Run) -> str:
    record, schema = run.record, run.predictor.schema
    settings, labels = record["settings"], schema.labels
    title = f"Regression of {schema.target!r}"
    if len(labels) == 2:
        title = f"Logistic regression of {schema.target!r}: {labels[1]!r} against {labels[0]!r}"
    elif labels:
        title = f"Softmax regression of {schema.target!r}: {listing(labels)}"
    kinds = [column.kind for column in schema.columns]
    counts = ", ".join(f"{kinds.count(kind):,} {kind}" for kind in Kind if kind in kinds)
    degree = f", degree {settings['degree']}" if settings["degree"] > 1 else ""
    classes = ""
    if shares := record.get("class_shares"):
        rarest = int(np.argmin(shares))
        weighed = "; the fit weighs the classes equally" if "class_weight" in settings else ""
        classes = f" ({shares[rarest]:.1%} are {labels[rarest]!r}{weighed})"
    method = "exact" if settings["solver"] == "auto" else "gradient descent"
    return "\n".join(
        [
            title,
            f"Rows:     {record['rows']:,}{classes}",
            f"Columns:  {len(kinds):,} ({counts}){degree}",
            f"Penalty:  {_penalty(record['alpha'], settings)}",
            f"Solver:   {method}; {record['stop']} in {record['seconds']['train']:.2f} s",
        ]
    )


def _penalty(alpha: float, settings: dict[str, Any]) -> str:
    if not alpha:
        return "none"
    ratio = settings["l1_ratio"]
    kind = {0: "ridge", 1: "lasso"}.get(ratio, f"elastic net, l1_ratio {ratio:g}")
    origin = {"cv": " (cross-validated)", None: " (1/n, the default)"}.get(settings["alpha"], "")
    return f"{kind}, alpha {alpha:.4g}{origin}"


def _coefficients(run: Run) -> str:
    table = run.summary().drop(columns="statistic", errors="ignore")
    ranking = run.predictor.effects().index
    if 1 < run.predictor.schema.outputs <= 6 and run.estimates.std_err is None:
        table = table["coef"].unstack("class", sort=False).rename_axis(columns=None)
        ranking = ranking.unique("term")
    if len(table) <= _MOST_TERMS:
        return _text(table)
    # The intercept has no rank, which counts as the first.
    shown = np.sort(np.argsort(ranking.get_indexer(table.index), kind="stable")[:_MOST_TERMS])
    rest = f"The {_MOST_TERMS} terms of {len(table):,} that matter most; coefficients.csv has all."
    return f"{_text(table.iloc[shown])}\n{rest}"


def _scores(record: dict[str, Any]) -> str:
    if "baseline" not in record:
        return ", ".join(f"{name} {value:.6g}" for name, value in record["metrics"].items())
    held, rows = record["holdout"]["rows"], {"model": record["metrics"]}
    title = f"Scores on {held:,} held-out rows" if held else "Scores on the training rows"
    trivial = "always the mean" if "rmse" in record["metrics"] else "class shares"
    rows[f"baseline ({trivial})"] = record["baseline"]
    after = []
    if keras := record.get("compare"):
        rows["Keras fit"] = keras["metrics"]
        after.append(
            f"Keras fit reached loss {keras['keras_loss']:.8g} in {keras['epochs']:,} epochs and "
            f"{keras['keras_seconds']:.2f} s; tfregress {keras['loss']:.8g} in "
            f"{keras['seconds']:.2f} s."
        )
    if held:
        title += " (the exported model is then fitted on all rows)"
    return "\n".join([title, score_table(rows), *after])


def _text(table: pd.DataFrame) -> str:
    table = table.rename_axis([None] * table.index.nlevels)
    with pd.option_context("display.unicode.east_asian_width", True, "display.max_colwidth", 40):
        widths = dict.fromkeys(table.columns, 11)
        return table.to_string(float_format="{:.6g}".format, na_rep="-", col_space=widths)

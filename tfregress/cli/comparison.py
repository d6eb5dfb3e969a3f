"""Several models beside each other and the baseline, on the rows of one file."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tfregress.cli.scored import Scored
from tfregress.diagnostics.paired import LEVEL, RowScores, paired_difference
from tfregress.diagnostics.scores import NAMES, baseline_name, main_score, score, target_means
from tfregress.errors import DataError, SettingError, listing
from tfregress.families import family_for
from tfregress.families.saved import Saved
from tfregress.prediction.predictor import Predictor
from tfregress.reports import text
from tfregress.reports.terminal.report import score_table
from tfregress.rows.source import Source
from tfregress.solvers.null import best_constant
from tfregress.tables.columns import loose
from tfregress.terms.basis import primed


def check_comparable(names: Sequence[str], predictors: Sequence[Predictor]) -> None:
    """Refuse models that do not predict the same target, or the same classes."""
    first = predictors[0].schema
    for name, predictor in zip(names, predictors, strict=True):
        other = predictor.schema
        if loose(other.target) != loose(first.target):
            mine, theirs = repr(first.target), repr(other.target)
        elif set(other.labels) != set(first.labels):
            mine, theirs = (
                f"the classes {listing(schema.labels)}" if schema.labels else "a number"
                for schema in (first, other)
            )
        else:
            continue
        raise SettingError(
            f"These models do not compare: {names[0]} predicts {mine}, and {name} {theirs}."
        )


class Comparison:
    """Compares each model with the baseline, and each later model with the first."""

    def __init__(self, names: Sequence[str], models: Sequence[Scored]) -> None:
        first = models[0]
        for name, model in zip(names, models, strict=True):
            if model.targets != first.targets:
                raise DataError(
                    f"{names[0]} and {name} read different targets from the file, in "
                    f"{first.rows:,} and {model.rows:,} rows. Fit both with the same --missing."
                )
        self._names, self._models = primed(["baseline", *names])[1:], models
        predictors = [model.predictor for model in models]
        self._one_family = all(_loss(each) == _loss(predictors[0]) for each in predictors)
        self._baseline, rows = _fit_baseline(predictors[0], first.source, self._one_family)
        self._score = main_score(self._baseline)
        self._baseline_scores = score(self._baseline, rows, first.class_shares).values
        if abs(self._baseline_scores.get("r2", 1)) < 1e-12:
            self._baseline_scores["r2"] = 0.0  # That of the mean, but for rounding.

        parts = {"baseline": RowScores(self._baseline, rows, self._score)}
        for name, model in zip(self._names, models, strict=True):
            parts[name] = RowScores(model.predictor, model.source, self._score)
        pairs = [(name, "baseline") for name in self._names]
        pairs += [(name, self._names[0]) for name in self._names[1:]]
        self._differences = {(a, b): paired_difference(parts[a], parts[b]) for a, b in pairs}

    def to_json(self) -> dict[str, Any]:
        return {
            "rows": self._models[0].rows,
            "models": [
                {"model": name, **model.to_json()}
                for name, model in zip(self._names, self._models, strict=True)
            ],
            "baseline": self._baseline_scores,
            "score": self._score,
            "level": LEVEL,
            "differences": [
                {"model": model, "against": against, **difference._asdict()}
                for (model, against), difference in self._differences.items()
            ],
        }

    def __str__(self) -> str:
        short = primed(["baseline", *(text.cut(name, 24) for name in self._names)])
        labels = dict(zip(["baseline", *self._names], short, strict=True))
        lines = [["", "difference", f"{LEVEL:.0%} interval", ""]]
        for (model, against), (difference, lower, upper) in self._differences.items():
            verdict = "better" if upper < 0 else "worse" if lower > 0 else "unclear"
            interval = f"{text.number(lower, 4)} to {text.number(upper, 4)}"
            pair = f"{labels[model]} - {labels[against]}"
            lines.append([pair, text.number(difference, 4), interval, verdict])
        return (
            f"{self._table(short[1:])}\n"
            f"The baseline is {baseline_name(self._baseline)}, fitted to these rows.\n\n"
            f"Differences in {NAMES[self._score]}, where lower is better\n{text.table(lines)}"
        )

    def _table(self, labels: Sequence[str]) -> str:
        """Tabulate the scores that mean the same for every model."""
        scores = [model.scores for model in self._models]
        shown, rare = set(self._baseline_scores), scores[0].rare_class
        if any(each.rare_class != rare for each in scores):
            shown, rare = shown - {"recall", "precision"}, None
        values = [*(each.values for each in scores), self._baseline_scores]
        rows = {
            label: {name: value for name, value in row.items() if name in shown}
            for label, row in zip([*labels, "baseline"], values, strict=True)
        }
        return score_table(rows, rare, self._baseline.schema.positive, self._models[0].is_network)


def _loss(model: Predictor) -> tuple[dict[str, Any], str | None]:
    """Tell what a model's own score depends on: its family, and any exposure that weights it."""
    return model.family.to_json(), model.schema.exposure if model.family.fits_rates else None


def _fit_baseline(like: Predictor, rows: Source, one_family: bool) -> tuple[Predictor, Source]:
    """Fit an intercept alone, in the models' family or else by least squares.

    Returns:
        That model, and the rows as it sees them.
    """
    schema, family = like.schema, like.family
    rows = rows.map(lambda block: replace(block, numbers=block.numbers[:, :0]))
    if not one_family or isinstance(family, Saved):
        schema = replace(schema, exposure=None, offset=None)
        family, rows = family_for(schema), rows.map(lambda block: replace(block, offset=None))
    fitted = rows.map(family.as_fitted)
    coef, mean = np.zeros_like(like.coef), target_means(fitted, schema)
    # A file without some class, or without any event, would have an infinite intercept.
    mean = mean.clip(1e-12, 1 - 1e-12) if schema.labels else mean
    with np.errstate(divide="ignore"):
        constant = best_constant(family, fitted, mean, bool(schema.offset_columns))
    coef[0] = np.nan_to_num(constant, neginf=-100)
    return Predictor(schema, like.basis, coef, family), rows

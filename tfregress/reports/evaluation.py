"""What `tfregress evaluate` says of one model or of several, as text and as JSON."""

from collections.abc import Sequence
from typing import Any

from tfregress.diagnostics.assessment import Assessment
from tfregress.diagnostics.paired import BASELINE, LEVEL, Difference, PairedComparison
from tfregress.diagnostics.scores import NAMES, baseline_name
from tfregress.reports import text
from tfregress.reports.terminal.report import score_table
from tfregress.terms.basis import primed


def title(rows: int, weights: str | None) -> str:
    if weights is None:
        return f"Scores on {rows:,} rows"
    return f"Scores on {rows:,} rows, weighted by {weights!r}"


def scores_json(model: Assessment) -> dict[str, Any]:
    if model.rare_class is None:
        return {"metrics": model.scores}
    return {"metrics": model.scores, "rare_class": model.rare_class}


def scores_text(model: Assessment, is_network: bool) -> str:
    positive = model.predictor.schema.positive
    return score_table({"model": model.scores}, model.rare_class, positive, is_network)


def comparison_json(comparison: PairedComparison) -> dict[str, Any]:
    return {
        "models": [{"model": name, **scores_json(one)} for name, one in comparison.models.items()],
        "baseline": comparison.baseline.scores,
        "score": comparison.score,
        "level": LEVEL,
        "differences": [
            {"model": name, "against": against, **difference._asdict()}
            for (name, against), difference in comparison.differences.items()
        ],
    }


def comparison_text(comparison: PairedComparison, first_is_network: bool) -> str:
    names = [BASELINE, *comparison.models]
    short = primed([text.cut(name, 24) for name in names])
    labels = dict(zip(names, short, strict=True))
    lines = [["", "difference", f"{LEVEL:.0%} interval", ""]]
    for (name, against), found in comparison.differences.items():
        pair = f"{labels[name]} - {labels[against]}"
        interval = f"{text.number(found.lower, 4)} to {text.number(found.upper, 4)}"
        lines.append([pair, text.number(found.difference, 4), interval, _verdict(found)])
    return (
        f"{_common_scores(comparison, short[1:], first_is_network)}\n"
        f"The baseline is {baseline_name(comparison.baseline.predictor)}, fitted to these rows.\n\n"
        f"Differences in {NAMES[comparison.score]}, where lower is better\n{text.table(lines)}"
    )


def _verdict(difference: Difference) -> str:
    if difference.upper < 0:
        return "better"
    return "worse" if difference.lower > 0 else "unclear"


def _common_scores(
    comparison: PairedComparison, labels: Sequence[str], first_is_network: bool
) -> str:
    """Tabulate the scores that mean the same for every model."""
    models = list(comparison.models.values())
    baseline = comparison.baseline
    shown = set(baseline.scores)
    rare_class = models[0].rare_class
    if any(model.rare_class != rare_class for model in models):
        shown -= {"recall", "precision"}
        rare_class = None
    rows = {
        label: {name: value for name, value in model.scores.items() if name in shown}
        for label, model in zip([*labels, BASELINE], [*models, baseline], strict=True)
    }
    return score_table(rows, rare_class, baseline.predictor.schema.positive, first_is_network)

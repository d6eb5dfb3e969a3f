"""The smooth terms of a model as text. Their coefficients mean nothing one by one."""

from tfregress.reports import text
from tfregress.runs.model import Model


def smooth_rows(run: Model, most: int) -> list[list[str]]:
    """Tabulate the largest, with their degrees of freedom and the size of their effects."""
    swings = run.swings
    rows = (
        [text.cut(label, 64), edf_of(run, label), *(text.number(s, 3) for s in swings[label])]
        for label in sorted(swings, key=lambda label: -swings[label].deviation)[:most]
    )
    return [["", "edf", "sd", "range"], *rows]


def smooth_key(run: Model, scale: str, most: int) -> str:
    count = len(run.swings)
    key = f"The {most} largest of {count:,} smooth terms. " * (count > most) + (
        "edf is the effective degrees of freedom: 1 is about a straight line."
        f" sd and range are those of the term's effect on {scale}."
    )
    if any(term.is_smooth and len(term.columns) > 1 for term in run.predictor.basis.terms):
        key += " They include, as edf does not, whatever a pair does through that column alone."
    return key


def edf_of(run: Model, label: str) -> str:
    """Spell a term's effective degrees of freedom, which gradient descent does not give."""
    return f"{run.estimates.edf[label]:.1f}" if label in run.estimates.edf else "-"

"""The smooth terms of a model as text. Their coefficients mean nothing one by one."""

import math

from tfregress.reports import text
from tfregress.runs.run import Run
from tfregress.statistics.importance import Swing

_MOST_LINES = 12


def smooth_table(run: Run, scale: str) -> str:
    """Tabulate the largest, with their degrees of freedom and the size of their effects."""
    edf, unknown = run.estimates.edf, Swing(math.nan, math.nan)
    swings = {label: run.swings.get(label, unknown) for label in edf}
    leading = sorted(edf, key=lambda label: -swings[label].deviation)[:_MOST_LINES]
    rows = (
        [text.cut(label, 64), f"{edf[label]:.1f}", *(text.number(s, 3) for s in swings[label])]
        for label in leading
    )
    which = f"The {len(leading)} largest of {len(edf):,} smooth terms. " * (len(edf) > len(leading))
    key = (
        f"{which}edf is the effective degrees of freedom: 0 is no effect and 1 about a straight "
        f"line. sd and range are those of the term's effect on {scale}."
    )
    return f"{text.table([['', 'edf', 'sd', 'range'], *rows])}\n{text.wrap(key)}"

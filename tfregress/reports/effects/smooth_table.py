"""The smooth terms of a model as text. Their coefficients mean nothing one by one."""

import numpy as np

from tfregress.diagnostics.smooth_terms import smooths_of
from tfregress.reports import text
from tfregress.runs.model import Model


class SmoothTable:
    """A row for each smooth term, which stands in for its coefficients.

    Attributes:
        replaced: Masks those coefficients.
    """

    def __init__(self, model: Model) -> None:
        self._model = model
        self._terms = []
        self.replaced = np.zeros(model.predictor.basis.size, bool)
        for span, term in smooths_of(model.predictor.basis):
            self._terms.append(term)
            self.replaced[span] = True

    def __len__(self) -> int:
        return len(self._model.effect_sizes)

    def rows(self, most: int) -> list[list[str]]:
        """Tabulate the largest, with their degrees of freedom and the size of their effects."""
        sizes = self._model.effect_sizes
        rows = (
            [text.cut(label, 64), self.edf(label), *(text.number(size, 3) for size in sizes[label])]
            for label in sorted(sizes, key=lambda label: -sizes[label].deviation)[:most]
        )
        return [["", "edf", "sd", "range"], *rows]

    def key(self, scale: str, most: int) -> str:
        key = (
            "edf is the effective degrees of freedom: 1 is about a straight line."
            f" sd and range are those of the term's effect on {scale}."
        )
        if len(self) > most:
            key = f"The {most} largest of {len(self):,} smooth terms. {key}"
        if any(len(term.columns) > 1 for term in self._terms):
            key += " They include, as edf does not, whatever a pair does through that column alone."
        return key

    def largest_of(self, column: str) -> str | None:
        """Return the label of a column's largest smooth term, if it has any."""
        sizes = self._model.effect_sizes
        labels = [term.label for term in self._terms if column in term.columns]
        return max(labels, key=lambda label: sizes.get(label, (0,)), default=None)

    def edf(self, label: str) -> str:
        """Spell a term's effective degrees of freedom, which gradient descent does not give."""
        known = self._model.estimates.edf
        return f"{known[label]:.1f}" if label in known else "-"

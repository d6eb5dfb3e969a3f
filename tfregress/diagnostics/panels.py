"""A model's coefficients, grouped by the columns whose effect they make up.

A reader wants to see what a column does, however many terms it takes. So a spline and its
indicators are one panel, and the one term that holds all the plain numbers is a panel for each.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from tfregress.diagnostics.importance import variances
from tfregress.diagnostics.smooth_terms import EffectSize, smooths_of
from tfregress.prediction.predictor import Predictor
from tfregress.terms.axes import Axis, Values
from tfregress.terms.basis import Basis
from tfregress.terms.indicator import Indicator
from tfregress.terms.poly import Poly
from tfregress.terms.product import Product
from tfregress.terms.season import Season
from tfregress.terms.smooth import Smooth
from tfregress.terms.term import Term

_MOST_SPIKES = 300


@dataclass
class Panel:
    """The coefficients that involve one or two columns, and no others.

    Attributes:
        columns: The numeric ones first.
        cycle: `"year"`, `"week"` or `"day"` for a season, which has a panel of its own.
        terms: The terms that have those coefficients, by label.
        smooths: The smooth ones among them.
    """

    columns: tuple[str, ...]
    cycle: str = ""
    terms: dict[str, Term] = field(default_factory=dict)
    smooths: dict[str, Smooth] = field(default_factory=dict)
    positions: list[int] = field(default_factory=list)

    @property
    def key(self) -> str:
        return repr((*self.columns, self.cycle))

    @property
    def titles(self) -> list[str]:
        """Name its terms, smooths first. A polynomial of several columns goes by the columns."""
        titles = [term.title for term in self.smooths.values()]
        for label, term in self.terms.items():
            is_wide_polynomial = isinstance(term, Poly) and len(term.columns) > 1
            if label not in self.smooths and not is_wide_polynomial:
                titles.append(label)
        return titles or [":".join(self.columns)]

    @property
    def is_product(self) -> bool:
        return len(self.columns) > 1 and any(map(multiplies, self.terms.values()))

    def local(self, values: np.ndarray) -> np.ndarray:
        """Put a season's dates in local time, in which it is drawn. Other values stay."""
        term = next(iter(self.smooths.values()), None)
        return term.local(values).round(10) if isinstance(term, Season) else values

    def spikes(self, low: float, high: float) -> list[float]:
        """List the values that have an effect of their own, with shrunk ones within a range."""
        indicators = (term for term in self.terms.values() if isinstance(term, Indicator))
        spikes = {term.value for term in indicators if term.value is not None}
        for axis in self._axes(self.columns[0]):
            if isinstance(axis, Values):
                within = axis.values[(low <= axis.values) & (axis.values <= high)]
                spikes |= set(within[:: len(within) // _MOST_SPIKES + 1].tolist())
        return sorted(spikes)

    def level_values(self, column: str) -> np.ndarray | None:
        """Return a numeric column's values, if its smooth terms take them only as levels."""
        levels = [axis for axis in self._axes(column) if isinstance(axis, Values)]
        return levels[0].values if 0 < len(levels) == len(self._axes(column)) else None

    def _axes(self, column: str) -> list[Axis]:
        return [term.axes[list(term.columns).index(column)] for term in self.smooths.values()]


def multiplies(term: Term) -> bool:
    """Tell a fixed product, which leaves its factors' own terms with no meaning by themselves."""
    return isinstance(term, Product | Poly)


def panels_of(predictor: Predictor, sizes: Mapping[str, EffectSize]) -> list[Panel]:
    """List the panels, by the variance that they would add if no two values were correlated."""
    panels: dict[tuple[frozenset[str], str], Panel] = {}
    smooths = {span.start: term for span, term in smooths_of(predictor.basis) if term.size}
    for position, label, term, columns in _coefficients(predictor.basis):
        cycle = term.cycle if isinstance(term, Season) else ""
        if len(columns) <= 2:
            panel = panels.setdefault((frozenset(columns), cycle), Panel(tuple(columns), cycle))
            panel.terms[label] = term
            if position in smooths:
                panel.smooths[label] = smooths[position]
            panel.positions.append(position)
        if len(columns) > 1 and multiplies(term):
            for name in columns:
                panels.setdefault((frozenset([name]), ""), Panel((name,)))
    added = variances(predictor.basis, predictor.coef, sizes)
    return sorted(panels.values(), key=lambda panel: -added[panel.positions].sum())


def _coefficients(basis: Basis) -> Iterator[tuple[int, str, Term, list[str]]]:
    """Yield each coefficient's position, the label of its part, its term and its columns."""
    labels = (label for label, span in basis.parts.items() for _ in range(span.stop - span.start))
    for span, term in basis.placed():
        powers = term.powers.sorted_indices()
        starts, used = powers.indptr.tolist(), powers.indices.tolist()
        for at in range(term.size):
            own = (term.columns[column] for column in used[starts[at] : starts[at + 1]])
            yield span.start + at, next(labels), term, list(dict.fromkeys(own))


def borrowed(basis: Basis, panel: Panel) -> np.ndarray:
    """Return the positions of the fixed products of a panel's columns with other columns."""
    inside = np.isin(np.arange(len(basis.columns)), [basis.columns[n] for n in panel.columns])
    crosses = (basis.powers @ inside > 0) & (basis.powers @ ~inside > 0)
    for span, term in basis.placed():
        crosses[span] &= multiplies(term) and not panel.cycle
    return np.flatnonzero(crosses)

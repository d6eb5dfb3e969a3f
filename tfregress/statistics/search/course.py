"""The course of the search: fit each column alone, and add what the residuals still show.

It works on a sample of the training rows, and its only result is the text of a formula.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from tfregress.families import Family
from tfregress.rows.block import Block, dense
from tfregress.rows.runtime import Arrays
from tfregress.rows.sample import sample
from tfregress.rows.source import Source
from tfregress.statistics.search.columns import features_of
from tfregress.statistics.search.pairs import best_pairs
from tfregress.statistics.search.trial import Trial
from tfregress.tables.schema import Schema
from tfregress.terms.grammar import Factor, Name
from tfregress.terms.spline import KNOTS

_MOST_ROWS = 50_000
# Past this many numeric columns times outputs, splines would take too long.
_MOST_CURVES = 600
# The coefficients that the splines of single columns share, and those that the pairs share.
_FOR_CURVES, _FOR_PAIRS = 600, 800
_MOST_PAIRED, _MOST_PAIRS = 24, 16
# Gains in log-likelihood. Chance seldom gives a clear one, and one that is worth a term is also
# at least a share of the rows.
_CLEAR, _WORTH_A_TERM, _PER_ROW = 5.0, 0.5, 3e-4


def choose_formula(
    source: Source, schema: Schema, family: Family, counts: bool, free_link: bool
) -> str:
    """Return a formula. The chief searches, and every worker gets its result.

    Args:
        counts: Whether the weights count rows.
        free_link: Whether the formula may give a numeric target a log link.
    """
    if len(schema.number_names) * family.outputs > _MOST_CURVES:
        return f"{Factor.bare(schema.target)} ~ ."
    rows = sample(source, _MOST_ROWS // (5 if family.kink else family.outputs)).weighted_rows()
    rows = replace(rows, numbers=dense(rows.numbers).astype(np.float64))
    (lowest,) = source.fold(lambda b: (b.target.min(where=b.weight > 0, initial=1),), min)
    # A sample may have missed the zeros that rule out a log.
    free_link = free_link and lowest >= 0 and (lowest > 0) == (rows.target.min() > 0)
    search = _Search(rows, rows.weight.sum() if counts else len(rows), schema, family)

    def formula() -> Arrays:
        return () if source.runtime.team.rank else (search.formula(free_link),)

    return str(source.runtime.team.share(formula)[0][0])


@dataclass
class _Search:
    rows: Block
    count: float
    schema: Schema
    family: Family

    def __post_init__(self) -> None:
        features = features_of(self.rows, self.schema)
        curves = sum(one.is_curve for one in features) * self.family.outputs
        knots = np.clip(
            min(_FOR_CURVES / max(curves, 1), 2 * self.count**0.5), 5, KNOTS["curve"][0]
        )
        self.alone = {one: one.terms(int(knots)) for one in features}

    def formula(self, free_link: bool) -> str:
        if not self.alone:
            return f"{Factor.bare(self.schema.target)} ~ ."
        singles = list(itertools.chain(*self.alone.values()))
        trials = [Trial.of(self.rows, self.count, self.schema, self.family, singles)]
        if free_link and np.ptp(self.rows.target):
            logged = trials[0].with_log_link()
            ratio = logged.squared_error / max(trials[0].squared_error, 1e-300)
            trials = trials if ratio > 0.98 else [*trials, logged]
        found = [dict(self._more(trial)) for trial in trials]
        # A log link can stand in for missing pairs, so with those the identity gets another chance.
        chosen = 0 if trials[0].squared_error < 0.85 * trials[-1].squared_error else -1
        trial, more = trials[chosen], found[chosen]
        kept = [factor for factor in singles if trial.edf(factor) > 0.05]
        if not self._is_plain(trial, more):
            kept += more
        else:
            kept = self._straightened(trial, kept)
        kept = kept or [max(singles, key=trial.edf)]
        return f"{Factor(trial.left, (Name(self.schema.target),))} ~ {' + '.join(map(str, kept))}"

    def _more(self, trial: Trial) -> Iterator[tuple[Factor, float]]:
        """Yield the terms that the residuals call for, each with its gain over chance."""
        residuals, least = trial.residuals, max(_WORTH_A_TERM, _PER_ROW * len(self.rows))
        for one in self.alone:
            for factor, cells, chance in one.exceptions():
                if (gain := residuals.gain(cells) - chance) > least and not residuals.separates(
                    cells
                ):
                    residuals.absorb(cells)
                    yield factor, gain

        ranked = sorted(self.alone, key=lambda one: -trial.variance(self.alone[one][0]))
        paired = [one for one in self.alone if one in ranked[:_MOST_PAIRED] and one.distinct > 1]
        chance, left, taken = math.log1p(math.comb(len(paired), 2)), _FOR_PAIRS, 0
        edf = {one: trial.edf(self.alone[one][0]) for one in paired}
        for pair in best_pairs(edf, residuals, least):
            factor, size = pair.term(left // self.family.outputs)
            if (size := size * self.family.outputs) <= left:
                residuals.absorb(pair.cells)
                yield factor, pair.gain - chance
                left, taken = left - size, taken + 1
            if taken == _MOST_PAIRS or left < 25:
                return

    def _is_plain(self, trial: Trial, more: dict[Factor, float]) -> bool:
        """Tell whether nothing shows clearly that straight lines will not do."""
        splines = [terms[0] for one, terms in self.alone.items() if one.is_curve]
        bends = (trial.evidence(spline, beyond_line=True) / 2 for spline in splines)
        return all(gain < _CLEAR for gain in itertools.chain(more.values(), bends))

    def _straightened(self, trial: Trial, kept: list[Factor]) -> list[Factor]:
        """Give each number with a clear effect a plain slope, unless under a log link."""
        lines = {
            terms[0] for one, terms in self.alone.items() if one.name not in self.schema.levels
        }
        if trial.left or self.family.link == "log":
            lines = set()
        evidence = {factor: trial.evidence(factor) / 2 for factor in kept}
        if sum(evidence.values()) < _CLEAR:
            return []
        return [
            Factor.bare(*factor.columns)
            if factor in lines and evidence[factor] > _CLEAR
            else factor
            for factor in kept
        ]

"""Forward selection: fit each column alone, and add the terms that the residuals call for.

It works on a sample of the training rows, and its only result is the text of a formula.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tfregress.families import Family
from tfregress.formula.grammar import Factor, Name
from tfregress.rows.block import Block
from tfregress.rows.schema import Schema
from tfregress.rows.source import Source
from tfregress.rows.weights import Weights
from tfregress.selection.candidates import Feature, features_of
from tfregress.selection.pairs import best_pairs
from tfregress.selection.sampling import search_sample
from tfregress.selection.screening import Screen, screen_columns
from tfregress.selection.trial_fit import Trial, WorkingResiduals
from tfregress.tables.columns import Kind
from tfregress.terms.spline import KNOTS

_MOST_ROWS = 50_000
# Past this many numeric columns times outputs, splines would take too long.
_MOST_CURVES = 600
# The coefficients that the splines of single columns share, and those that the pairs share.
_FOR_CURVES, _FOR_PAIRS = 600, 800
_MOST_PAIRED, _MOST_PAIRS = 24, 16
# Gains in log-likelihood. Chance seldom gives one over `_CLEAR`. A term is added if its gain is
# over `_WORTH_A_TERM`, and over `_PER_ROW` for each row.
_CLEAR, _WORTH_A_TERM, _PER_ROW = 5.0, 0.5, 3e-4
# A pair is likely to be real if it gains this much more than the best of so many would by chance.
_LIKELY = 1.0
# A log link must have at most this share of the identity's squared error.
_LOG_WINS = 0.95
# A column's term is dropped if it has fewer effective degrees of freedom than this.
_LEAST_EDF = 0.05


def choose_formula(
    source: Source, schema: Schema, family: Family, weights: Weights, free_link: bool
) -> str:
    """Return a formula. The chief searches, and every worker gets its result.

    Args:
        source: The rows, with `weights` applied.
        free_link: Whether the formula may give a numeric target a log link.
    """
    if len(schema.number_names) * family.outputs > _MOST_CURVES:
        return f"{Factor.bare(schema.target)} ~ ."
    most = _MOST_ROWS // (5 if family.kink else family.outputs)
    rows, count = search_sample(source, schema, weights, most)
    free_link = free_link and _allows_log_link(source, rows)
    screen = screen_columns(source, schema, family, weights, free_link)
    search = _Search(rows, count, schema, family, screen)
    (formula,) = source.once(lambda: (search.formula(free_link),))
    return str(formula)


def _allows_log_link(source: Source, rows: Block) -> bool:
    """The target must vary and never be negative, and the sample must not have missed its zeros."""
    (lowest,) = source.fold(lambda b: (b.target.min(where=b.weight > 0, initial=1),), min)
    return bool(lowest >= 0 and np.ptp(rows.target) and (lowest > 0) == (rows.target.min() > 0))


@dataclass
class _Search:
    """A search of some `rows`, which stand for `count` observations.

    Attributes:
        alone: For each column that varies, the terms of its effect alone, the main one first.
    """

    rows: Block
    count: float
    schema: Schema
    family: Family
    screen: Screen

    def __post_init__(self) -> None:
        features = features_of(self.rows, self.schema)
        curves = (
            sum(one.is_curve and self.screen.passes(one) for one in features) * self.family.outputs
        )
        knots = min(_FOR_CURVES / max(curves, 1), 2 * self.count**0.5, KNOTS["curve"][0])
        self.alone = {one: self.screen.terms(one, max(int(knots), 5)) for one in features}
        self.singles = list(itertools.chain(*self.alone.values()))

    def formula(self, free_link: bool) -> str:
        if not self.singles:
            return f"{Factor.bare(self.schema.target)} ~ ."
        trial = self._trial(self.singles)
        if free_link:
            trial, more = self._linked(trial)
        else:
            more = self._more(trial)
        kept = [factor for factor in self.singles if trial.edf(factor) > _LEAST_EDF]
        if self._is_plain(trial, more):
            kept = self._straightened(trial, kept)
        else:
            kept += more
        right = " + ".join(map(str, kept or [max(self.singles, key=trial.edf)]))
        return f"{Factor(trial.left, (Name(self.schema.target),))} ~ {right}"

    def _trial(self, factors: Sequence[Factor]) -> Trial:
        return Trial.of(self.rows, self.count, self.schema, self.family, factors)

    def _linked(self, plain: Trial) -> tuple[Trial, dict[Factor, float]]:
        """Choose between the identity and a log link, and return the further terms for that."""

        def ratio(logged: Trial, plain: Trial) -> float:
            return logged.squared_error / max(plain.squared_error, 1e-300)

        logged = plain.with_log_link()
        alone = ratio(logged, plain)
        for_plain = self._more(plain)
        if alone > 1.1:
            return plain, for_plain
        for_log = self._more(logged)
        verdict = ratio(logged, plain)  # Both have now absorbed their further terms.
        # A link and pairs can stand in for each other. If the pairs tip the scales, fit both.
        if (verdict < _LOG_WINS) != (alone < _LOG_WINS):
            rival = self._trial([*self.singles, *for_log]).with_log_link()
            verdict = ratio(rival, self._trial([*self.singles, *for_plain]))
        return (logged, for_log) if verdict < _LOG_WINS else (plain, for_plain)

    def _more(self, trial: Trial) -> dict[Factor, float]:
        """Return the terms that the residuals call for, each with its gain over chance."""
        least = max(_WORTH_A_TERM, _PER_ROW * len(self.rows))
        exceptions = dict(self._exceptions(trial.residuals, least))
        pairs = dict(self._pairs(trial, least))
        # Doubtful pairs help only in a table whose columns clearly interact.
        likely = {factor: gain for factor, gain in pairs.items() if gain > _LIKELY}
        return exceptions | (pairs if sum(likely.values()) > _CLEAR else likely)

    def _exceptions(
        self, residuals: WorkingResiduals, least: float
    ) -> Iterator[tuple[Factor, float]]:
        for factor, cells, chance in itertools.chain(*map(Feature.exceptions, self.alone)):
            gain = residuals.gain(cells) - chance
            if gain > least and not residuals.separates(cells):
                residuals.absorb(cells)
                yield factor, gain

    def _pairs(self, trial: Trial, least: float) -> Iterator[tuple[Factor, float]]:
        """Pair the columns that matter most, until the pairs have used up their coefficients."""
        ranked = sorted(self.alone, key=lambda one: -sum(map(trial.variance, self.alone[one][:1])))
        paired = [one for one in self.alone if one in ranked[:_MOST_PAIRED] and one.distinct > 1]
        chance = math.log1p(math.comb(len(paired), 2))
        left, taken = _FOR_PAIRS, 0
        edf = {one: sum(map(trial.edf, self.alone[one][:1])) for one in paired}
        for pair in best_pairs(edf, trial.residuals, least):
            factor, size = pair.term(left // self.family.outputs)
            size *= self.family.outputs
            if size <= left:
                trial.residuals.absorb(pair.cells)
                yield factor, pair.gain - chance
                left -= size
                taken += 1
            if taken == _MOST_PAIRS or left < 25:
                return

    def _is_plain(self, trial: Trial, more: dict[Factor, float]) -> bool:
        """Tell whether nothing shows clearly that straight lines will not do."""
        curves = [one for one in self.alone if one.is_curve and self.screen.passes(one)]
        splines = {self.alone[one][0]: one for one in curves}
        bend = max((trial.evidence(spline, beyond_line=True) / 2 for spline in splines), default=0)
        if bend > 10 * _CLEAR or max(more.values(), default=0) > _CLEAR:
            return False
        if bend < _CLEAR or trial.left:
            return bend < _CLEAR
        # Uneven noise can pass for a bend in that test, but not in a straight fit's residuals.
        lines = [Factor.bare(*one.columns) if one in splines else one for one in self.singles]
        residuals = self._trial(lines).residuals
        return all(residuals.gain(one.bins // 4) < _CLEAR / 2 for one in splines.values())

    def _straightened(self, trial: Trial, kept: list[Factor]) -> list[Factor]:
        """Give each number with a clear effect a plain slope, unless under a log link."""
        evidence = {factor: trial.evidence(factor) / 2 for factor in kept}
        if sum(evidence.values()) < _CLEAR:
            return []
        if trial.left or self.family.link == "log":
            return kept
        lines = {own[0] for one, own in self.alone.items() if own and one.kind != Kind.CATEGORY}
        clear = {factor for factor in lines if evidence.get(factor, 0) > _CLEAR}
        return [Factor.bare(*factor.columns) if factor in clear else factor for factor in kept]

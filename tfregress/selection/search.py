"""The automatic formula: propose a few candidates, and keep the best on unseen rows.

The candidates are straight lines, a curve for each column, and those curves with the terms that
their residuals call for. Each may have a log link, and each season may be left out. The search
works on a sample of the training rows, and its only result is the text of a formula.
"""

import itertools
import math
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

import numpy as np

from tfregress.families import Family
from tfregress.formula.grammar import Factor
from tfregress.rows.block import Block, dense
from tfregress.rows.copies import find_copies
from tfregress.rows.schema import Schema
from tfregress.rows.source import Source
from tfregress.rows.weights import Weights
from tfregress.selection.candidates import Feature, features_of
from tfregress.selection.forward import forward_selected
from tfregress.selection.judge import Judge, has_plenty, random_folds
from tfregress.selection.pairs import best_pairs
from tfregress.selection.sampling import search_sample
from tfregress.selection.screening import Screen, screen_columns
from tfregress.selection.trial_fit import Candidate, Sample, Trial, WorkingResiduals
from tfregress.tables.columns import Kind
from tfregress.terms.spline import KNOTS

_MOST_ROWS, _MOST_CELLS = 50_000, 2**25
# Columns are selected first if each has fewer rows than this, or if their curves for all classes
# would be more than that. A numeric target counts as two classes.
_ROWS_A_COLUMN, _MOST_CURVES = 5, 600
# The coefficients that the splines of single columns share, and those that the pairs share.
_FOR_CURVES, _FOR_PAIRS = 600, 800
_MOST_PAIRED, _MOST_PAIRS = 24, 16
# A term is proposed if its gain in log-likelihood is over this, and over so much for each row.
_WORTH_A_TERM, _PER_ROW = 0.5, 3e-4
# A pair is likely to be real if it gains this much more than the best of so many would by chance.
# Columns clearly interact if those gains add up to the second number.
_LIKELY, _CLEAR = 1.0, 5.0
# A link is given up before its pairs are sought if its error is this many times the other's.
_FAR_BEHIND = 1.05
# A term with fewer effective degrees of freedom than the first is dropped. A line with more than
# the second is hardly shrunk, and is written as a plain slope.
_LEAST_EDF, _UNSHRUNK = 0.05, 0.9
_LINE = (("k", 2),)


def choose_formula(
    source: Source,
    schema: Schema,
    family: Family,
    weights: Weights,
    free_link: bool,
    for_new_groups: bool,
) -> str:
    """Return a formula. The chief searches, and every worker gets its result.

    Args:
        source: The rows, with `weights` applied.
        free_link: Whether the formula may give a numeric target a log link.
        for_new_groups: Whether the rows carry groups that the user gave.
    """
    numbers = len(schema.number_names)
    room = _MOST_CELLS // max(numbers, 1)
    if room < _ROWS_A_COLUMN * numbers and room < source.count_rows():
        return f"{Factor.bare(schema.target)} ~ ."  # No sample that fits could judge the columns.
    most = min(_MOST_ROWS // (5 if family.kink else family.outputs), room)
    rows, count = search_sample(source, schema, weights, most)
    free_link = free_link and _allows_log_link(source, rows)
    screen = screen_columns(source, schema, family, weights, free_link)
    flags = _flags(source, rows, schema)

    def search() -> tuple[str]:
        sample = Sample(_uncounted(rows, weights, most), count, schema, family, for_new_groups)
        return (_Search(_without_copies(sample), screen, flags).formula(free_link),)

    return str(source.once(search)[0])


def _allows_log_link(source: Source, rows: Block) -> bool:
    """The target must vary and never be negative, and the sample must not have missed its zeros."""
    (lowest,) = source.fold(lambda b: (b.target.min(where=b.weight > 0, initial=1),), min)
    return bool(lowest >= 0 and np.ptp(rows.target) and (lowest > 0) == (rows.target.min() > 0))


def _flags(source: Source, rows: Block, schema: Schema) -> set[str]:
    """Name the numbers that take just two whole values, in the sample and in all other rows."""
    low, high = np.fmin.reduce(rows.numbers), np.fmax.reduce(rows.numbers)
    has_more = ((low < rows.numbers) & (rows.numbers < high)).any(axis=0)
    at = np.flatnonzero(~has_more & (low == np.floor(low)) & (high == np.floor(high)))
    if not len(at):
        return set()

    def others(block: Block) -> tuple[np.ndarray]:
        cells = dense(block.numbers[:, at])[block.weight > 0]
        return (np.sum((cells != low[at]) & (cells != high[at]) & ~np.isnan(cells), axis=0),)

    return {schema.number_names[one] for one in at[source.fold(others)[0] == 0]}


def _uncounted(rows: Block, weights: Weights, most: int) -> Block:
    """Repeat a row that counts many observations, so that a fold can hold out some of them."""
    if not weights.counts:
        return rows
    counts = rows.weight / weights.each(rows)
    repeats = np.ceil(counts * min(most / counts.sum(), 1)).astype(np.intp)
    return rows.reweighted(1 / repeats).take(np.arange(len(rows)).repeat(repeats))


def _without_copies(sample: Sample) -> Sample:
    """Merge the copies of a row into one observation, since they are no evidence for each other."""
    rows = sample.rows
    copies = find_copies(Source.of_block(rows), len(sample.schema.labels), len(rows), parts=2)
    if copies is None:
        return sample
    groups = np.concatenate(copies.groups)
    groups = np.where(copies.sizes[groups] > 0, groups, -1 - np.arange(len(rows)))
    _, firsts, places = np.unique(groups, return_index=True, return_inverse=True)
    merged = replace(rows, weight=np.bincount(places, rows.weight)[places]).take(np.sort(firsts))
    return replace(sample, rows=merged, count=min(sample.count, len(merged)))


class _Search:
    """The candidates for a sample.

    Attributes:
        alone: For each column that may matter, the terms of its effect alone, the main one first.
        only_lines: Whether so many columns matter that the rows can bear nothing but slopes.
    """

    def __init__(self, sample: Sample, screen: Screen, flags: set[str]) -> None:
        self.sample = sample
        self.only_lines = False
        features = features_of(sample.rows, sample.schema, flags)
        curves = {one for one in features if one.is_curve and screen.passes(one)}
        is_wide = len(sample.rows) < _ROWS_A_COLUMN * len(features)
        if is_wide or len(curves) * max(sample.family.outputs, 2) > _MOST_CURVES:
            features, self.only_lines = self._selected(features)
        splines = len(curves.intersection(features)) * sample.family.outputs
        knots = min(_FOR_CURVES / max(splines, 1), 2 * sample.count**0.5, KNOTS["curve"][0])
        self.alone = {one: screen.terms(one, max(int(knots), 5)) for one in features}

    def _selected(self, features: list[Feature]) -> tuple[list[Feature], bool]:
        """Keep the dates, and the columns that forward selection takes. A formula needs one."""
        sample, folds = self.sample, random_folds(self.sample, 5)
        if not folds:
            return features[:1], False
        taken, are_weak = forward_selected(features, sample.rows, len(sample.schema.labels), folds)
        kept = [one for one in features if one in taken or one.kind == Kind.DATE]
        return kept or features[:1], are_weak

    def formula(self, free_link: bool) -> str:
        sample = self.sample
        singles = tuple(itertools.chain(*self.alone.values()))
        if not singles:
            return f"{Factor.bare(sample.schema.target)} ~ ."
        if self.only_lines:
            plain = _straightened(Candidate("", singles), sample.schema.names)
            return self._tidied(plain).text(sample.schema.target)
        judge = Judge(sample, sample.fit(Candidate("", singles)), free_link)

        # 1. Each column alone, under each link, with the seasons that help.
        links = [""]
        if free_link:
            links.append("log" if sample.rows.target.min() > 0 else "poisson")
        curved = [Candidate(left, singles) for left in links]
        if judge.forecasts:
            curved = [self._for_forecasts(one, judge) for one in curved]
        plain = _straightened(curved[0], sample.schema.names)
        if free_link:
            least = min(map(judge.loss, curved))
            curved = [one for one in curved if judge.loss(one) <= _FAR_BEHIND * least]

        # 2. The terms that their residuals call for. Plenty of rows leave no doubt about those.
        richer = [one for one in map(self._richer, curved) if one is not None]
        if len(richer) == len(curved) and has_plenty(sample) and not judge.forecasts:
            return judge.best(richer).text(sample.schema.target)

        # 3. The simplest that is as good as any.
        best = judge.best([plain, *curved, *richer])
        if best not in richer:
            best = self._tidied(best)
        return best.text(sample.schema.target)

    def _for_forecasts(self, candidate: Candidate, judge: Judge) -> Candidate:
        """Straighten the trend if that is no worse, and drop a season that may only mimic it."""
        straight = _straightened(candidate, self.sample.schema.date_names)
        options = [straight, candidate]
        for season in [one for one in candidate.factors if one.function == "season"]:
            without = [
                option._replace(factors=tuple(one for one in option.factors if one != season))
                for option in options
            ]
            if judge.best([*without, *options]) in without:
                options = without
        return judge.best(options)

    def _tidied(self, candidate: Candidate) -> Candidate:
        """Drop the terms that have shrunk away, and write clear lines as plain slopes.

        Under a log link a line stays a spline, whose effect has limits.
        """
        trial = self.sample.fit(candidate)
        family = trial.problem.family
        clear = _UNSHRUNK * max(family.outputs - 1, 1)
        is_logged = bool(candidate.left) or family.link == "log"
        factors = []
        for one in self._alive(trial) or [max(candidate.factors, key=trial.edf)]:
            is_slope = one.options == _LINE and trial.edf(one) > clear and not is_logged
            factors.append(Factor.bare(*one.columns) if is_slope else one)
        return candidate._replace(factors=tuple(factors))

    @staticmethod
    def _alive(trial: Trial) -> list[Factor]:
        return [one for one in trial.candidate.factors if trial.edf(one) > _LEAST_EDF]

    def _richer(self, candidate: Candidate) -> Candidate | None:
        """Add the terms that a candidate's residuals call for, if there are any."""
        trial = self.sample.fit(candidate)
        residuals = trial.residuals()
        least = max(_WORTH_A_TERM, _PER_ROW * len(self.sample.rows))
        more = [*_exceptions(self.alone, residuals, least)]
        pairs = dict(self._pairs(trial, residuals, least))
        # The folds cannot expose a pair that all their rows chose by chance.
        likely = {factor: gain for factor, gain in pairs.items() if gain > _LIKELY}
        more += pairs if sum(likely.values()) > _CLEAR else likely
        return candidate._replace(factors=(*self._alive(trial), *more)) if more else None

    def _pairs(
        self, trial: Trial, residuals: WorkingResiduals, least: float
    ) -> Iterator[tuple[Factor, float]]:
        """Pair the columns that matter most, and give each pair's gain over chance."""
        own = {one.columns[0]: [one] for one in reversed(trial.candidate.factors)}
        main = {one: own.get(one.name, []) for one in self.alone if not one.is_monotone}
        ranked = sorted(main, key=lambda one: -sum(map(trial.variance, main[one])))
        paired = [one for one in main if one in ranked[:_MOST_PAIRED] and one.distinct > 1]
        edf = {one: sum(map(trial.edf, main[one])) for one in paired}
        chance = math.log1p(math.comb(len(paired), 2))
        left, taken, outputs = _FOR_PAIRS, 0, self.sample.family.outputs
        for pair in best_pairs(edf, residuals, least):
            factor, size = pair.term(left // outputs)
            if size * outputs <= left:
                residuals.absorb(pair.cells)
                yield factor, pair.gain - chance
                left -= size * outputs
                taken += 1
            if taken == _MOST_PAIRS or left < 25:
                return


def _exceptions(
    features: Iterable[Feature], residuals: WorkingResiduals, least: float
) -> Iterator[Factor]:
    for factor, cells, chance in itertools.chain(*map(Feature.exceptions, features)):
        if residuals.gain(cells) - chance > least and not residuals.separates(cells):
            residuals.absorb(cells)
            yield factor


def _straightened(candidate: Candidate, names: Collection[str]) -> Candidate:
    """Turn some columns' curves into splines of two knots, which are lines with a penalty."""
    factors = (
        one._replace(options=_LINE) if one.function == "s" and one.columns[0] in names else one
        for one in candidate.factors
    )
    return candidate._replace(factors=tuple(factors))

"""Which numbers of a large table need a spline, which a slope, and which no term of their own.

The time to fit splines grows with the square of their number. So a rough additive model comes
first, fitted by backfitting: a slope for every number, and an effect for each bin of the columns
whose residuals show a bend. The slopes that it does not need are then eliminated, weakest first.
Both tests control the false discovery rate, so they grow lenient where most columns matter.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from tfregress.families import Family, Poisson
from tfregress.formula.grammar import Factor
from tfregress.rows.block import Block
from tfregress.rows.runtime import Arrays
from tfregress.rows.schema import Schema
from tfregress.rows.source import Source
from tfregress.rows.weights import Weights
from tfregress.selection.candidates import BINS, Feature
from tfregress.selection.sampling import search_sample
from tfregress.solvers.null import best_constant

_MOST_ROWS, _MOST_CELLS = 50_000, 2**25
# Below this many rows times outputs times numbers squared, splines for all are quick enough.
_QUICK = 5e6
# With fewer rows than this for each number, a weak effect cannot be told from none.
_ROWS_A_NUMBER = 20
_ROUNDS = 3
# The false discovery rates of bends and of slopes. A needless slope costs far less time.
_FALSE_BENDS, _FALSE_SLOPES = 0.07, 0.4
# Under a log link, a number with a value this many deviations from its mean gets no plain slope.
_WILD = 8.0


@dataclass(frozen=True)
class Screen:
    """The numbers that need no spline. Any of them may still matter in a pair.

    Attributes:
        straight: The names of those that need only a slope.
        idle: The names of those that show no effect alone.
    """

    straight: frozenset[str] = frozenset()
    idle: frozenset[str] = frozenset()

    def passes(self, feature: Feature) -> bool:
        """Tell whether a column keeps its smooth terms."""
        return feature.name not in self.straight and feature.name not in self.idle

    def terms(self, feature: Feature, knots: int) -> list[Factor]:
        """Return what is left of `feature.terms(knots)`: all of them, a slope, or none."""
        if self.passes(feature):
            return feature.terms(knots)
        return [Factor.bare(feature.name)] if feature.name in self.straight else []


def screen_columns(
    source: Source, schema: Schema, family: Family, weights: Weights, free_link: bool
) -> Screen:
    """Screen the numbers, if there are many rows and columns. Every worker gets the result.

    Args:
        source: The rows, with `weights` applied.
        free_link: Whether the formula may have a log link. A column then gets what either needs.
    """
    names = np.array(schema.number_names, object)
    most = min(_MOST_ROWS, _MOST_CELLS // max(len(names), 1))
    size = min(source.count_rows(), most)
    if size * family.outputs * len(names) ** 2 < _QUICK or size < _ROWS_A_NUMBER * len(names):
        return Screen()
    rows, count = search_sample(source, schema, weights, most)

    def masks() -> Arrays:
        columns = _Columns.of(rows, schema)
        fits = [_RoughFit(columns, rows, count, family)]
        if free_link and rows.target.min() > 0:
            logs = replace(rows, target=np.log(rows.target))
            fits.append(_RoughFit(columns, logs, count, family))
        elif free_link:
            fits.append(_RoughFit(columns, rows, count, Poisson()))
        bent, sloped = np.any([fit.needs() for fit in fits], axis=0)
        if free_link or family.link == "log":
            bent |= sloped & (np.abs(columns.lines[1:]).max(axis=1) > _WILD)
        return sloped & ~bent, ~sloped & ~bent

    straight, idle = source.once(masks)
    if idle.all():  # The search needs some term to start from.
        straight[0], idle[0] = True, False
    return Screen(frozenset(names[straight]), frozenset(names[idle]))


@dataclass(frozen=True)
class _Columns:
    """A sample's columns in the two forms that the rough model has.

    Attributes:
        lines: `[1 + numbers, rows]`, ones and then the standardised numbers.
        bins: Each row's bin in each number, and then its level in each category.
        exempt: Masks, among `bins`, the dates and the categories, which are never screened out.
        classes: How many the target has, or 0 if it is a number.
    """

    lines: np.ndarray
    bins: list[np.ndarray]
    exempt: np.ndarray
    classes: int

    @classmethod
    def of(cls, rows: Block, schema: Schema) -> "_Columns":
        lines = np.ones((1 + rows.numbers.shape[1], len(rows)))
        lines[1:] = rows.numbers.T
        bins = []
        for line in lines[1:]:
            is_missing = np.isnan(line)
            known = np.sort(line[~is_missing]) if not is_missing.all() else np.zeros(1)
            edges = known[np.arange(1, BINS) * len(known) // BINS]
            # A value that fills a bin gets one to itself, and missing values get the last.
            own = (line >= edges[:, None]).sum(axis=0, dtype=np.uint8)
            own[np.isin(line, edges[1:][np.diff(edges) == 0])] -= 1
            own[is_missing] = BINS
            bins.append(own)
            line -= known.mean()
            line /= known.std() if known[0] < known[-1] else np.inf
            line[is_missing] = 0
        dates = schema.date_names
        exempt = [name in dates for name in schema.number_names] + [True] * len(schema.levels)
        return cls(lines, [*bins, *(rows.codes.T + 1)], np.array(exempt), len(schema.labels))


class _RoughFit:
    """An additive model of slopes and bins, held only as its linear predictor.

    The weighted `slopes` and `curvatures` of the loss, and `eta`, are all `[outputs, rows]`.
    """

    def __init__(self, columns: _Columns, rows: Block, count: float, family: Family) -> None:
        self.columns = columns
        self.rows = Block(np.empty((len(rows), 0)), rows.codes, rows.target, rows.weight)
        self.family = family
        self.repeats = max(count / len(rows), 1)
        self.eta = np.zeros((family.outputs, len(rows)))
        self.eta += self._best_constant(rows.offset)[:, None]
        self.eta = rows.plus_offset(self.eta.T).T

    def needs(self) -> tuple[np.ndarray, np.ndarray]:
        """Mask the numbers that bend, and those that need at least a slope."""
        lines, bins, exempt = self.columns.lines, self.columns.bins, self.columns.exempt
        bent = exempt.copy()
        coef = np.zeros((len(self.eta), len(lines)))
        for _ in range(_ROUNDS):
            self._start_round()
            inverses = self._inverse_hessians()
            # One step seldom fits the slopes, and what it leaves would pass for bends.
            for _ in range(3):
                step = self._newton_step(inverses)
                coef += self._move(step @ lines) * step
            for at in np.flatnonzero(bent):
                self._absorb(bins[at])
            # A column may only echo the bend of another, so the clearest go first.
            chances = {at: self._chance(bins[at]) for at in np.flatnonzero(~bent)}
            for at in sorted(chances, key=chances.__getitem__):
                level = _FALSE_BENDS * (np.sum(bent & ~exempt) + 1) / np.sum(~exempt)
                if chances[at] < level and self._chance(bins[at]) < level:
                    bent[at] = True
                    self._absorb(bins[at])
        bent = bent[: len(lines) - 1]
        coef += self._newton_step(inverses)
        covariances = inverses * self._dispersions[:, None, None]
        return bent, _needed(coef, covariances, np.append(True, bent))[1:]

    def _best_constant(self, offset: np.ndarray | None) -> np.ndarray:
        rows = replace(self.rows, offset=offset)
        if self.columns.classes:
            totals = np.bincount(rows.target, rows.weight, self.columns.classes)
        else:
            totals = np.array([rows.weight @ rows.target])
        mean = totals / rows.weight.sum()
        return best_constant(self.family, Source.of_block(rows), mean, offset is not None)

    def _start_round(self) -> None:
        """Estimate the scale of a robust loss anew, since its curvature depends on that."""
        if self.family.nuisance and not self.family.strictly_convex:
            fitted = Source.of_block(replace(self.rows, offset=self.eta[0]))
            self.family = self.family.with_nuisance(self.family.estimate(fitted))
        self._differentiate()

    def _differentiate(self) -> None:
        family, target, weight = self.family, self.rows.target, self.rows.weight
        eta = family.eta(self.eta.T)
        self.slopes = family.slope(target, eta).T.reshape(self.eta.shape) * weight
        curvatures = family.information(target, eta)
        if not family.strictly_convex:
            least = 0.02 * np.median(family.secant(target, eta)) + 1e-100
            curvatures = np.full(len(target), max(np.average(curvatures, weights=weight), least))
        self.curvatures = curvatures.T.reshape(self.eta.shape) * weight
        squares = self.slopes**2 / self.repeats
        self._dispersions = squares.sum(axis=1) / (self.curvatures.sum(axis=1) + 1e-300)
        # Half of a row's variance is its own squared slope, so that an outlier is no bend.
        self._variances = (squares + self._dispersions[:, None] * self.curvatures) / 2

    def _inverse_hessians(self) -> np.ndarray:
        """Return each output's, in the slopes. A slight ridge allows for columns that repeat."""
        hessians = []
        for curvatures in self.curvatures:
            weighted = self.columns.lines * np.sqrt(curvatures)
            hessian = weighted @ weighted.T
            hessians.append(hessian + (1e-9 * hessian[0, 0] + 1e-100) * np.eye(len(hessian)))
        return np.linalg.inv(hessians)

    def _newton_step(self, inverses: np.ndarray) -> np.ndarray:
        return -np.einsum("oij,oj->oi", inverses, self.slopes @ self.columns.lines.T)

    def _move(self, step: np.ndarray) -> float:
        """Halve a step in `eta` until it lowers the loss. Take it, and return its length."""

        def loss(eta: np.ndarray) -> float:
            losses = self.family.numpy_loss(self.rows.target, self.family.eta(eta.T))
            return float(self.rows.weight @ losses)

        before = loss(self.eta)
        for length in 0.5 ** np.arange(8):
            if loss(self.eta + length * step) < before:
                self.eta = self.eta + length * step
                self._differentiate()
                return length
        return 0.0

    def _absorb(self, bins: np.ndarray) -> None:
        """Give each bin its own effect, shrunk by the weight of a few rows."""
        ridge = 5 * self.curvatures.mean() + 1e-300
        effects = -_sums(bins, self.slopes) / (_sums(bins, self.curvatures) + ridge)
        self._move(effects[:, bins])

    def _chance(self, bins: np.ndarray) -> float:
        """Return a p-value for the slopes left in a number's bins, alone or merged in fours."""
        sums = np.array([_sums(bins, self.slopes), _sums(bins, self._variances)])
        merged = np.add.reduceat(sums, np.arange(0, sums.shape[2], 4), axis=2)
        outputs = len(self.slopes)
        independent = max(outputs - 1, 1) / outputs  # A softmax's slopes add up to zero.
        chances: list[float] = []
        for slopes, variances in (sums, merged):
            cells = int(np.count_nonzero(variances))
            statistic = independent * np.sum(slopes**2 / (variances + 1e-300))
            freedom = independent * max(cells - outputs, 1)
            chances.append(special.chdtrc(freedom, statistic))
        return 2 * float(np.min(chances))


def _sums(bins: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Add up `[outputs, rows]` values by bin."""
    bins = bins.astype(np.intp)
    return np.array([np.bincount(bins, one) for one in values])


def _needed(coef: np.ndarray, covariances: np.ndarray, held: np.ndarray) -> np.ndarray:
    """Mask the slopes that backward elimination by Wald's statistic leaves, and those `held`.

    Each removal updates the others, so one of two columns that stand in for each other survives.
    """
    needed = np.ones(len(held), bool)
    freedom = max(len(coef) - 1, 1)
    independent = freedom / len(coef)
    while True:
        variances = np.maximum(np.einsum("oii->oi", covariances), 1e-300)
        statistics = np.where(needed & ~held, np.sum(coef**2 / variances, axis=0), np.inf)
        at = statistics.argmin()
        level = _FALSE_SLOPES * float(needed.mean())
        if not special.chdtrc(freedom, independent * statistics[at]) > level:
            return needed
        needed[at] = False
        shares = covariances[:, at] / variances[:, at, None]
        coef = coef - shares * coef[:, at, None]
        covariances = covariances - shares[:, :, None] * covariances[:, at, None]

"""Comparing candidate formulas on rows that their fits have not seen.

If the rows are in date order, each candidate is fitted to earlier rows and forecasts later ones.
Otherwise, or if the model is for new groups, it is scored out of fold.
"""

from collections.abc import Sequence

import numpy as np

from tfregress.process.forks import cached_property
from tfregress.rows.source import Source
from tfregress.rows.splits import Dates, fold_numbers, group_folds
from tfregress.rows.splitter import dates_of
from tfregress.selection.trial_fit import Candidate, Sample, Trial

_FOLDS = 3
# So many independent rows are plenty: one fold of them, or one forecast, tells candidates apart.
_PLENTY = 7_000
# The shares of the rows in each period. A forecast starts at each period but the first.
_PERIODS = np.array([0.7, 0.1, 0.1, 0.1])
# Every row helped to choose a candidate's terms and penalties. So out of fold it is charged some
# log-likelihood for each degree of freedom. To beat a simpler one, it must then gain a margin of
# log-likelihood, and some standard errors.
_CHARGE, _MARGIN, _CAUTION = 0.3, 1.5, 0.5


def has_plenty(sample: Sample) -> bool:
    """Tell whether there are plenty of groups, or of rows if those are in no groups."""
    return int(np.count_nonzero(sample.rows.sums_by_group(sample.rows.weight))) > _PLENTY


def random_folds(sample: Sample, count: int) -> list[np.ndarray]:
    """Return the positions of each fold's rows. Groups stay whole, and copies together."""
    rows, schema = sample.rows, sample.schema
    source, classes = Source.of_block(rows), len(schema.labels)
    if rows.group is not None and len(np.unique(rows.group[:, 0])) >= count:
        folds = group_folds(source, rows.group[:, 0], count, classes, seed=0)
    else:
        folds = fold_numbers(source, count, classes, seed=0)
    return [np.flatnonzero(folds == fold) for fold in np.unique(folds[folds >= 0])]


class Judge:
    """Scores candidates on the same held-out rows, by the same loss.

    Args:
        first: The fit of some candidate. It sets the loss's scale, and any nuisance in it.
        free_link: Whether candidates may differ in their link, and so in their own loss.
    """

    def __init__(self, sample: Sample, first: Trial, free_link: bool) -> None:
        self.sample = sample
        self._first = first
        self._free_link = free_link
        self._origins = [] if sample.for_new_groups else _origins(sample)
        if self._origins:
            self._folds = [later for _, later in self._origins]
        else:
            self._folds = random_folds(sample, _FOLDS)[: 1 if has_plenty(sample) else None]
        self._held = sample.rows.take(np.concatenate([np.empty(0, np.intp), *self._folds]))
        self._etas: dict[Candidate, np.ndarray] = {}

    @property
    def forecasts(self) -> bool:
        return bool(self._origins)

    def best(self, candidates: Sequence[Candidate]) -> Candidate:
        """Return the first candidate that is not clearly worse than any. List the simpler first."""
        if len(set(candidates)) == 1 or len(self._folds) == 0:
            return candidates[0]
        least = min(candidates, key=self.loss)
        caution = 0 if self.forecasts else _CAUTION
        shares = self._held.weight / self._held.weight.sum()
        for candidate in candidates:
            excess = self._losses(candidate) - self._losses(least)
            error = np.linalg.norm(self._held.sums_by_group(shares * (excess - shares @ excess)))
            if self.loss(candidate) - self.loss(least) <= _MARGIN * self._unit + caution * error:
                return candidate
        return least

    @property
    def _unit(self) -> float:
        """The change in the mean loss that one unit of log-likelihood makes."""
        return 1 / self.sample.count if self._free_link else self._first.smoothing.noise

    def loss(self, candidate: Candidate) -> float:
        """Estimate the mean loss on new rows."""
        if len(self._folds) == 0:
            return 0.0
        loss = float(np.average(self._losses(candidate), weights=self._held.weight))
        if self.forecasts:
            return loss
        return loss + _CHARGE * self._unit * float(self.sample.fit(candidate).smoothing.edf.sum())

    def _losses(self, candidate: Candidate) -> np.ndarray:
        """Return the loss of each held-out row.

        Across links it is in the target's units, and adds the absolute error to the squared one,
        since a few large targets may decide that alone. It grows about as the RMSE does.
        """
        with np.errstate(over="ignore", invalid="ignore"):
            if self._free_link:
                errors, (mean, root) = self._errors(candidate), self._usual_errors
                losses = errors / mean / 2 + ((errors / root) ** 2 + 1) / 4
            else:
                family = self._first.problem.family
                losses = family.numpy_loss(self._held.target, family.eta(self._eta(candidate)))
        return np.fmin(losses, 1e100)

    @cached_property
    def _usual_errors(self) -> tuple[float, float]:
        """The first candidate's mean error, and its root mean square error."""
        errors = self._errors(self._first.candidate)
        mean, square = (np.average(errors**power, weights=self._held.weight) for power in (1, 2))
        return mean or 1.0, np.sqrt(square) or 1.0

    def _errors(self, candidate: Candidate) -> np.ndarray:
        eta = self._eta(candidate)[:, 0]
        means = np.exp(eta) if candidate.left else np.maximum(eta, 0)
        return np.abs(self._held.target - means)

    def _eta(self, candidate: Candidate) -> np.ndarray:
        if candidate not in self._etas:
            self._etas[candidate] = self._predict(candidate)
        return self._etas[candidate]

    def _predict(self, candidate: Candidate) -> np.ndarray:
        if not self.forecasts:
            trial = self.sample.fit(candidate)
            return trial.out_of_fold(self._folds) + trial.smearing
        etas = []
        for earlier, later in self._origins:
            trial = earlier.fit(candidate)
            etas.append(trial.predict(self.sample.rows.take(later)) + trial.smearing)
        return np.concatenate(etas)


def _origins(sample: Sample) -> list[tuple[Sample, np.ndarray]]:
    """Pair the rows before each of some dates with the positions of all rows from it on."""
    dates = dates_of(Source.of_block(sample.rows), sample.schema)
    in_order = next(filter(Dates.are_in_order, dates), None)
    if in_order is None:
        return []
    shares = np.array([0.8, 0.2]) if len(sample.rows) > _PLENTY else _PERIODS
    starts, _ = in_order.cut(shares)
    days = sample.rows.numbers[:, in_order.column]
    classes = len(np.unique(sample.rows.target)) if sample.schema.labels else 2
    origins = []
    for start in np.unique(starts):
        is_later = days >= start
        earlier = sample.take(np.flatnonzero(~is_later))
        # The earlier rows must be most of them, and show every class, or a target that varies.
        if 0 < is_later.mean() <= 0.5 and len(np.unique(earlier.rows.target)) >= classes:
            origins.append((earlier, np.flatnonzero(is_later)))
    return origins

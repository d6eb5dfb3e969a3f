"""How `tfregress fit` judges its model: fit it again without some rows, and assess it on those."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tfregress.cli.new_rows import with_target
from tfregress.cli.training_files import TrainingFiles
from tfregress.diagnostics import last_year
from tfregress.diagnostics.assessment import Assessment, assess, assess_baseline
from tfregress.diagnostics.checks import Checks
from tfregress.diagnostics.coverage import coverage
from tfregress.diagnostics.scores import target_means
from tfregress.errors import DataError, Notice, SeparationError, SettingError
from tfregress.families.logged import log_targets
from tfregress.fitting.fit import answering_family, fit
from tfregress.fitting.spec import Spec
from tfregress.inference.calibration import sample_with_weight
from tfregress.prediction.predictor import Predictor
from tfregress.reports.concerns import concerns
from tfregress.reports.effects.ranking import Effects
from tfregress.rows.block import Block
from tfregress.rows.clusters import Clusters
from tfregress.rows.schema import Schema
from tfregress.rows.source import Source, sample
from tfregress.rows.splits import Dates
from tfregress.rows.splitter import Split, Splitter, dates_of
from tfregress.runs.model import Model
from tfregress.tables import Column, Kind
from tfregress.tables.columns import days
from tfregress.training.gradient_descent import GradientDescent

_FEWEST_HELD = 4
# The report's checks are of the held-out rows in a sample of all rows, which fills so many cells.
_CHECKED_CELLS = 2**21
_FEWEST_CHECKED, _MOST_CHECKED = 1000, 100_000
_MOST_COVERED = 5000


@dataclass(frozen=True)
class HoldOut:
    """The hold-out options. They may name a column that is in the files, but not in the model.

    Attributes:
        by: A column whose latest dates, or else whole groups, are held out.
        random: Whether to draw at random even from a file in date order.
    """

    files: TrainingFiles = field(repr=False)
    fraction: float
    by: str | None = None
    random: bool = False

    def __post_init__(self) -> None:
        if self.by is None:
            return
        if self.random or not self.fraction:
            other = "--holdout-random" if self.random else "--holdout 0"
            raise SettingError(f"--holdout-by does not go with {other}.")
        if self.files.table.find(self.by) == self.files.target.name:
            raise SettingError(f"--holdout-by cannot name the target, {self.by!r}.")

    def splitter(self, source: Source) -> Splitter:
        """Return the splitter of the whole command. It has the groups of `by`, if not dates."""
        if self.by is None or self.files.table.infer(self.by).kind == Kind.DATE:
            return Splitter()
        name = self.files.table.find(self.by)
        clusters = Clusters()
        met = self._read(source, Column(name, Kind.CATEGORY), clusters.add)
        table, _ = clusters.agree(source)
        return Splitter(np.append(table, -1)[met], name)

    def split(self, splitter: Splitter, source: Source, schema: Schema, seed: int) -> Split:
        if self.random:
            return splitter.hold_out_at_random(source, schema, self.fraction, seed)
        if self.by is not None and splitter.groups is None:
            dates = self._dates(source, schema, self.files.table.find(self.by))
            return splitter.hold_out_latest(source, schema, self.fraction, dates)
        every_date = self._every_date(source, schema)
        return splitter.hold_out(source, schema, self.fraction, seed, every_date)

    def last_year(self, like: Predictor, source: Source, split: Split) -> Assessment | None:
        """Score the same season a year before, if the latest rows of a series were held out."""
        if split.method.get("method") != "latest":
            return None
        dates = self._dates(source, like.schema, split.method["column"])
        return last_year.assess_last_year(like, split, dates)

    def _every_date(self, source: Source, schema: Schema) -> Iterator[Dates]:
        """Yield the model's date columns, and then read those of the files that it leaves out."""
        yield from dates_of(source, schema)
        used = {schema.target, *schema.input_names}
        for name in self.files.table.names:
            try:
                if name not in used and self.files.table.infer(name).kind == Kind.DATE:
                    yield self._dates(source, schema, name)
            except DataError:
                continue  # A column may be dropped for its bad cells.

    def _dates(self, source: Source, schema: Schema, name: str) -> Dates:
        if name in schema.number_names:
            return Dates(name, source, schema.number_names.index(name))
        rows = replace(
            Block.of(self._read(source, Column(name, Kind.DATE), days)[:, None]),
            target=source.column(lambda block: block.target.copy()),
            weight=source.column(lambda block: block.weight.copy()),
        )
        return Dates(name, replace(Source.of_block(rows), runtime=source.runtime), 0)

    def _read(
        self, source: Source, column: Column, encode: Callable[[pd.Series], np.ndarray]
    ) -> np.ndarray:
        """Read a column of the files again, as one number for each row of `source`."""
        target = self.files.target

        def read() -> np.ndarray:
            pieces = [np.empty(0, np.int8)]
            for frame in self.files.table.frames([column, target], source.turn):
                rows, _ = with_target(frame, target.name)
                pieces.append(encode(rows[column.name]))
            if sum(map(len, pieces)) != sum(source.sizes):
                raise DataError(f"{self.files.paths[0]} changed while it was being read.")
            return np.concatenate(pieces)

        return source.in_step(read)


class Judged(NamedTuple):
    """The model of all rows, with the hold-out's scores in its record.

    Attributes:
        assessment: That of the model which did not see the held-out rows.
        losses: With `--compare`, the curves of Keras `fit` and of tfregress.
    """

    model: Model
    assessment: Assessment
    losses: dict[str, pd.Series]


@dataclass(frozen=True)
class _Refit:
    """A model that was fitted to `split.train`, and the spec that this took."""

    model: Model
    spec: Spec
    split: Split
    held_rows: int = 0
    notices: tuple[Notice, ...] = ()


def judge(
    model: Model, spec: Spec, source: Source, splitter: Splitter, holdout: HoldOut, compare: bool
) -> Judged:
    """Judge a model that was fitted to all rows. With no hold-out, it is scored on those."""
    refit = _Refit(model, spec, Split(source, source, {}))
    if holdout.fraction:
        try:
            refit = _refit(model, spec, source, splitter, holdout)
        except DataError as error:
            notice = f"No hold-out, so the scores are on the training rows. {error}"
            refit = replace(refit, notices=(Notice(notice),))
    train, held, method = refit.split
    predictor = refit.model.predictor
    schema = model.predictor.schema

    shares = target_means(source, schema).tolist() if schema.labels else None
    assessment = assess(predictor, held, shares)
    with_keras, losses = _with_keras(refit, shares) if compare else (None, {})
    seasonal = holdout.last_year(predictor, source, refit.split)
    baseline = seasonal or assess_baseline(predictor, held, shares, train)
    model = model.with_record(
        notices=(*model.record.notices, *refit.notices, *_caveats(model, refit, splitter)),
        holdout={"fraction": holdout.fraction, "rows": refit.held_rows, **method},
        metrics={**model.record.metrics, **assessment.scores},
        baseline=baseline.scores,
        baseline_name=last_year.NAME if seasonal else None,
        coverage=_coverage(refit),
        class_shares=shares,
        rare_class=assessment.rare_class,
        compare=with_keras,
        importances=Effects(model).shares,
    )

    checked = _CHECKED_CELLS // max(len(schema.columns), 1)
    checked = min(max(checked, _FEWEST_CHECKED), _MOST_CHECKED)
    warnings = concerns(model, source, sample(source, checked))
    checks = Checks.of(predictor, refit.model.estimates, sample(held, checked), assessment)
    model = model.with_record(warnings=warnings).with_checks(checks)
    return Judged(model, assessment, losses)


def _caveats(model: Model, refit: _Refit, splitter: Splitter) -> Iterator[Notice]:
    """Say where the held-out scores may mislead about the exported model."""
    predictor = model.predictor
    if predictor.correction and not refit.model.predictor.correction:
        yield Notice(
            "The fit without the held-out rows dropped its network, so the scores are those of "
            "the formula alone."
        )
    if predictor.correction is None and refit.model.predictor.correction:
        yield Notice(
            "The fit without the held-out rows kept its network, which the scores include."
        )
    if splitter.column in predictor.schema.number_names:
        yield Notice.naming(
            "The model takes the groups' column {} as a quantity. If it is an ID, leave it out "
            "(--drop).",
            [splitter.column],
        )


def _coverage(refit: _Refit) -> dict[str, Any]:
    """Check on the held-out rows any intervals that were learnt from the residuals."""
    model = refit.model
    noise = model.estimates.noise
    if not (refit.held_rows and noise and noise.spread):
        return {}
    held = sample_with_weight(refit.split.held, refit.held_rows, _MOST_COVERED)
    return coverage(model.predictor, model.estimates, held)


def _refit(
    model: Model, spec: Spec, source: Source, splitter: Splitter, holdout: HoldOut
) -> _Refit:
    schema = model.predictor.schema
    split = holdout.split(splitter, source, schema, model.record.seed)
    held_rows = split.held.count_rows()
    if held_rows < _FEWEST_HELD:
        column = split.method.get("column")
        what = f"The values of {column!r}" if column else f"{model.record.rows:,} rows"
        raise DataError(f"{what} are too few to hold out {holdout.fraction:.0%}.")
    try:
        refitted = fit(spec, split.train, schema, splitter, model)
    except SeparationError:  # A rare level's only events may be among the held-out rows.
        spec = replace(spec, alpha=None, cov_type=None, cluster=None)
        refitted = fit(spec, split.train, schema, splitter)
        notice = (
            "Without the held-out rows the model has no finite optimum, so the scores are those "
            "of a fit with a slight penalty, 1/n. The exported model has none."
        )
        return _Refit(refitted, spec, split, held_rows, (Notice(notice),))
    return _Refit(refitted, spec, split, held_rows)


def _with_keras(
    refit: _Refit, shares: list[float] | None
) -> tuple[dict[str, Any], dict[str, pd.Series]]:
    """Train the same layers and penalty in Keras `fit`, by the user's descent or at a stable rate.

    Returns:
        What the record says of that, and the curves of both losses.
    """
    from tfregress.fitting.descent import Descent
    from tfregress.training.comparison import keras_fit
    from tfregress.training.diagnosis import BATCHES_FOR_A_RATE, stable_rate
    from tfregress.training.linear import linear_step

    schema = refit.model.predictor.schema
    record = refit.model.record
    alpha = record.alpha or refit.spec.alpha
    spec = replace(refit.spec, alpha=alpha, formula=record.settings.get("formula")).for_errors()
    train = log_targets(refit.split.train) if spec.logs_target else refit.split.train
    job = Descent(spec, spec.weights(train, schema).apply(train), schema)
    descent = spec.solver
    if not isinstance(descent, GradientDescent):
        size = int(np.clip(job.design.rows // 200, 32, 1024))
        descent = GradientDescent(0.1, size, min(100, math.ceil(20_000 * size / job.design.rows)))
        trial = linear_step(job.model, job.family, job.penalty, descent)
        rate = stable_rate(trial, job.batches(descent).dataset().take(BATCHES_FOR_A_RATE)) / 2
        descent = replace(descent, learning_rate=min(0.1, rate))

    batches = job.batches(descent)
    started = time.perf_counter()
    step = linear_step(job.model, job.family, job.penalty, descent)
    history = keras_fit(step.compiled, batches.dataset().repeat(), descent.epochs, batches.steps)
    seconds = time.perf_counter() - started

    family = answering_family(spec, job.family, job.design, job.model.coef)
    trained = Predictor(schema, job.design.basis, job.model.coef, family)
    found = {
        "epochs": descent.epochs,
        "metrics": assess(trained, refit.split.held, shares).scores,
        "keras_loss": job.score(job.model)["loss"],
        "keras_seconds": seconds,
        "loss": record.metrics["loss"],
        "seconds": record.seconds["train"],
    }
    curve = history["loss"]
    return found, {"Keras fit": curve, "tfregress": pd.Series(record.metrics["loss"], curve.index)}

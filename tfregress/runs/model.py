"""A fitted model, and the record of how it was fitted. Neither changes once it is made."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypedDict

import numpy as np
import pandas as pd

from tfregress.diagnostics.checks import Checks
from tfregress.diagnostics.diagnostics import Diagnostics, LazyDiagnostics
from tfregress.diagnostics.smooth_terms import EffectSize
from tfregress.diagnostics.totals import TableTotals
from tfregress.errors import Notice
from tfregress.inference.estimates import Estimates
from tfregress.prediction.predictor import Predictor
from tfregress.process.forks import cached_property
from tfregress.selection.cross_validation import CrossValidation
from tfregress.solvers.history import History


class Line(TypedDict):
    w: list[float]
    b: float


class Seconds(TypedDict):
    train: float


@dataclass(frozen=True)
class Record:
    """How a model was fitted, and how well. The manual's page on run folders describes each field.

    Every fit fills the first group of fields, `tfregress fit` the second, and a lesson the third.
    """

    rows: int
    settings: Mapping[str, Any]
    seed: int
    alpha: float
    stop: str
    metrics: Mapping[str, float]
    seconds: Seconds
    notices: tuple[Notice, ...] = ()
    network: Mapping[str, Any] | None = None

    data: Mapping[str, Any] = field(default_factory=dict)
    holdout: Mapping[str, Any] = field(default_factory=dict)
    baseline: Mapping[str, float] = field(default_factory=dict)
    baseline_name: str | None = None
    coverage: Mapping[str, Any] = field(default_factory=dict)
    class_shares: list[float] | None = None
    rare_class: Any = None
    importances: Mapping[str, float] | None = None
    warnings: tuple[Notice, ...] | None = None
    compare: Mapping[str, Any] | None = None

    experiment: str | None = None
    standin: bool | None = None
    trained_weights: Line | None = None


@dataclass(frozen=True)
class Model:
    """Everything that a fit leaves behind. The methods named `with_...` return a new model.

    Attributes:
        record: The contents of `run.json` that the model does not itself determine.
        diagnostics: Where the training rows lie and how the model errs, for the report.
        validation: Any cross-validation that chose the penalty. A run folder does not keep it.
        totals: The training rows and their exposure, in each row of each term's table.
        network_history: The losses of any network's training, even if it was then dropped.
    """

    predictor: Predictor
    estimates: Estimates
    steps: History
    record: Record
    diagnostics: Diagnostics | LazyDiagnostics = field(default_factory=Diagnostics)
    validation: CrossValidation | None = None
    totals: TableTotals = field(default_factory=TableTotals)
    network_history: pd.DataFrame | None = None

    @cached_property
    def history(self) -> pd.DataFrame:
        return self.steps.to_frame()

    def summary(self, confidence: float = 0.95, ratios: bool = False) -> pd.DataFrame:
        model = self.as_reported()
        intercept = self.record.settings["fit_intercept"]
        return model.estimates.table(model.predictor, intercept, confidence, ratios)

    @property
    def statistics(self) -> dict[str, float]:
        return {"rows": self.record.rows, **self.estimates.statistics}

    @property
    def effect_sizes(self) -> dict[str, EffectSize]:
        """Only smooth terms have any, so other models need not make their histograms for this."""
        return self.diagnostics.histograms.swings if self.predictor.basis.has_smooths else {}

    def with_record(self, **changes: Any) -> Self:
        return replace(self, record=replace(self.record, **changes))

    def with_first_notices(self, notices: Iterable[Notice]) -> Self:
        """Put notices, such as those of reading the rows, before the fit's own."""
        return self.with_record(notices=(*notices, *self.record.notices))

    def with_checks(self, checks: Checks) -> Self:
        """Take the checks of other rows, such as held-out ones."""
        return replace(self, diagnostics=Diagnostics(self.diagnostics.histograms, checks))

    def as_reported(self) -> Self:
        """Restate the model as the log odds of the positive class, if that is the first of two."""
        schema = self.predictor.schema
        if not schema.positive_is_first:
            return self
        schema = replace(schema, classes=np.array(schema.labels[::-1]))
        predictor = replace(self.predictor, schema=schema, coef=0 - self.predictor.coef)
        if predictor.correction:
            predictor = replace(predictor, correction=predictor.correction.rescaled(-1))
        model = replace(
            self,
            predictor=predictor,
            estimates=replace(self.estimates, coef=0 - self.estimates.coef),
        )
        if shares := self.record.class_shares:
            return model.with_record(class_shares=shares[::-1])
        return model

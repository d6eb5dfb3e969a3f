"""Where an experiment trains: its recipe, adjusted by the user's options."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from tfregress import GradientDescent, LinearClassifier, LinearModel, LinearRegressor
from tfregress.blocks.runtime import Runtime
from tfregress.blocks.source import Source
from tfregress.compare import Comparison, compare_with_keras
from tfregress.errors import SettingError
from tfregress.history import FitResult
from tfregress.objectives import Loss, SquaredError
from tfregress.predictor import Predictor
from tfregress.progress import ProgressBar
from tfregress.solvers.optimizers import InverseScaling
from tfregress.tables.columns import Column, Kind
from tfregress.tables.schema import Schema

from .data import Data
from .options import Options


@dataclass(frozen=True)
class Trained:
    """A model after its descent. The predictor answers in the target's own units."""

    model: LinearModel
    loss: Loss
    descent: GradientDescent
    data: Data
    result: FitResult
    history: pd.DataFrame
    seconds: float
    predictor: Predictor
    comparison: Comparison | None

    def predict(self, x: np.ndarray) -> np.ndarray:
        return self.predictor.decide(self.predictor.logits(x))

    def exact(self) -> tuple[np.ndarray, float]:
        """Solve the same objective exactly, and return the weights and the loss."""
        terms = self.predictor.basis.terms(self.predictor.encode(self.data.x)).to_array()[:, 1:]
        squared = isinstance(self.loss, SquaredError)
        factor = 2 * self.loss.scale if isinstance(self.loss, SquaredError) else 1
        kind = LinearRegressor if squared else LinearClassifier
        estimator = kind(alpha=self.model.penalty.alpha / factor, standardize=False)
        estimator.fit_source(
            Source.of(terms, self.data.y),
            replace(Schema.of_matrix(terms.shape[1]), classes=self.predictor.schema.classes),
        )
        return estimator.run_.estimates.coef, factor * estimator.run_.record["metrics"]["loss"]


@dataclass(frozen=True)
class Outcome:
    """What an experiment hands to the runner, which adds the loss curve and exports it.

    Attributes:
        notes: Lines to print under the result.
        solve_exactly: Whether the exact optimum exists and is cheap enough to print beside it.
    """

    trained: Trained
    figures: dict[str, Figure]
    notes: Sequence[str] = field(default_factory=tuple)
    solve_exactly: bool = True


@dataclass(frozen=True)
class Lab:
    name: str
    options: Options

    def train(
        self,
        model: LinearModel,
        loss: Loss,
        recipe: GradientDescent,
        data: Data,
        z_score_target: bool = False,
        **validation: Data,
    ) -> Trained:
        """Run the tape loop. Keyword data, such as `val=...`, is scored along the way."""
        if self.options.data and "file" not in data.origin:
            raise SettingError(f"{self.name} generates its own data, so --data does not apply.")
        descent = self._adjusted(recipe)
        mean, scale = (data.y.mean(), data.y.std(ddof=1) or 1) if z_score_target else (0, 1)
        if z_score_target:
            data = replace(data, y=(data.y - mean) / scale)
        untrained = model.copy() if self.options.compare else None
        train = Source.of(data.x, data.y)
        scored = {prefix: Source.of(rows.x, rows.y) for prefix, rows in validation.items()}
        started = time.perf_counter()
        with ProgressBar(self.name) as bar:
            result = descent.minimize(
                model, loss, replace(train, runtime=Runtime(progress=bar)), scored
            )
        seconds = time.perf_counter() - started

        history, comparison = result.history.to_frame(), None
        if untrained is not None:
            as_run = replace(descent, epochs=int(history["epoch"].iloc[-1]))
            comparison = compare_with_keras(untrained, loss, as_run, train)
        coef = result.coef * scale
        coef[0] += mean
        predictor = Predictor(_schema(data, loss, model), model.basis, coef)
        return Trained(model, loss, descent, data, result, history, seconds, predictor, comparison)

    def _adjusted(self, recipe: GradientDescent) -> GradientDescent:
        options, rate = self.options, recipe.learning_rate
        if options.learning_rate and isinstance(rate, InverseScaling):
            rate = InverseScaling(options.learning_rate, rate.power)
        elif options.learning_rate:
            rate = options.learning_rate
        return replace(
            recipe,
            learning_rate=rate,
            epochs=options.epochs or recipe.epochs,
            seed=options.seed,
            mode="eager" if options.eager else "xla",
        )


def _schema(data: Data, loss: Loss, model: LinearModel) -> Schema:
    classes = None if isinstance(loss, SquaredError) else np.arange(max(model.affine.units, 2))
    if not data.names:
        return Schema.of_matrix(data.x.shape[1], target=data.target, classes=classes)
    columns = tuple(Column(name, Kind.NUMBER) for name in data.names)
    return Schema(columns, target=data.target, classes=classes)

"""Fitting by gradient descent. This needs TensorFlow, so the estimators import it on use."""

import functools
from dataclasses import replace

import numpy as np

from tfregress.diagnostics.scores import training_scores
from tfregress.errors import DataError
from tfregress.families import family_for
from tfregress.fitting.spec import Spec
from tfregress.linalg.scaling import Scaling
from tfregress.model import LinearModel
from tfregress.prediction.predictor import Predictor
from tfregress.process.forks import refuse_after_fork
from tfregress.rows.schema import Schema
from tfregress.rows.source import Source
from tfregress.rows.splitter import Splitter
from tfregress.solvers.history import History
from tfregress.solvers.problem import Problem
from tfregress.solvers.solution import Solution
from tfregress.solvers.solve import with_fitted_objective
from tfregress.terms.basis import Basis
from tfregress.terms.smooth import Smooth
from tfregress.training.gradient_descent import GradientDescent
from tfregress.training.linear import linear_trainer
from tfregress.training.loop import Loop, Plan
from tfregress.training.recognition import feed_of
from tfregress.training.sources import SourceBatches


def fit_by_descent(
    spec: Spec,
    descent: GradientDescent,
    source: Source,
    schema: Schema,
    splitter: Splitter,
) -> Solution:
    refuse_after_fork("run gradient descent")
    held = None
    if descent.validation_fraction:
        source, held, _ = splitter.hold_out(
            source, schema, descent.validation_fraction, descent.seed
        )
        if not held.count_rows():
            raise DataError(
                f"The rows are too few to hold out {descent.validation_fraction:.0%} of them. "
                "Raise validation_fraction, or set it to 0."
            )
    return Descent(spec, source, schema).run(descent, held)


class Descent:
    """An estimator's rows, and the Keras model that gradient descent trains on them.

    Only the columns are scaled, and only if the spec asks for it. Other parameters, such as a
    family's scale or the penalties of smooth terms, come from the exact fit.
    """

    def __init__(self, spec: Spec, source: Source, schema: Schema) -> None:
        design = spec.design(source, schema)
        self._device = spec.device
        basis = design.basis.as_penalised(spec.standardize)
        self.penalty = spec.penalty(design)
        family = family_for(schema, spec.family)
        self._classifies = schema.classes is not None
        problem = Problem.of(design, family, self.penalty, spec.standardize)
        problem = with_fitted_objective(problem)
        if problem.strengths is not None:
            basis, ridges = _preconditioned(basis, problem)
            self.penalty = replace(self.penalty, ridges=ridges)
        self.design = replace(design, basis=basis)
        self.family = problem.family
        self._problem = replace(problem, design=self.design)
        # From zero, a bounded gradient (Huber) is slow and an exponential one (Poisson) overflows.
        from_zero = self._classifies or family.quadratic
        start = np.zeros(problem.free.shape) if from_zero else problem.start()
        self.model = LinearModel.from_basis(basis, start, design.intercept)

    def batches(self, descent: GradientDescent) -> SourceBatches:
        widths = self.model.columns, self.model.categories
        seed = descent.seed if descent.shuffle else None
        has_offset = bool(self.design.schema.offset_columns)
        return SourceBatches(self.design.source, widths, descent.batch_size, seed, has_offset)

    def run(self, descent: GradientDescent, held: Source | None) -> Solution:
        data = self.batches(descent).data()
        design = self.design
        shape = design.rows, bool(design.schema.offset_columns)
        job = self.model, self.family, self.penalty, descent, shape
        with linear_trainer(*job, self._device) as trainer:
            model = trainer.step.model.linear
            plan = Plan(
                descent.epochs,
                (lambda _: self._validate(model, held)) if held else None,
                functools.partial(self.score, model),
                descent.validate_every,
                descent.patience,
                descent.min_delta,
            )
            frame, stop, scores = Loop(trainer, feed_of(data), plan, design.source.runtime).run()
            coef = model.coef
        history = History()
        history.record(frame.pop("step").to_numpy(), **{name: frame[name] for name in frame})
        return Solution(
            self._problem,
            coef if self.penalty.alpha else self._from_references(coef),
            scores["loss"],
            history,
            stop,
        )

    def score(self, model: LinearModel) -> dict[str, float]:
        """Return the objective, and any accuracy, on all the training rows."""
        scores = self._score(model, self.design.source)
        penalty = self.penalty
        for position, layer in enumerate(model.layout.effects):
            ridge = penalty.ridges.get(position, penalty.l2)
            lasso = 0 if position in penalty.ridges else penalty.l1
            scores["loss"] += np.sum(lasso * np.abs(layer.coef.T) + ridge / 2 * layer.coef.T**2)
        return scores

    def _validate(self, model: LinearModel, held: Source) -> dict[str, float]:
        scores = {f"val_{name}": value for name, value in self._score(model, held).items()}
        return {"accuracy": self.score(model)["accuracy"], **scores} if self._classifies else scores

    def _score(self, model: LinearModel, source: Source) -> dict[str, float]:
        predictor = Predictor(self.design.schema, self.design.basis, model.coef, self.family)
        return training_scores(predictor, source)

    def _from_references(self, coef: np.ndarray) -> np.ndarray:
        """Restate the same predictions with the first class and each first level at zero."""
        coef = coef - coef[:, :1] if coef.shape[1] > 1 else coef
        return self.design.basis.against_references(coef, self.design.intercept)


def _preconditioned(basis: Basis, smoothed: Problem) -> tuple[Basis, dict[int, np.ndarray]]:
    """Rescale the smooth terms so that no ridge has more curvature than the loss.

    Otherwise the huge penalty of a term that REML has removed would make every learning rate
    diverge. The ridges on the new scale are returned too, by the position of their term.
    """
    terms = list(basis.terms)
    ridges = {}
    for position, (span, term) in enumerate(basis.placed()):
        if isinstance(term, Smooth):
            ridge = smoothed.l2[span, 0]
            scale = np.sqrt(1 + ridge / smoothed.null.curvature.mean())
            scaling = Scaling(term.scaling_or_identity.center, scale)
            ridges[position] = ridge / scale**2
            terms[position] = replace(term, scaling=scaling, ridge=ridges[position])
    return replace(basis, terms=tuple(terms)), ridges

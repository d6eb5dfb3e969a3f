"""Watching a descent: its scores, when to stop it, and the rate at which it would be stable."""

import math
from collections.abc import Mapping

import numpy as np

from tfregress.blocks.block import Block
from tfregress.blocks.runtime import Arrays
from tfregress.blocks.source import Source
from tfregress.model import LinearModel
from tfregress.objectives import CrossEntropy, Loss, SquaredError
from tfregress.predictor import best_class


class Monitor:
    """Scores a model's current weights on all rows, in float64."""

    def __init__(
        self, model: LinearModel, loss: Loss, train: Source, validation: Mapping[str, Source]
    ) -> None:
        self._model, self._loss, self._train, self._validation = model, loss, train, validation
        self._basis = model.basis
        self._classifies = isinstance(loss, CrossEntropy)

    def scores(self, objective: bool = True) -> dict[str, float]:
        """Return losses and accuracies. The training `loss` alone includes the penalty.

        Args:
            objective: Whether the training loss is wanted. It costs a pass over all rows.
        """
        coef, scores = self._model.coef, {}
        if objective or self._classifies:
            scores = self._score(self._train, coef)
            scores["loss"] += float(self._model.penalty_value())
        for prefix, source in self._validation.items():
            scores |= {f"{prefix}_{k}": value for k, value in self._score(source, coef).items()}
        return scores

    def loss_of_zero(self) -> float:
        """The yardstick for a model that starts at or near its optimum."""
        coef = self._model.coef
        return self._score(self._train, np.zeros_like(coef))["loss"] if coef.any() else 0.0

    def stable_rate(self) -> float:
        """Return one over a bound on the curvature: plain descent is stable below twice this."""

        def step(block: Block) -> Arrays:
            terms = self._basis.terms(block)
            return terms.weighted_squares(block.weight[:, None]).sum(), block.weight.sum()

        squares, weight = self._train.fold(step)
        curvature = 2 * self._loss.scale if isinstance(self._loss, SquaredError) else 0.5
        return 1 / (curvature * squares / weight + self._model.penalty.l2)

    def _score(self, source: Source, coef: np.ndarray) -> dict[str, float]:
        def step(block: Block) -> Arrays:
            with np.errstate(over="ignore", invalid="ignore"):
                logits = self._basis.logits(block, coef)
            total, _ = self._loss.total_and_gradient(block.target, logits, block.weight)
            return total, block.weight @ (best_class(logits) == block.target), block.weight.sum()

        total, correct, weight = source.fold(step)
        accuracy = {"accuracy": float(correct / weight)} if self._classifies else {}
        return {"loss": float(total / weight), **accuracy}


class EarlyStopping:
    """Counts the checks since the loss last fell by `min_delta`, and keeps the best weights."""

    def __init__(self, patience: int | None, min_delta: float) -> None:
        self._patience, self._min_delta = patience, min_delta
        self._best_loss, self._waited = math.inf, 0
        self._best_coef: np.ndarray | None = None

    def should_stop(self, loss: float, model: LinearModel) -> bool:
        if self._patience is None:
            return False
        self._waited = 0 if loss < self._best_loss - self._min_delta else self._waited + 1
        if loss < self._best_loss:
            self._best_loss, self._best_coef = loss, model.coef
        return self._waited >= self._patience

    def restore(self, loss: float, model: LinearModel) -> bool:
        """Go back to the best weights, if they beat `loss`, and say whether they did."""
        if self._best_coef is None or loss <= self._best_loss:
            return False
        model.assign(self._best_coef)
        return True

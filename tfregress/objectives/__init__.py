"""Losses and penalties. An objective is a weighted mean loss plus a penalty."""

from tfregress.objectives.losses import CrossEntropy, Loss, SquaredError
from tfregress.objectives.penalties import ElasticNet

__all__ = ["CrossEntropy", "ElasticNet", "Loss", "SquaredError"]

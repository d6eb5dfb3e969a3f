"""Figures. They are made without pyplot, so they need no screen and leave no global state."""

from tfregress.reports.plots.canvas import canvas, plain, slide
from tfregress.reports.plots.effects import plot_effects, plot_gallery
from tfregress.reports.plots.fits import (
    calibration,
    confusion_matrix,
    importances,
    points_and_curve,
    residuals,
)
from tfregress.reports.plots.training import history_curves, loss_curves, penalty_path, plot_runs

__all__ = [
    "calibration",
    "canvas",
    "confusion_matrix",
    "history_curves",
    "importances",
    "loss_curves",
    "penalty_path",
    "plain",
    "plot_effects",
    "plot_gallery",
    "plot_runs",
    "points_and_curve",
    "residuals",
    "slide",
]

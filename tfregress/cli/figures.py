"""The figures of `tfregress fit`."""

import numpy as np
from matplotlib.figure import Figure

from tfregress.cli.holdout import Judged
from tfregress.families.logged import Logged
from tfregress.prediction.predictor import Predictor
from tfregress.reports import plots
from tfregress.reports.effects.ranking import Effects
from tfregress.reports.page.document import Page
from tfregress.reports.text import number
from tfregress.rows.block import Block
from tfregress.rows.source import Source
from tfregress.tables.columns import Kind

_MOST_BARS = 20
_PLOTTED_ROWS = 2000
#: The figures that the report's page does not show as images, since it has charts of its own.
REDRAWN = {"coefficients", "effects", "loss", "confusion", "residuals", "calibration"}


def fit_figures(judged: Judged, source: Source, page: Page) -> dict[str, Figure]:
    """Draw the PNG files. Those of the effects reuse what was worked out for the page."""
    model = judged.model
    predictor = model.predictor
    figures = {
        "coefficients": effects_figure(page.effects),
        "effects": plots.plot_gallery(page.gallery.first()),
    }
    # Least squares takes one step, and then only refines it.
    is_solved = predictor.family.quadratic or isinstance(predictor.family, Logged)
    if model.record.settings["solver"] != "auto" or not (is_solved or len(model.history) < 3):
        figures["loss"] = plots.history_curves(model.history)
    if model.validation is not None:
        path = model.validation.path_table(predictor, own_units=False)
        figures["path"] = plots.penalty_path(path, model.validation.scores(), model.record.alpha)
    if judged.losses:
        figures["compare"] = plots.loss_curves(judged.losses, "epoch")
    confusion = judged.assessment.confusion
    own = sum(source.sizes)
    if confusion is not None:
        rows = "Held-out rows" if model.record.holdout["rows"] else "Training rows"
        figures["confusion"] = plots.confusion_matrix(confusion, predictor.schema.labels, rows)
    elif own:
        sample = source.take(np.unique(np.linspace(0, own - 1, _PLOTTED_ROWS, dtype=int)))
        figures |= _regression_figures(predictor, sample.weighted_rows())
    means = model.diagnostics.checks.calibration
    if means and predictor.family.link != "identity":
        figures["calibration"] = plots.calibration(means, predictor.schema.target)
    return figures


def effects_figure(effects: Effects) -> Figure:
    contrasts = map(effects.plainest, effects.ranking.index[:_MOST_BARS])
    captions = [f"{number(c.coef, 4)} {c.meaning}".removeprefix("- ") for c in contrasts]
    return plots.importances(effects.ranking, captions, effects.unit)


def _regression_figures(predictor: Predictor, sample: Block) -> dict[str, Figure]:
    schema = predictor.schema
    predicted = predictor.decide(predictor.block_eta(sample))
    figures = {"residuals": plots.residuals(sample.target, predicted, schema.target)}
    if len(schema.inputs) == 1 and not schema.levels and np.isfinite(sample.numbers).any():
        names = [*schema.names, schema.target]
        figures["fit"] = plots.points_and_curve(
            sample.numbers[:, 0],
            sample.target,
            lambda x: predictor.family.mean(predictor.eta(x)),
            names,
            schema.columns[0].kind == Kind.DATE,
        )
    return figures

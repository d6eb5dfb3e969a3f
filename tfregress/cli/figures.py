"""The figures of `tfregress fit`."""

import numpy as np
from matplotlib.figure import Figure

from tfregress.cli.assessment import Assessment
from tfregress.estimators.fitting import Fit
from tfregress.reports import plots
from tfregress.reports.effects import Effects
from tfregress.reports.text import number
from tfregress.rows.block import Block
from tfregress.rows.source import Source
from tfregress.tables.columns import Kind
from tfregress.terms.predictor import Predictor

_MOST_BARS = 20
_PLOTTED_ROWS = 2000
_AVERAGED_ROWS = 200_000


def fit_figures(fit: Fit, assessment: Assessment, source: Source) -> dict[str, Figure]:
    run, predictor = fit.run, fit.run.predictor
    figures = {
        "loss": plots.history_curves(run.history),
        "coefficients": effects_figure(Effects(run.as_reported(), run.record.importances)),
        "effects": plots.plot_effects(run),
    }
    if fit.validation is not None:
        path = fit.validation.path_table(predictor, own_units=False)
        figures["path"] = plots.penalty_path(path, fit.validation.scores(), run.record.alpha)
    if assessment.losses:
        figures["compare"] = plots.loss_curves(assessment.losses, "epoch")
    if (confusion := assessment.scores.confusion) is not None:
        rows = "Held-out rows" if run.record.holdout["rows"] else "Training rows"
        figures["confusion"] = plots.confusion_matrix(confusion, predictor.schema.labels, rows)
    elif own := sum(source.sizes):
        sample = source.take(np.unique(np.linspace(0, own - 1, _PLOTTED_ROWS, dtype=int)))
        figures |= _regression_figures(predictor, sample := sample.weighted_rows())
        if predictor.family.link != "identity" and len(sample):
            figures["calibration"] = _calibration_figure(predictor, source)
    return figures


def effects_figure(effects: Effects) -> Figure:
    contrasts = map(effects.strongest, effects.ranking.index[:_MOST_BARS])
    captions = [f"{number(c.coef, 4)} {c.meaning}".removeprefix("- ") for c in contrasts]
    return plots.importances(effects.ranking, captions, effects.unit)


def _calibration_figure(predictor: Predictor, source: Source) -> Figure:
    """Single residuals of counts and claims say little, so compare means, of many more rows."""
    stride = sum(source.sizes) // _AVERAGED_ROWS + 1

    def step(block: Block) -> np.ndarray:
        block = block.weighted_rows().take(slice(None, None, stride))
        return np.stack([block.target, predictor.decide(predictor.block_eta(block)), block.weight])

    y, predicted, weight = np.hstack(list(source.cut_for(predictor.basis.made).each(step)))
    return plots.calibration(y, predicted, weight, predictor.schema.target)


def _regression_figures(predictor: Predictor, sample: Block) -> dict[str, Figure]:
    schema, predicted = predictor.schema, predictor.decide(predictor.block_eta(sample))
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

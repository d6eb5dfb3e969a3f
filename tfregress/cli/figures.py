"""The figures of `tfregress fit`."""

import numpy as np
from matplotlib.figure import Figure

from tfregress.estimators.base import LinearEstimator
from tfregress.reports import plots
from tfregress.reports.effects import Effects
from tfregress.reports.text import number
from tfregress.rows.block import Block
from tfregress.rows.source import Source
from tfregress.statistics.scores import Scores
from tfregress.tables.columns import Kind
from tfregress.terms.predictor import Predictor

_MOST_BARS = 20
_PLOTTED_ROWS = 2000
_AVERAGED_ROWS = 200_000


def fit_figures(
    estimator: LinearEstimator, effects: Effects, source: Source, scores: Scores, rows: str
) -> dict[str, Figure]:
    predictor = estimator.run_.predictor
    figures = {
        "loss": plots.history_curves(estimator.history_),
        "coefficients": effects_figure(effects),
        "effects": estimator.plot_effects(),
    }
    if hasattr(estimator, "path_"):
        figures["path"] = estimator.plot_path()
    if scores.confusion is not None:
        labels = predictor.schema.labels
        figures["confusion"] = plots.confusion_matrix(scores.confusion, labels, rows)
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

"""The charts of how a model fits its rows. `diagnostics.checks` says what each summary holds."""

from collections.abc import Callable, Sequence

import numpy as np

from tfregress.diagnostics.checks import Summary
from tfregress.reports import text
from tfregress.reports.charts import scales
from tfregress.reports.charts.canvas import BLUE, COLORS, ORANGE, Canvas, Pen
from tfregress.reports.charts.scales import Scale

_RESIDUALS = {
    "plain": "actual − predicted",
    "log": "residual of the log",
    "quantile": "quantile residual",
    "deviance": "deviance residual",
}
_SHADES = 5
# A line with more turns than this would hide the data.
_MOST_TURNS = 200


def curve_chart(
    canvas: Canvas,
    x: np.ndarray,
    y: np.ndarray,
    predict: Callable[[np.ndarray], np.ndarray],
    names: Sequence[str],
    is_date: bool,
) -> None:
    """Draw a model of one column through its rows. `names` are the column's and the target's."""
    if is_date:
        grid = np.unique(x[np.isfinite(x)])  # An even grid would beat against a weekly cycle.
        across = scales.dates(*scales.ends(x), names[0])
    else:
        grid = np.linspace(np.nanmin(x), np.nanmax(x), 300)
        across = scales.around(x, names[0])
    curve = np.ravel(predict(grid[:, None]))
    canvas.set_scales(across, scales.around(np.append(y, curve), names[1]))
    canvas.dots(x, y, BLUE, 2.1, 0.7, "data")
    if np.count_nonzero(np.diff(curve[1:] > curve[:-1])) > _MOST_TURNS:
        canvas.dots(grid, curve, ORANGE, 1.1, label="model")
    else:
        canvas.line(grid, curve, Pen(ORANGE), "model")


def residual_chart(canvas: Canvas, cloud: Summary, target: str) -> None:
    """Draw residuals against predictions. A point is a row, or a cell if it has a `share`."""

    def in_own_units(predicted: Sequence[float]) -> np.ndarray:
        return 10 ** np.array(predicted) if cloud["log"] else np.array(predicted)

    across, up = in_own_units(cloud["x"]), np.array(cloud["y"])
    scale_of = scales.logs if cloud["log"] else scales.around
    x = scale_of(across, f"predicted {target}")
    canvas.set_scales(x, scales.around(np.append(up, 0), _RESIDUALS[cloud["kind"]]))
    if "share" in cloud:
        shades = np.ceil(_SHADES * np.sqrt(np.divide(cloud["share"], max(cloud["share"]))))
        for shade in np.unique(shades):
            alpha = 0.15 + 0.8 * shade / _SHADES
            label = "rows, darker where dense" if shade == _SHADES else None
            canvas.dots(across[shades == shade], up[shades == shade], BLUE, 2.1, alpha, label)
    else:
        canvas.dots(across, up, BLUE, 2.1, 0.6)
    if trend := cloud["trend"]:
        canvas.guide([x.low, x.high], 0)
        canvas.line(
            in_own_units(trend["predicted"]), trend["actual"], Pen(ORANGE, 2.2), "their mean"
        )
    else:
        canvas.line([x.low, x.high], 0, Pen(ORANGE))


def qq_chart(canvas: Canvas, quantiles: Summary, kind: str) -> None:
    """Draw the quantiles of some kind of residuals against a normal distribution's."""
    name = _RESIDUALS["quantile"] if kind == "quantile" else "standardised residual"
    x = scales.around(quantiles["normal"], "normal quantile")
    canvas.set_scales(x, scales.around(quantiles["normal"] + quantiles["observed"], name))
    canvas.guide([x.low, x.high], [x.low, x.high])
    canvas.dots(quantiles["normal"], quantiles["observed"], BLUE, 2)


def calibration_chart(canvas: Canvas, means: Summary, target: str) -> None:
    """Draw the mean target against the mean prediction, for each tenth of the predictions.

    With an exposure both are rates.
    """
    reach = 2 * np.array(means["error"])
    span = np.concatenate([means["predicted"], means["actual"] - reach, means["actual"] + reach])
    if "per" in means:
        name = text.cut(target, 20)
        across = f"predicted {name} per unit of {text.cut(means['per'], 20)}"
        up = f"actual rate of {name}"
    else:
        across = f"mean predicted {target}"
        up = f"mean actual {target}"
    x = scales.around(span, across)
    canvas.set_scales(x, scales.around(span, up))
    canvas.guide([x.low, x.high], [x.low, x.high], "actual = predicted")
    _group_means(canvas, means, BLUE, "a tenth of the rows")


def class_calibration_chart(canvas: Canvas, classes: list[Summary]) -> None:
    """Draw each class's share of the rows against its mean probability."""
    means = [one["calibration"] for one in classes]
    top = max(max(one.get(name, [0])) for one in means for name in ("predicted", "actual"))
    top = min(1, 1.3 * top) if top else 1
    x = _shares("mean probability", top)
    canvas.set_scales(x, _shares("actual share", top))
    canvas.guide([x.low, x.high], [x.low, x.high])
    for color, one, own in zip(COLORS, classes, means, strict=False):
        if len(classes) > 1:
            canvas.line(own.get("predicted", []), own.get("actual", []), Pen(color, 1))
        _group_means(canvas, own, color, text.cut(one["label"], 16))


def roc_chart(canvas: Canvas, classes: list[Summary]) -> None:
    canvas.set_scales(_shares("false positive rate"), _shares("recall (true positive rate)"))
    canvas.guide([0, 1], [0, 1])
    for color, one in zip(COLORS, classes, strict=False):
        label = f"{text.cut(one['label'], 16)}: AUC {one['auc']:.3f}"
        canvas.line([0, *one["false_positive_rate"]], [0, *one["recall"]], Pen(color), label)


def precision_chart(canvas: Canvas, classes: list[Summary]) -> None:
    canvas.set_scales(_shares("recall"), _shares("precision"))
    if len(classes) == 1:
        canvas.guide([0, 1], classes[0]["share"])
    for color, one in zip(COLORS, classes, strict=False):
        label = f"{text.cut(one['label'], 16)}: AP {one['average_precision']:.3f}"
        precision = [one["precision"][0], *one["precision"]]
        canvas.line([0, *one["recall"]], precision, Pen(color), label)


def _group_means(canvas: Canvas, means: Summary, color: str, label: str) -> None:
    """Draw each group's mean, with a bar of two standard errors to either side."""
    at, actual, error = (np.array(means.get(name, [])) for name in ("predicted", "actual", "error"))
    canvas.error_bars(at, actual - 2 * error, at, actual + 2 * error, color)
    canvas.dots(at, actual, color, label=label)


def _shares(label: str, top: float = 1) -> Scale:
    return scales.numbers(0, top, label).widened(0.02, 0.02)

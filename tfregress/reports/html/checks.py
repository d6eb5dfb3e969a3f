"""The charts that show how a model errs, each with a line on how to read it."""

import numpy as np
import pandas as pd

from tfregress.diagnostics.checks import Checks, Summary
from tfregress.reports import text
from tfregress.reports.html import markup, scales
from tfregress.reports.html.chart import COLORS, Chart, legend
from tfregress.reports.html.scales import Scale

_BLUE, _ORANGE = COLORS[:2]
_RESIDUALS = {
    "plain": "actual − predicted",
    "log": "residual of the log",
    "quantile": "quantile residual",
    "deviance": "deviance residual",
}
_SHADES = 5
_MOST_STEPS = 400


def regression_cards(checks: Checks, target: str) -> list[str]:
    if not checks.residuals:
        return []
    cards = [_residuals(checks.residuals, target), _quantiles(checks.quantiles, checks.residuals)]
    if means := checks.calibration:
        reach = 2 * np.array(means["error"])
        ends = np.concatenate(
            [means["predicted"], means["actual"] - reach, means["actual"] + reach]
        )
        what = "mean {} {}" if "per" not in means else "{} rate of {}"
        x, y = (scales.around(ends, what.format(side, target)) for side in ("predicted", "actual"))
        key = f"Rates are per unit of {text.cut(means['per'])}." if "per" in means else ""
        cards.append(_calibration([means], x, y, markup.aside(key)))
    return cards


def classification_cards(checks: Checks) -> list[str]:
    if not (classes := checks.by_class):
        return []
    roc = Chart(_shares("false positive rate"), _shares("recall (true positive rate)"))
    roc.guide([0, 1], [0, 1])
    precise = Chart(_shares("recall"), _shares("precision"))
    if len(classes) == 1:
        precise.guide([0, 1], classes[0]["share"])
    for color, one in zip(COLORS, classes, strict=False):
        roc.line([0, *one["false_positive_rate"]], [0, *one["recall"]], color)
        precise.line([0, *one["recall"]], [one["precision"][0], *one["precision"]], color)

    def key(score: str, name: str) -> str:
        return legend(f"{text.cut(c['label'], 16)}: {name} {c[score]:.3f}" for c in classes)

    means = [one["calibration"] for one in classes]
    top = max(max(one.get(name, [0])) for one in means for name in ("predicted", "actual"))
    x, y = (_shares(side, min(1, 1.3 * top or 1)) for side in ("mean probability", "actual share"))
    named = legend(text.cut(one["label"], 16) for one in classes)
    return [
        _calibration(means, x, y, named) if any(means) else "",
        markup.card(
            "ROC curve",
            roc.image(),
            key("auc", "AUC"),
            subtitle="Nearer the top left is better. Dashed is chance.",
        ),
        markup.card(
            "Precision and recall",
            precise.image(),
            key("average_precision", "AP"),
            subtitle="Higher is better. AP is the average precision.",
        ),
    ]


def confusion_table(confusion: Summary, classes: int) -> str:
    """Shade each cell by its share of the actual class."""
    if not confusion:
        return ""
    labels, rows = confusion["labels"], []
    for label, counts, total in zip(labels, confusion["counts"], confusion["totals"], strict=True):
        cells = (_cell(count, count / (total or 1)) for count in counts)
        rows.append(markup.wrap("tr", [markup.tag("th", text.cut(label)), *cells]))
    headings = ["actual ↓  predicted →", *(text.cut(label, 14) for label in labels)]
    key = "The shade is the cell's share of its row."
    if len(labels) < classes:
        key += f" These are the {len(labels)} commonest of {classes:,} classes."
    table = markup.framed((markup.tag("th", heading) for heading in headings), rows, "matrix")
    return markup.wrap("div", [markup.card("Confusion matrix", table, subtitle=key)], "below")


def loss_card(history: pd.DataFrame) -> str:
    curves = {name: history.set_index("step")[name] for name in history if name.endswith("loss")}
    curves = {name: curve[np.isfinite(curve)] for name, curve in curves.items()}
    if not len(losses := pd.concat(curves)):
        return ""
    is_log = losses.max() > 30 * losses.min() > 0
    y = scales.logs(np.log10(losses), "loss") if is_log else scales.around(losses, "loss")
    chart = Chart(scales.numbers(0, history["step"].max(), "step", whole=True), y)
    for color, curve in zip(COLORS, curves.values(), strict=False):
        curve = curve.iloc[:: len(curve) // _MOST_STEPS + 1]
        chart.line(curve.index, np.log10(curve) if is_log else curve, color)
    return markup.card("The loss", chart.image(), legend(curves) if len(curves) > 1 else "")


def _residuals(cells: Summary, target: str) -> str:
    x = (scales.logs if cells["log"] else scales.around)(cells["x"], f"predicted {target}")
    chart = Chart(x, scales.around([0, *cells["y"]], _RESIDUALS[cells["kind"]]))
    across, up, share = (np.array(cells[name]) for name in ("x", "y", "share"))
    shades = np.ceil(_SHADES * np.sqrt(share / share.max()))
    for shade in np.unique(shades):
        alpha = 0.15 + 0.8 * shade / _SHADES
        chart.dots(across[shades == shade], up[shades == shade], _BLUE, 2.1, alpha)
    chart.guide([x.low, x.high], 0)
    if trend := cells["trend"]:
        chart.line(trend["predicted"], trend["actual"], _ORANGE, 2.2)
    advice = "Look for a level cloud of even height."
    key = legend(["rows, darker where dense", "their mean"][: 1 + bool(trend)])
    return markup.card("Residuals", chart.image(), key, subtitle=advice)


def _quantiles(points: Summary, cells: Summary) -> str:
    name = _RESIDUALS["quantile"] if cells["kind"] == "quantile" else "standardised residual"
    x = scales.around(points["normal"], "normal quantile")
    chart = Chart(x, scales.around(points["normal"] + points["observed"], name))
    chart.guide([x.low, x.high], [x.low, x.high])
    chart.dots(points["normal"], points["observed"], _BLUE, 2)
    advice = "Ends steeper than the line mean heavy tails."
    return markup.card("QQ plot", chart.image(), subtitle=advice)


def _calibration(groups: list[Summary], x: Scale, y: Scale, key: str = "") -> str:
    chart = Chart(x, y)
    chart.guide([x.low, x.high], [x.low, x.high])
    for color, means in zip(COLORS, groups, strict=False):
        at, actual, error = (np.array(means.get(n, [])) for n in ("predicted", "actual", "error"))
        if len(groups) > 1:
            chart.line(at, actual, color, 1)
        chart.segments(at, actual - 2 * error, at, actual + 2 * error, color)
        chart.dots(at, actual, color)
    advice = "Each group of rows should be on the line."
    return markup.card("Calibration", chart.image(), key, subtitle=advice)


def _shares(label: str, top: float = 1) -> Scale:
    return scales.numbers(0, top, label).widened(0.02, 0.02)


def _cell(count: float, share: float) -> str:
    look = f"background: rgba(42, 111, 187, {share:.2f})" + "; color: #fff" * (share > 0.6)
    return f'<td style="{look}">{count:{",.0f" if count >= 100 else ".3g"}}</td>'

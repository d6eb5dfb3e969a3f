"""The page's charts, each on a card with its title, its legend and a line on how to read it."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from tfregress.diagnostics.checks import Checks, Summary
from tfregress.reports import text
from tfregress.reports.charts import fit_charts
from tfregress.reports.charts.effect_charts import effect_chart
from tfregress.reports.charts.svg_canvas import SvgCanvas, ramp
from tfregress.reports.charts.training_charts import loss_chart, thinned
from tfregress.reports.effects.gallery import Gallery, heading
from tfregress.reports.page import markup

_ON_THE_LINE = "Each group of rows should be on the line."
_LOSS_POINTS = 200


def effect_cards(shown: Gallery) -> list[str]:
    cards = []
    for effect, limits in shown.panels():
        title, note = heading(effect, text.cut)
        chart = drawn(effect_chart, effect, limits, shown.unit)
        cards.append(markup.card(title, chart, subtitle=note))
    return cards


def regression_cards(checks: Checks, target: str) -> list[str]:
    if not checks.residuals:
        return []
    cloud = drawn(fit_charts.residual_chart, checks.residuals, target)
    quantiles = drawn(fit_charts.qq_chart, checks.quantiles, checks.residuals["kind"])
    cards = [
        markup.card("Residuals", cloud, subtitle="Look for a level cloud of even height."),
        markup.card("QQ plot", quantiles, subtitle="Ends steeper than the line mean heavy tails."),
    ]
    if means := checks.calibration:
        chart = drawn(fit_charts.calibration_chart, means, target)
        key = f"Rates are per unit of {text.cut(means['per'])}." if "per" in means else ""
        cards.append(markup.card("Calibration", chart, markup.aside(key), subtitle=_ON_THE_LINE))
    return cards


def classification_cards(checks: Checks) -> list[str]:
    classes = checks.by_class
    if not classes:
        return []
    cards = []
    if any(one["calibration"] for one in classes):
        chart = drawn(fit_charts.class_calibration_chart, classes)
        cards.append(markup.card("Calibration", chart, subtitle=_ON_THE_LINE))
    return [
        *cards,
        markup.card(
            "ROC curve",
            drawn(fit_charts.roc_chart, classes),
            subtitle="Nearer the top left is better. Dashed is chance.",
        ),
        markup.card(
            "Precision and recall",
            drawn(fit_charts.precision_chart, classes),
            subtitle="Higher is better. AP is the average precision.",
        ),
    ]


def confusion_table(confusion: Summary, classes: int) -> str:
    """Shade each cell by its share of the actual class."""
    if not confusion:
        return ""
    labels = confusion["labels"]
    rows = []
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
    steps = history.set_index("step")
    curves = {name: thinned(steps[name], _LOSS_POINTS) for name in steps if name.endswith("loss")}
    if not any(np.isfinite(curve).any() for curve in curves.values()):
        return ""
    return markup.card("The loss", drawn(loss_chart, curves, "step"))


def drawn(chart: Callable[..., None], *arguments: Any) -> str:
    """Return a chart and its legend. An untrusted notebook strips inline SVG, but shows images."""
    canvas = SvgCanvas()
    chart(canvas, *arguments)
    name = ", ".join(text.cut(scale.label) for scale in (canvas.y, canvas.x) if scale.label)
    image = markup.image(name, "svg+xml", canvas.svg().encode())
    keys = [
        f"<span>{markup.swatch(color)} {markup.escape(text.cut(label, 40))}</span> "
        for label, color in canvas.keys
    ]
    if shading := canvas.shading:
        shades = "".join(markup.swatch(color, 5) for color in ramp())
        size = text.short(float(f"{shading.high:.2g}"))
        keys.append(markup.tag("span", text.cut(shading.label, 40)))
        keys.append(f" <span>−{size} {shades} {size}</span>")
    return image + markup.wrap("div", keys, "legend") if keys else image


def _cell(count: float, share: float) -> str:
    look = f"background: rgba(42, 111, 187, {share:.2f})"
    if share > 0.6:
        look += "; color: #fff"
    return f'<td style="{look}">{count:{",.0f" if count >= 100 else ".3g"}}</td>'

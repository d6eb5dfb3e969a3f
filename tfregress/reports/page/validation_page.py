"""A validation as a page, or as a notebook's output."""

from tfregress.diagnostics.coverage import LEVEL
from tfregress.diagnostics.validation import Validation
from tfregress.reports import text, validation_tables
from tfregress.reports.charts import validation_charts as charts
from tfregress.reports.page import markup
from tfregress.reports.page.cards import drawn

_MOST_ROWS = 200
_MOST_DRAWN = 20


def fragment(found: Validation, model: str = "") -> str:
    """Lay out the charts and then the tables. `model` names the model, if it has a name."""
    parts = [
        markup.tag("h1", validation_tables.title(found)),
        markup.tag("p", model, "lead"),
        *(markup.tag("p", note, "warning") for note in found.notes),
        markup.grid(_cards(found)),
    ]
    for title, cells, key in validation_tables.sections(found, _MOST_ROWS):
        parts.append(markup.section(title, markup.table(cells), markup.aside(key)))
    return markup.fragment(parts)


def _cards(found: Validation) -> list[str]:
    what = text.cut(found.target if found.event is None else found.event, 20)
    if found.exposure:
        unit = f"{what} per unit of {text.cut(found.exposure, 16)}"
    else:
        unit = f"mean {what}" if found.event is None else f"share of {what}"
    lift = drawn(charts.lift_chart, found.lift, unit)
    cards = [markup.card("Lift", lift, subtitle="The dots should rise, and follow the line.")]

    if found.lift["lift"].ge(0).all():
        chart = drawn(
            charts.lorenz_chart, found.lift, "exposure" if found.exposure else "rows", what
        )
        cards.append(markup.card("Lorenz curve", chart, subtitle="A deeper curve ranks better."))
    if found.by:
        shown = validation_tables.largest_segments(found, _MOST_DRAWN)[1:]
        which = f"By {text.cut(found.by)}"
        which += f", the {_MOST_DRAWN} largest." if len(found.scores) > len(shown) + 1 else "."
        ratios = found.scores["actual_over_expected"].iloc[shown]
        chart = drawn(charts.segment_chart, ratios, "actual over expected", 1)
        cards.append(markup.card("Actual over expected", chart, subtitle=which))
        if len(found.coverage):
            covered = found.coverage["covered"].iloc[shown]
            chart = drawn(charts.segment_chart, covered, "share covered", LEVEL)
            cards.append(markup.card("Interval coverage", chart, subtitle=which))
    if len(found.thresholds):
        chart = drawn(charts.threshold_chart, validation_tables.telling_thresholds(found))
        cards.append(markup.card("Thresholds", chart, subtitle=f"Of flagging rows as {what}."))
    if len(found.drift):
        chart = drawn(charts.drift_chart, validation_tables.worst_drift(found, _MOST_DRAWN)["psi"])
        key = f"The lines are at {charts.SOME_DRIFT} and {charts.MUCH_DRIFT}."
        cards.append(markup.card("Drift from training", chart, subtitle=key))
    return cards

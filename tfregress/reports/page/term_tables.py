"""The page's tables of columns and coefficients, which stay readable however wide the model is."""

import numpy as np

from tfregress.reports import text
from tfregress.reports.charts.canvas import BLUE
from tfregress.reports.effects.coefficients import CoefficientTable
from tfregress.reports.effects.ranking import Effects
from tfregress.reports.page import markup
from tfregress.reports.page.markup import tag, wrap

_MOST_COLUMNS, _MOST_SMOOTHS = 15, 200
# The most rows of coefficients, and of those the most for one category.
_MOST_ROWS, _MOST_LEVELS = 400, 30
# Fewer terms than this stay in the model's own order.
_RANKED_FROM = 25
_MOST_REFERENCES, _MOST_CLASSES_ABREAST = 60, 10
# The cells of a term's name, and the pixels of the longest bar.
_NAME, _BAR = 72, 130
_HEADINGS = {"std_err": "std. error", "p_value": "p-value", "ci_low": "2.5%", "ci_high": "97.5%"}


def columns_table(effects: Effects) -> str:
    leading = effects.ranking.iloc[:_MOST_COLUMNS]
    if len(leading) < 2:
        return ""
    longest = leading.max() or 1
    ratio = effects.coefficients.ratio_name
    contrasts = [effects.plainest(name) for name in leading.index]
    has_errors = bool(effects.groups) and any(np.isfinite(one.std_err) for one in contrasts)
    rows = []
    for (name, share), contrast in zip(leading.items(), contrasts, strict=True):
        bar = markup.swatch(BLUE, _BAR * share / longest)
        cells = [
            tag("th", text.cut(name, 40)),
            tag("td", f"{share:z.1%}"),
            wrap("td", [bar], "words"),
            tag("td", text.number(contrast.coef, 4)),
            tag("td", text.number(contrast.std_err, 4)) if has_errors else "",
            tag("td", text.ratio(contrast.ratio)) if ratio else "",
            tag("td", contrast.meaning, "words"),
        ]
        rows.append(wrap("tr", cells))
    optional = [_HEADINGS["std_err"] if has_errors else "", ratio]
    headings = ["", "share", "", "effect", *filter(None, optional), ""]
    table = markup.framed((tag("th", heading) for heading in headings), rows)
    return table + markup.aside(effects.ranking_key(len(leading)))


def smooths_table(effects: Effects) -> str:
    smooths = effects.smooths
    if not smooths:
        return ""
    key = smooths.key(effects.scale, _MOST_SMOOTHS)
    return markup.table(smooths.rows(_MOST_SMOOTHS)) + markup.aside(key)


def coefficients_table(effects: Effects) -> str:
    """List the coefficients but for smooth terms', with the leading columns first if many."""
    predictor = effects.model.predictor
    table = effects.coefficients
    every = table.listed_terms
    if not len(every):
        return ""
    terms = every[~_rare_levels(effects)[every]]
    if len(terms) >= _RANKED_FROM:
        shares = effects.ranking.reindex(list(predictor.basis.columns), fill_value=0)
        weight = predictor.basis.powers.sign() @ shares.to_numpy()
        weight[0] = np.inf
        terms = terms[np.argsort(-weight[terms], kind="stable")]
    terms = terms[np.argsort(~np.isin(terms, effects.other_terms), kind="stable")]
    outputs = table.listed_outputs
    if table.headings == ["coef"] and 1 < len(outputs) <= _MOST_CLASSES_ABREAST:
        terms = terms[:_MOST_ROWS]
        rows = table.by_class(terms, _NAME)
    else:
        outputs = outputs[: _MOST_ROWS // 4]
        terms = terms[: _MOST_ROWS // len(outputs)]
        rows = _by_term(table, terms, outputs)
    notes = [table.references_key(_MOST_REFERENCES), table.reference_class_key]
    shown = len(terms) * len(outputs)
    count = len(every) * len(table.listed_outputs)
    if shown < count:
        which = "those of the leading columns, and of their commonest levels"
        notes.insert(0, f"These are {shown:,} of {count:,} coefficients: {which}.")
    notes.append("summary() and coefficients.csv have every term.")
    return markup.table(rows) + markup.aside(" ".join(filter(None, notes)))


def _by_term(table: CoefficientTable, terms: np.ndarray, outputs: range) -> list[list[str]]:
    schema = table.model.predictor.schema
    has_classes = schema.outputs > 1
    headings = [_HEADINGS.get(heading, heading) for heading in table.headings]
    rows = [["", "class", *headings] if has_classes else ["", *headings]]
    for term, name in zip(terms, table.term_names(terms, _NAME), strict=True):
        for output in outputs:
            label = [text.cut(schema.labels[output])] if has_classes else []
            rows.append([name, *label, *table.cells(term, output)])
    return rows


def _rare_levels(effects: Effects) -> np.ndarray:
    """Mask the coefficients of all but each category's commonest levels."""
    basis = effects.model.predictor.basis
    is_rare = np.zeros(basis.size, bool)
    for _, span, shares in basis.levels:
        is_rare[span.start + np.argsort(-shares, kind="stable")[_MOST_LEVELS:]] = True
    return is_rare

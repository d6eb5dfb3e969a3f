"""The terminal's table of what the columns do: every term, or a line for each leading column."""

from dataclasses import dataclass
from itertools import compress

from tfregress.reports import text
from tfregress.reports.effects.coefficients import LABEL_WIDTH
from tfregress.reports.effects.ranking import Contrast, Effects

_MOST_LINES, _MOST_SMOOTHS = 16, 12
_MOST_CLASSES_ABREAST = 5
# The widths to which a column's name and a term's are cut.
_COLUMN, _TERM = 26, 28


@dataclass(frozen=True)
class EffectTable:
    effects: Effects

    def whole(self) -> str | None:
        """Tabulate every term but for a panel's groups, unless they are too many."""
        effects = self.effects
        table, smooths = effects.coefficients, effects.smooths
        outputs = effects.model.predictor.schema.outputs
        abreast = 1 < outputs <= _MOST_CLASSES_ABREAST and effects.model.estimates.std_err is None
        lines = len(effects.other_terms) * (1 if abreast else len(table.listed_outputs))
        if lines > _MOST_LINES or len(smooths) > _MOST_SMOOTHS:
            return None
        terms = ""
        if lines:
            references = text.wrap(table.references_key(_MOST_LINES, effects.groups))
            terms = "\n".join(
                filter(None, [self._terms(abreast), references, table.reference_class_key])
            )
        if not smooths:
            return "\n".join(filter(None, [terms, self._shares()]))
        key = text.wrap(smooths.key(effects.scale, _MOST_SMOOTHS))
        first = f"{text.table(smooths.rows(_MOST_SMOOTHS))}\n{key}"
        return "\n\n".join(filter(None, [first, terms, self._shares()]))

    def leading(self, count: int) -> str:
        """Sum up each of the first few columns in one contrast."""
        effects = self.effects
        table = effects.coefficients
        leading = effects.ranking.iloc[:count]
        if not len(leading):
            return ""
        contrasts = [effects.plainest(name) for name in leading.index]
        rows = [["", "share", "effect", "std_err", table.ratio_name, "p_value"]] + [
            [
                text.cut(name, _COLUMN),
                f"{share:z.1%}",
                text.number(contrast.coef, 4),
                text.number(contrast.std_err, 4),
                text.ratio(contrast.ratio),
                text.p_value(contrast.p_value),
            ]
            for (name, share), contrast in zip(leading.items(), contrasts, strict=True)
        ]
        is_tested = any(row[-1] != "-" for row in rows[1:])
        has_errors = is_tested and bool(effects.groups)
        shown = [True, True, True, has_errors, bool(table.ratio_name), is_tested]
        heading, *lines = text.table(list(compress(row, shown)) for row in rows).split("\n")
        lines = list(map(_explained, lines, contrasts))
        key = text.wrap(effects.ranking_key(len(leading)))
        return "\n".join(filter(None, [heading, *lines, key, table.reference_class_key]))

    def _terms(self, classes_abreast: bool) -> str:
        table = self.effects.coefficients
        terms = self.effects.other_terms
        if classes_abreast:
            return text.table(table.by_class(terms, _TERM))
        schema = table.model.predictor.schema
        named = list(zip(terms, table.term_names(terms, _TERM), strict=True))
        labels = [text.cut(label, LABEL_WIDTH) for label in schema.labels]
        prefixes = [f"{label}: " for label in labels] if schema.outputs > 1 else [""]
        lines = [
            [text.cut(prefixes[output] + name, 36), *table.cells(term, output)]
            for output in table.listed_outputs
            for term, name in named
        ]
        return text.table([["", *table.headings], *lines])

    def _shares(self) -> str:
        effects = self.effects
        ranking = effects.ranking
        if len(ranking) < 2:
            return ""
        leading = ranking.drop(effects.groups).iloc[:_MOST_LINES]
        ranked = [f"{text.cut(name)} {part:z.0%}" for name, part in leading.items()]
        others = ranking.drop([*leading.index, *effects.groups])
        if len(others):
            ranked.append(f"and {len(others):,} more {others.sum():z.0%}")
        title = f"Shares of the variance of {effects.unit}"
        return text.wrap(f"{title}: {', '.join(ranked)}. {effects.groups_key}")


def _explained(line: str, contrast: Contrast) -> str:
    """Say what a line's effect compares, without the levels' sizes if they do not fit."""
    meaning = contrast.meaning
    if contrast.brief and text.width(f"{line}  {meaning}") > text.WIDTH:
        meaning = contrast.brief
    return text.wrap(f"{line}  {meaning}", indent=text.width(line) + 2)

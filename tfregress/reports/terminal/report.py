"""A model on one screen."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Any

import pandas as pd

from tfregress.reports import overview, text
from tfregress.reports.concerns import warnings_of
from tfregress.reports.effects.coefficients import LABEL_WIDTH
from tfregress.reports.effects.ranking import Contrast, Effects
from tfregress.reports.page import PAGE
from tfregress.reports.scoring import Scoring, score_key, score_rows
from tfregress.reports.terminal import printable
from tfregress.runs.model import Model
from tfregress.runs.network import Network

# A screen has 40 lines, and the last three say where the model is.
_LINES = 37
_FEWEST_COLUMNS, _ENOUGH_COLUMNS, _MOST_COLUMNS = 5, 8, 12
_DETAILS = {"Penalty", "Solver", "Fit"}
_MOST_LAYERS = 16


def report(model: Model) -> str:
    """Say as much as fits on a screen. The page has the rest."""
    for screen in _screens(model.as_reported()):
        if text.height(screen) <= _LINES:
            break
    return screen


def _screens(model: Model) -> Iterator[str]:
    """Lay the report out ever more briefly: its notes, then its columns, then its overview."""
    warnings = "\n".join(text.wrap(f"Warning: {line}") for line in warnings_of(model))
    facts = overview.facts(model)
    scores = _scores(model)
    table = EffectTable(Effects(model))

    def laid_out(facts: dict[str, str], columns: str, notes: list[str]) -> str:
        noted = "\n".join(text.wrap(f"Note: {note}") for note in notes)
        return "\n\n".join(
            filter(None, [warnings, _overview(model, facts), scores, columns, noted])
        )

    brief = overview.notes(model, brief=True)
    whole = table.whole()
    if whole is not None:
        yield laid_out(facts, whole, overview.notes(model))
        yield laid_out(facts, whole, brief)
    for count in range(_MOST_COLUMNS, _ENOUGH_COLUMNS - 1, -1):
        yield laid_out(facts, table.leading(count), brief)
    main = {name: fact for name, fact in facts.items() if name not in _DETAILS}
    for count in range(_ENOUGH_COLUMNS, _FEWEST_COLUMNS - 1, -1):
        yield laid_out(main, table.leading(count), brief)


def network_report(network: Network) -> str:
    """Describe any Keras model."""
    facts = (f"{name + ':':11}{value}" for name, value in overview.network_facts(network).items())
    lines = [overview.network_title(network), *facts]
    if layers := network.layout["layers"]:
        table = pd.DataFrame(layers).to_string(index=False, max_rows=_MOST_LAYERS, max_colwidth=40)
        lines += ["", table]
    return printable("\n".join(lines))


def location(folder: Path) -> str:
    """Return the end of a report, which can be shown only once the folder exists."""
    page = f"\nReport: {printable(folder / PAGE)}" if (folder / PAGE).exists() else ""
    return f"{page}\nModel: {printable(folder)}"


def score_table(
    rows: dict[str, dict[str, Any]],
    rare_class: Any = None,
    positive: Any = None,
    is_network: bool = False,
) -> str:
    """Tabulate the scores of some models, and say whose recall and precision they are."""
    key = text.wrap(score_key(rows, rare_class, positive, is_network))
    return "\n".join(filter(None, [text.table(score_rows(rows)), key]))


def _overview(model: Model, facts: dict[str, str]) -> str:
    lines = [overview.title(model), *(f"{n + ':':10}{v}" for n, v in facts.items())]
    lines = [text.wrap(line, indent=10) for line in lines]
    if formula := overview.formula(model):
        lines.insert(1, f"Formula:  {printable(formula)}")
    return "\n".join(lines)


def _scores(model: Model) -> str:
    scoring = Scoring.of(model)
    if scoring is None:
        scores = (f"{name} {text.number(value)}" for name, value in model.record.metrics.items())
        return text.wrap(", ".join(scores))
    table = score_table(scoring.rows, scoring.rare_class, model.predictor.schema.positive)
    after = map(text.wrap, filter(None, [scoring.verdict, scoring.coverage, scoring.comparison]))
    return "\n".join([text.wrap(scoring.title), table, *after])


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

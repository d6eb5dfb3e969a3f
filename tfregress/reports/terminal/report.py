"""A model on one screen."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from tfregress.reports import overview, text
from tfregress.reports.concerns import warnings_of
from tfregress.reports.effects.ranking import Effects
from tfregress.reports.page import PAGE
from tfregress.reports.scoring import Scoring, score_key, score_rows
from tfregress.reports.terminal import printable
from tfregress.reports.terminal.effect_table import EffectTable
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
    after = map(text.wrap, filter(None, [scoring.verdict, scoring.comparison]))
    return "\n".join([text.wrap(scoring.title), table, *after])

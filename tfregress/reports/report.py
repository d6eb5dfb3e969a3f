"""A run on one screen."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tfregress.reports import overview, text
from tfregress.reports.concerns import warnings_of
from tfregress.reports.effect_table import EffectTable
from tfregress.reports.effects import Effects
from tfregress.reports.scoring import Scoring, score_key, score_rows
from tfregress.reports.terminal import printable
from tfregress.runs.model import Model

#: The name of the report's page in a run folder.
PAGE = "report.html"
# A screen has 40 lines, and the last three say where the model is.
_LINES = 37
_FEWEST_COLUMNS, _ENOUGH_COLUMNS, _MOST_COLUMNS = 5, 8, 12
_DETAILS = {"Penalty", "Solver", "Fit"}


def report(run: Model) -> str:
    """Say as much as fits on a screen. The page has the rest."""
    for screen in _screens(run.as_reported()):
        if text.height(screen) <= _LINES:
            break
    return screen


def _screens(run: Model) -> Iterator[str]:
    """Lay the report out ever more briefly: its notes, then its columns, then its overview."""
    warnings = "\n".join(text.wrap(f"Warning: {line}") for line in warnings_of(run))
    facts, scores = overview.facts(run), _scores(run)
    table = EffectTable(Effects(run))

    def laid_out(facts: dict[str, str], columns: str, notes: list[str]) -> str:
        noted = "\n".join(text.wrap(f"Note: {note}") for note in notes)
        return "\n\n".join(filter(None, [warnings, _overview(run, facts), scores, columns, noted]))

    brief = overview.notes(run, brief=True)
    if (whole := table.whole()) is not None:
        yield laid_out(facts, whole, overview.notes(run))
        yield laid_out(facts, whole, brief)
    for count in range(_MOST_COLUMNS, _ENOUGH_COLUMNS - 1, -1):
        yield laid_out(facts, table.leading(count), brief)
    main = {name: fact for name, fact in facts.items() if name not in _DETAILS}
    for count in range(_ENOUGH_COLUMNS, _FEWEST_COLUMNS - 1, -1):
        yield laid_out(main, table.leading(count), brief)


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


def _overview(run: Model, facts: dict[str, str]) -> str:
    lines = [overview.title(run), *(f"{n + ':':10}{v}" for n, v in facts.items())]
    lines = [text.wrap(line, indent=10) for line in lines]
    if formula := overview.formula(run):
        lines.insert(1, f"Formula:  {printable(formula)}")
    return "\n".join(lines)


def _scores(run: Model) -> str:
    if not (scoring := Scoring.of(run)):
        scores = (f"{name} {text.number(value)}" for name, value in run.record.metrics.items())
        return text.wrap(", ".join(scores))
    table = score_table(scoring.rows, scoring.rare_class, run.predictor.schema.positive)
    after = map(text.wrap, filter(None, [scoring.verdict, scoring.comparison]))
    return "\n".join([text.wrap(scoring.title), table, *after])

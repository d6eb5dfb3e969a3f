"""Giving the rows of an exact fit to the device that the settings ask for."""

from dataclasses import replace

from tfregress.accelerator.choice import Work, choose_accelerator, may_use_a_device
from tfregress.estimators.settings import Settings
from tfregress.families import Family
from tfregress.rows.source import Source
from tfregress.tables.schema import Schema

# The warm-started paths of five folds, and that of all rows, take about as long as this many fits.
_SOLVES_IN_A_CROSS_VALIDATION = 30


def accelerated(settings: Settings, source: Source, schema: Schema, family: Family) -> Source:
    device = settings.device
    if settings.solver != "auto" or not may_use_a_device(device):
        return source
    if settings.l1_ratio and device == "auto":  # The lasso's passes read only a few columns.
        return source
    terms = settings.terms(schema)
    dense = 1 + sum(term.size for term in terms if term.nonzeros is None)
    work = Work(
        family,
        rows=sum(source.sizes),
        columns=len(schema.number_names),
        dense=dense,
        scattered=sum(term.nonzeros or 0 for term in terms),
        width=1 + sum(term.size for term in terms) + sum(map(len, schema.levels.values())),
        solves=_SOLVES_IN_A_CROSS_VALIDATION if settings.alpha == "cv" else 1,
    )
    obstacle = "it has smooth terms" if any(term.is_smooth for term in terms) else ""
    return replace(source, accelerator=choose_accelerator(device, source, work, obstacle))

"""What a model keeps of its rows: where they lie, and how well it fits them."""

from dataclasses import dataclass, field
from typing import Self

from tfregress.diagnostics.checks import Checks
from tfregress.diagnostics.histograms import Histograms
from tfregress.inference.estimates import Estimates
from tfregress.prediction.predictor import Predictor
from tfregress.process.forks import cached_property
from tfregress.rows.block import Block
from tfregress.rows.source import ROWS, Source, sample

# A plain model's sample fills so many cells, but has at least so many rows. A table takes longer
# to read than an array, so a larger sample of it goes unnoticed.
_ARRAY_CELLS, _TABLE_CELLS, _FEWEST_ROWS = 2**16, 2**18, 200


@dataclass(frozen=True)
class Diagnostics:
    """Summaries for the report, which hold no row."""

    histograms: Histograms = field(default_factory=Histograms)
    checks: Checks = field(default_factory=Checks)


@dataclass(frozen=True, repr=False)
class LazyDiagnostics:
    """The same summaries, made from a sample when first needed, so that a fit does not wait.

    A pickle or a copy of this is a `Diagnostics`, so the sample never leaves the process.
    """

    predictor: Predictor
    estimates: Estimates
    rows: Block

    @classmethod
    def of(cls, predictor: Predictor, estimates: Estimates, source: Source) -> Self:
        cells = _TABLE_CELLS if predictor.schema.named else _ARRAY_CELLS
        count = max(cells // max(len(predictor.schema.columns), 1), _FEWEST_ROWS)
        if not predictor.basis.is_plain:
            count = ROWS  # Surfaces need more, and such a fit takes longer anyway.
        return cls(predictor, estimates, sample(source, min(count, ROWS)))

    @cached_property
    def histograms(self) -> Histograms:
        return Histograms.of(self.predictor, self.rows)

    @cached_property
    def checks(self) -> Checks:
        return Checks.of(self.predictor, self.estimates, self.rows)

    def __reduce__(self) -> tuple[type[Diagnostics], tuple[Histograms, Checks]]:
        return Diagnostics, (self.histograms, self.checks)

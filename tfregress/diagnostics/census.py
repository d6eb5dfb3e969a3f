"""What a run keeps of its rows: where they lie, and how well the model fits them."""

from typing import Any, Self

from tfregress.diagnostics.checks import Checks
from tfregress.diagnostics.histograms import Histograms
from tfregress.inference.estimates import Estimates
from tfregress.prediction.predictor import Predictor
from tfregress.process.forks import cached_property
from tfregress.rows.block import Block
from tfregress.rows.sample import ROWS, sample
from tfregress.rows.source import Source

# A plain model's sample fills so many cells, but has at least so many rows. A table takes longer
# to read than an array, so a larger sample of it goes unnoticed.
_ARRAY_CELLS, _TABLE_CELLS, _FEWEST_ROWS = 2**16, 2**18, 200


class Census:
    """Summaries of a sample that are made when they are first needed, so that a fit does not wait.

    It drops the sample once it has made both. A pickle or a copy holds only the summaries.
    """

    _predictor: Predictor
    _estimates: Estimates
    _rows: dict[str, Block]

    def __init__(self, histograms: Histograms | None = None, checks: Checks | None = None) -> None:
        vars(self).update(histograms=histograms or Histograms(), checks=checks or Checks())

    @classmethod
    def of(cls, predictor: Predictor, estimates: Estimates, source: Source) -> Self:
        cells = _TABLE_CELLS if predictor.schema.named else _ARRAY_CELLS
        rows = max(cells // max(len(predictor.schema.columns), 1), _FEWEST_ROWS)
        if not predictor.basis.is_plain:
            rows = ROWS  # Surfaces need more, and such a fit takes longer anyway.
        census = cls.__new__(cls)
        census._predictor, census._estimates = predictor, estimates
        census._rows = dict.fromkeys(["histograms", "checks"], sample(source, min(rows, ROWS)))
        return census

    @cached_property
    def histograms(self) -> Histograms:
        counted = Histograms.of(self._predictor, self._rows["histograms"])
        self._rows.pop("histograms", None)
        return counted

    @cached_property
    def checks(self) -> Checks:
        checked = Checks.of(self._predictor, self._estimates, self._rows["checks"])
        self._rows.pop("checks", None)
        return checked

    def __getstate__(self) -> dict[str, Any]:
        return {"histograms": self.histograms, "checks": self.checks}

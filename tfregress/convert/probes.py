"""Rows that try a model's every part, and a comparison of some answers with `predict`'s."""

import itertools
import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from tfregress.convert.program import ScoringProgram
from tfregress.errors import DataError, SettingError
from tfregress.prediction.predictor import Predictor, probabilities
from tfregress.tables.columns import MISSING_LEVEL

_ROWS = 300
_MOST_ROWS = 3000
# These rows have one wild number each. `predict` may refuse them, which takes a call for each.
_WILD_ROWS = 40
_SHARE_OF_GAPS = 0.1
# A wrong form is off by far more than this, and rounding by far less.
_TOLERANCE = 1e-7
_SECONDS_A_DAY = 86_400
# The years 1700 to 2200, in days since 1970.
_DATES = -98_000, 84_000


@dataclass(frozen=True)
class Probes:
    """Rows, and the linear predictors that `predict` gives them.

    Attributes:
        rows: Floats, text, and times in UTC without a zone.
        eta: `[rows, outputs]`, with NaN for a row that is refused.
    """

    predictor: Predictor
    rows: pd.DataFrame
    eta: np.ndarray

    @classmethod
    def of(cls, predictor: Predictor, program: ScoringProgram) -> Self:
        rows = _rows(predictor, program)
        with warnings.catch_warnings(action="ignore"):
            parts = rows[:-_WILD_ROWS], rows[-_WILD_ROWS:]
            return cls(predictor, rows, np.vstack([_eta(predictor, part) for part in parts]))

    @property
    def answered(self) -> np.ndarray:
        return ~np.isnan(self.eta[:, 0])

    def only_answered(self) -> "Probes":
        return Probes(self.predictor, self.rows[self.answered], self.eta[self.answered])

    def check(self, what: str, prediction: np.ndarray, chances: np.ndarray | None) -> None:
        """Raise unless some answers are `predict`'s, with NaN for the rows that it refuses."""
        schema = self.predictor.schema
        if chances is None:
            found = np.asarray(prediction, np.float64)[:, None]
            expected = self.predictor.decide(self.eta)[:, None]
            scale = np.median(np.abs(expected[self.answered])) if self.answered.any() else 0
        else:
            found = np.asarray(chances, np.float64)
            expected = probabilities(self.eta)
            scale = 1
        agrees = np.isclose(found, expected, _TOLERANCE, _TOLERANCE * scale, equal_nan=True)
        self._require(agrees.all(axis=1), what, found, expected)
        if chances is not None:
            rivals = self.eta
            if schema.outputs == 1:
                rivals = np.insert(rivals, 0, schema.boundary, axis=1)
            is_clear = np.ptp(np.sort(rivals)[:, -2:], axis=1) > _TOLERANCE
            labels = self.predictor.decide(self.eta)
            self._require(~is_clear | (prediction == labels), what, prediction, labels)

    def _require(
        self, agrees: np.ndarray, what: str, found: np.ndarray, expected: np.ndarray
    ) -> None:
        if not agrees.all():
            row = int(agrees.argmin())
            cells = self.rows.iloc[row, :12].to_dict()
            raise SettingError(
                f"The {what} is not written, since it differs from predict. It gives {found[row]} "
                f"in place of {expected[row]} for the row {cells}. If the model has a term of "
                "your own, compare that term's form with its values."
            )


def _eta(predictor: Predictor, rows: pd.DataFrame) -> np.ndarray:
    """Find the rows that are refused by halving."""
    try:
        eta = predictor.eta(rows)
        predictor.decide(eta)
    except DataError:
        if len(rows) == 1:
            return np.full((1, predictor.coef.shape[1]), np.nan)
        half = len(rows) // 2
        return np.vstack([_eta(predictor, rows[:half]), _eta(predictor, rows[half:])])
    return eta


def _rows(predictor: Predictor, program: ScoringProgram) -> pd.DataFrame:
    """Draw each column on its own: all its levels, or its range and the edges that it meets."""
    schema = predictor.schema
    random = np.random.default_rng(0)
    most_levels = max(map(len, schema.levels.values()), default=0)
    count = min(_ROWS + most_levels, _MOST_ROWS) + _WILD_ROWS
    columns: dict[str, np.ndarray] = {}
    for name, levels in schema.levels.items():
        # If there are more levels than rows, it is some of the known ones that are left out.
        known = random.permutation(np.array(levels, object))
        pool = np.array(["a new level", MISSING_LEVEL, *known], object)
        columns[name] = random.permutation(np.resize(pool, count))

    edges = _edges(program)
    ranges = _ranges(predictor)
    for name, (low, high) in ranges.items():
        cells = random.uniform(low, high, count)
        inner = [edge for edge in edges.get(name, []) if low <= edge <= high]
        cells[: count // 3] = random.choice([low, high, *inner], count // 3)
        if name in schema.names:
            cells[random.random(count) < _SHARE_OF_GAPS] = np.nan
        columns[name] = random.permutation(cells)

    read = [name for name in program.columns if name in ranges]
    random.shuffle(read)
    for row, name in zip(range(_WILD_ROWS), itertools.cycle(read), strict=False):
        low, high = ranges[name]
        width = (high - low) * 10 ** random.uniform(-2, 1)
        columns[name][-1 - row] = random.choice([low - width, high + width, 0, -1, np.nan])
    for name in schema.date_names:
        seconds = np.round(columns[name].clip(*_DATES) * _SECONDS_A_DAY)
        columns[name] = seconds.astype("datetime64[s]")
    return pd.DataFrame({column.name: columns[column.name] for column in schema.inputs})


def _ranges(predictor: Predictor) -> dict[str, tuple[float, float]]:
    """Take each number's range in training. Where that is not kept, stay near its mean."""
    schema = predictor.schema
    ranges = {column.name: (0.5, 2.0) for column in schema.offset_columns}
    for at, name in enumerate(schema.number_names):
        mean = float(predictor.basis.fill[at])
        reach = 366 if name in schema.date_names else abs(mean) / 2 or 1
        ranges[name] = mean - reach, mean + reach
        if predictor.ranges is not None and not np.isnan(predictor.ranges.least[at]):
            ranges[name] = predictor.ranges.least[at], predictor.ranges.greatest[at]
    return ranges


def _edges(program: ScoringProgram) -> dict[str, list[float]]:
    """List the constants with which each column is compared."""
    columns: dict[int, str] = {}
    edges: dict[str, list[float]] = {}
    for at, (operation, operands, data) in enumerate(program.steps):
        if operation == "number":
            columns[at] = data
        elif operands and operands[0] in columns:
            if operation in ("fill", "clip"):
                columns[at] = columns[operands[0]]
            if operation in ("interval", "position", "clip"):
                edges.setdefault(columns[operands[0]], []).extend(data)
    return edges

"""The inputs of a network: each number as a score and waves of it, each level as an indicator."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tfregress.rows.block import Block, Matrix, dense

_KNOTS = 33
# Each octave doubles the waves' frequency, and lowers their height by this factor.
_OCTAVES, _FADE = 5, 0.7
_FREQUENCY, _HEIGHT = 1.5, 0.5
_MOST_WAVES, _MOST_LEVELS = 128, 256
# A level, or a gap, needs so many rows to have an indicator.
_FEWEST_ROWS = 5


@dataclass(frozen=True)
class Embedding:
    """Turns rows into a network's inputs, none of which ever leaves its range in training.

    Attributes:
        numbers: The positions of the numeric columns that it reads.
        fill: What stands in for a missing number in each.
        knots, scores: `[numbers, knots]`, the broken lines from each number to its score. They
            are flat past their ends.
        waves: `[4, waves]`: the position of each sine's score, its frequency, phase and height.
        gaps: The positions, among `numbers`, of those that have an indicator of being missing.
        levels: `[2, levels]`: the categorical column and the code of each level's indicator.
        shares: Those levels' shares of the rows. They centre the indicators, so that a level that
            training did not have is an average one.
    """

    numbers: np.ndarray
    fill: np.ndarray
    knots: np.ndarray
    scores: np.ndarray
    waves: np.ndarray
    gaps: np.ndarray
    levels: np.ndarray
    shares: np.ndarray

    @classmethod
    def of(cls, rows: Block, numbers: np.ndarray, fill: np.ndarray) -> Self:
        """Learn it for some numeric columns, the most important first, and for all categories."""
        values = dense(rows.numbers[:, numbers]).astype(np.float64)
        is_missing = np.isnan(values)
        columns = np.where(is_missing, fill, values).T
        lines = np.array([_line(column) for column in columns]).reshape(-1, 2, _KNOTS)
        distinct = [len(np.unique(column)) for column in columns]
        waves = [
            (at, _FREQUENCY * 2**octave, phase, _HEIGHT * _FADE**octave)
            for octave in range(_OCTAVES)
            for at, count in enumerate(distinct)
            for phase in (0, np.pi / 2)
            if count > 2 ** (octave + 1) + 1
        ]
        common = [
            (column, code, count)
            for column, codes in enumerate(rows.codes.T)
            for code, count in enumerate(np.bincount(codes))
            if count >= _FEWEST_ROWS
        ]
        common.sort(key=lambda level: -level[2])
        levels = np.array(common[:_MOST_LEVELS], np.intp).reshape(-1, 3).T
        return cls(
            numbers,
            fill,
            knots=lines[:, 0],
            scores=lines[:, 1],
            waves=np.array(waves[:_MOST_WAVES]).reshape(-1, 4).T,
            gaps=np.flatnonzero(is_missing.sum(axis=0) >= _FEWEST_ROWS),
            levels=levels[:2],
            shares=levels[2] / len(rows),
        )

    @property
    def width(self) -> int:
        return len(self.numbers) + self.waves.shape[1] + len(self.gaps) + len(self.shares)

    def __call__(self, block: Block) -> np.ndarray:
        """Return the `[rows, width]` inputs."""
        scores = dense(block.numbers[:, self.numbers]).astype(np.float64)
        is_missing = np.isnan(scores)
        for at, column in enumerate(np.where(is_missing, self.fill, scores).T):
            scores[:, at] = np.interp(column, self.knots[at], self.scores[at])
        which, frequency, phase, height = self.waves
        waves = height * np.sin(scores[:, which.astype(np.intp)] * frequency + phase)
        columns, wanted = self.levels
        codes = block.codes[:, columns]
        levels = np.where(codes < 0, 0, (codes == wanted) - self.shares)
        return np.hstack([scores, waves, is_missing[:, self.gaps], levels])

    def ends(self, columns: int) -> np.ndarray:
        """Return `[2, columns]`, the range of each number. One that it does not read has no end."""
        ends = np.repeat([[-np.inf], [np.inf]], columns, axis=1)
        ends[:, self.numbers] = self.knots[:, [0, -1]].T
        return ends

    def clipped(self, numbers: Matrix) -> np.ndarray:
        return np.clip(dense(numbers), *self.ends(numbers.shape[1]))


def _line(column: np.ndarray) -> np.ndarray:
    """Return a column's knots and their scores, which lie between its ranks and its own values.

    Ranks spread out a skewed column, and the values keep a straight effect straight.
    """
    ordered = np.sort(column)
    knots = np.unique(np.quantile(ordered, np.linspace(0, 1, _KNOTS), method="nearest"))
    ranks = np.searchsorted(ordered, knots) + np.searchsorted(ordered, knots, "right")
    standard = (knots - np.median(ordered)) / (ordered.std() or 1)
    scores = 3**0.5 * ranks / len(column) + standard / np.hypot(1, standard / 3)
    each = np.interp(ordered, knots, scores)
    # Standardising a rare flag would make it the loudest input.
    unit = each.std() if len(knots) > 2 else np.ptp(scores)
    scores = (scores - each.mean()) / (unit or 1)
    return np.pad([knots, scores], [(0, 0), (0, _KNOTS - len(knots))], "edge")

"""The errors and warnings that a user can cause."""

import bisect
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple, Self

# The most items that a message lists.
_MOST_LISTED = 12


class Listed(NamedTuple):
    """The first few of some items, spelled out, and how many there are in all."""

    first: tuple[str, ...]
    total: int

    @classmethod
    def of(cls, items: Iterable[Any], spell: Callable[[Any], str], most: int) -> Self:
        items = list(items)
        return cls(tuple(map(spell, items[:most])), len(items))

    def joined(self, most: int, shorten: Callable[[str], str] = str) -> str:
        more = f" and {self.total - most:,} more" if self.total > most else ""
        return ", ".join(map(shorten, self.first[:most])) + more


def listing(
    items: Iterable[Any], spell: Callable[[Any], str] = repr, most: int = _MOST_LISTED
) -> str:
    """Spell out the first few of some items for a message."""
    return Listed.of(items, spell, most).joined(most)


@dataclass(frozen=True)
class Notice:
    """Something that a fit tells its user. Its names are kept apart, for a report to shorten.

    Attributes:
        wording: The text. If there are `lists`, it has a `{}` for each and no other brace.
        is_warning: Whether an estimator warns of it too.
    """

    wording: str
    lists: tuple[Listed, ...] = ()
    is_warning: bool = False

    @classmethod
    def naming(
        cls,
        wording: str,
        *lists: Iterable[Any],
        spell: Callable[[Any], str] = repr,
        is_warning: bool = False,
    ) -> Self:
        listed = tuple(Listed.of(items, spell, _MOST_LISTED) for items in lists)
        return cls(wording, listed, is_warning)

    @property
    def text(self) -> str:
        return self.shortened(str)

    def shortened(self, shorten: Callable[[str], str], most: int = _MOST_LISTED) -> str:
        """Return the text with each name shortened, and with only so many in each list."""
        if not self.lists:
            return self.wording
        return self.wording.format(*(names.joined(most, shorten) for names in self.lists))


def gist(error: Exception) -> str:
    """Drop the node names and stack traces that TensorFlow puts around a message."""
    text = str(getattr(error, "message", error))
    if assertion := re.search(r"assertion failed: \[(.*?)\]", text):
        return assertion[1]
    text = text.rpartition("<stack traces unavailable>")[2]
    return re.sub(r"\{\{.*?\}\}", "", text).strip().partition("\n")[0]


class TFRegressError(Exception):
    """Base of every error that a user can cause. Its message names the cause."""


class DataError(TFRegressError, ValueError):
    """The data cannot be read or used as it is."""


class DataTypeError(DataError, TypeError):
    """The data holds objects that are neither numbers nor text."""


class RowError(DataError):
    """One row cannot be used. Whoever knows where the rows came from says which, with `at`."""

    def __init__(self, row: int, problem: str, place: str | None = None) -> None:
        super().__init__(row, problem, place)
        self.row = row
        self.problem = problem
        self.place = place

    def __str__(self) -> str:
        return f"{self.place or f'Row {self.row}'}: {self.problem}"

    def at(self, place: str) -> "RowError":
        return RowError(self.row, self.problem, place)


class SettingError(TFRegressError, ValueError):
    """An option or an argument is out of range, or does not go with another."""


class SeparationError(DataError):
    """The classes can be separated, so an unpenalised fit has no finite optimum."""


class DivergenceError(TFRegressError, ArithmeticError):
    """Gradient descent ran away from the optimum.

    Args:
        message: What happened, and which rate to try.
        history: A DataFrame of the loss by epoch, up to the epoch in which it ran away. It is
            kept as the attribute `history`.
    """

    def __init__(self, message: str, history: Any = None) -> None:
        super().__init__(message)
        self.history = history


class RunFolderError(TFRegressError):
    """A run folder or a checkpoint is missing, damaged, or cannot be written."""


class ClusterError(TFRegressError):
    """Another worker is dead, frozen or absent."""


class TFRegressWarning(UserWarning):
    """Something about the data or the fit that the user should know."""


@contextmanager
def as_data_errors(what: str) -> Iterator[None]:
    """Blame the data for a library's `TypeError` or `ValueError`."""
    try:
        yield
    except TFRegressError:
        raise
    except (TypeError, ValueError) as error:
        kind = DataTypeError if isinstance(error, TypeError) else DataError
        hint = (
            " Pass text columns in a DataFrame." if what == "X" and "string" in str(error) else ""
        )
        raise kind(f"Cannot use {what}: {error}{hint}") from error


def first_failure(compute: Callable[[slice], object], rows: int) -> tuple[int, str]:
    """Find by bisection the first row at which a `DataError` is raised, and what it says of it."""

    def problem(some: slice) -> str:
        try:
            compute(some)
        except DataError as error:
            return str(error)
        return ""

    row = bisect.bisect(range(rows), False, key=lambda last: bool(problem(slice(last + 1))))
    return row, problem(slice(row, row + 1))


def check_counts(**counts: Any) -> None:
    for name, value in counts.items():
        if not (isinstance(value, Integral) and int(value) >= 1):
            raise SettingError(f"{name} must be a whole number of at least 1, not {value!r}.")

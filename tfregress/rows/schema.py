"""What a model takes and what it predicts."""

import keyword
import math
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from tfregress.errors import DataError
from tfregress.process.forks import cached_property
from tfregress.tables.columns import Column, Kind, loose

#: The two ways in which rows may be clustered.
CLUSTER_ROLES = ("cluster", "second_cluster")
#: What a column may be, other than a feature, the target or the weights.
ROLES = ("exposure", "offset", *CLUSTER_ROLES)
# The fields that a schema's file lists only if they are set.
_OPTIONAL = (*ROLES, "positive", "threshold")


class Binding(NamedTuple):
    """Where some data has a model's inputs. Each interface words its own errors from this.

    Attributes:
        positions: Of each input that was found, among the data's names.
        repeated: The inputs that more than one of those names spells.
    """

    positions: dict[str, int]
    repeated: set[str]

    def has(self, name: str) -> bool:
        """Tell whether the data has an input once and only once."""
        return name in self.positions and name not in self.repeated

    def position(self, name: str) -> int:
        if not self.has(name):
            problem = "appears more than once" if name in self.repeated else "is missing"
            raise DataError(f"The model needs column {name!r}, which {problem}.")
        return self.positions[name]


@dataclass(frozen=True)
class Schema:
    """The columns of a model.

    Attributes:
        columns: The features.
        named: Whether columns are matched by name. If not, they come as one matrix.
        levels: The levels of each categorical column, in the order of the columns.
        classes: The labels of a classifier. A fit sorts them, but an older folder's may not be.
        missing: The user's codes for a missing value, in every column.
        booleans: The numeric columns that hold true and false. Only a formula's fit reads this.
        decimal: A comma, if the training files wrote the level 1.5 as 1,5.
        day_first: The order of day and month, for the columns in which the files showed one.
        zones: The time zones of the dates that have one. Only a fit reads this.
        level_rows: How many rows each level has, in the columns that a fit's `lump` pools.
        exposure, offset: Columns that are added to the linear predictor, the first as its log.
        cluster, second_cluster: Columns that tell which rows belong together, for a fit alone.
        clusters: How many clusters each column of `Block.group` numbers in the rows of a fit.
        positive: The one of two classes that the user asks about, if they set it or a threshold.
        threshold: The probability above which that class is predicted.
        monotone: 1 for each column with which the prediction never falls, and -1 for each with
            which it never rises. Of two classes, that is the positive one's probability.
        orders: The levels of those columns whose type declares an order. Only a fit reads this.
    """

    columns: tuple[Column, ...]
    named: bool = True
    target: str = "y"
    levels: dict[str, tuple[str, ...]] = field(default_factory=dict)
    classes: np.ndarray | None = None
    missing: tuple[str, ...] = ()
    decimal: str | None = None
    day_first: dict[str, bool] = field(default_factory=dict)
    exposure: str | None = None
    offset: str | None = None
    cluster: str | None = None
    second_cluster: str | None = None
    clusters: tuple[int, ...] = ()
    positive: Any = None
    threshold: float = 0.5
    zones: dict[str, str] = field(default_factory=dict)
    level_rows: dict[str, np.ndarray] = field(default_factory=dict, repr=False, compare=False)
    monotone: dict[str, int] = field(default_factory=dict)
    orders: dict[str, tuple[str, ...]] = field(default_factory=dict)
    # A set's order differs between processes, and the `repr` tells a checkpoint's run.
    booleans: frozenset[str] = field(default=frozenset(), repr=False)

    @classmethod
    def of_matrix(cls, width: int, **fields: Any) -> Self:
        columns = tuple(Column(f"x{i + 1}", Kind.NUMBER) for i in range(width))
        return cls(columns, named=False, **fields)

    @cached_property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @cached_property
    def offset_columns(self) -> tuple[Column, ...]:
        names = self.exposure, self.offset
        return tuple(Column(name, Kind.NUMBER) for name in names if name is not None)

    @property
    def cluster_names(self) -> list[str]:
        return [name for name in (self.cluster, self.second_cluster) if name is not None]

    @property
    def cluster_columns(self) -> tuple[Column, ...]:
        return tuple(Column(name, Kind.CATEGORY) for name in self.cluster_names)

    @cached_property
    def inputs(self) -> tuple[Column, ...]:
        """The columns that a prediction needs: the features, and any exposure and offset."""
        return *self.columns, *self.offset_columns

    @cached_property
    def number_names(self) -> list[str]:
        """The columns that reach the model as numbers, dates among them."""
        return [column.name for column in self.columns if column.kind != Kind.CATEGORY]

    @cached_property
    def date_names(self) -> frozenset[str]:
        return frozenset(column.name for column in self.columns if column.kind == Kind.DATE)

    @cached_property
    def level_codes(self) -> dict[str, dict[str, int]]:
        return {
            name: {level: code for code, level in enumerate(levels)}
            for name, levels in self.levels.items()
        }

    @property
    def labels(self) -> list[Any]:
        """The classes as plain values. A regression has none."""
        return [] if self.classes is None else self.classes.tolist()

    @property
    def outputs(self) -> int:
        """One for a number or for two classes, and otherwise one for each class."""
        return len(self.labels) if len(self.labels) > 2 else 1

    @property
    def positive_is_first(self) -> bool:
        return self.positive is not None and self.positive == self.labels[0]

    @property
    def boundary(self) -> float:
        """The second class's log odds at which the prediction changes."""
        log_odds = math.log(self.threshold / (1 - self.threshold))
        return -log_odds if self.positive_is_first else log_odds

    def choose(self, eta: np.ndarray) -> np.ndarray:
        """Return the position of each row's predicted class, given `[rows, outputs]` logits."""
        if eta.shape[1] > 1:
            return eta.argmax(axis=1)
        second = np.greater_equal if self.positive_is_first else np.greater
        return second(eta[:, 0], self.boundary).astype(np.intp)

    @cached_property
    def input_names(self) -> dict[str, str]:
        """Map each column to its input in a SavedModel, which allows only ASCII identifiers."""
        spelled = {c.name: _identifier(c.name, i + 1) for i, c in enumerate(self.inputs)}
        inputs: dict[str, str] = {}
        taken = set()
        # Names that need no change go first and so keep their spelling. TensorFlow lowers the
        # case of its tensors' names, so inputs must differ by more than that.
        for name in sorted(spelled, key=lambda name: spelled[name] != name):
            inputs[name] = spelled[name]
            suffix = 1
            while inputs[name].lower() in taken:
                suffix += 1
                inputs[name] = f"{spelled[name]}_{suffix}"
            taken.add(inputs[name].lower())
        return {name: inputs[name] for name in spelled}

    def bind(self, names: Iterable[object]) -> Binding:
        """Find the inputs among the names of new data: a frame's, a file's, or a record's keys.

        An input takes its own name, or else one that differs in letter case or spacing. No name
        serves two inputs. The time goes with the number of names, since a server binds each row.
        """
        inputs = self._input_set
        positions: dict[str, int] = {}
        repeated = set()
        others = []
        for position, name in enumerate(map(str, names)):
            if name not in inputs:
                others.append((position, name))
            elif name in positions:
                repeated.add(name)
            else:
                positions[name] = position
        if not others or len(positions) == len(inputs):
            return Binding(positions, repeated)

        exact = set(positions)
        for position, name in others:
            alike = self._inputs_by_loose.get(loose(name), ())
            if len(alike) > 1:
                alike = tuple(one for one in alike if one not in exact)
            if len(alike) != 1 or alike[0] in exact:
                continue
            if alike[0] in positions:
                repeated.add(alike[0])
            positions[alike[0]] = position
        return Binding(positions, repeated)

    @cached_property
    def _input_set(self) -> frozenset[str]:
        return frozenset(column.name for column in self.inputs)

    @cached_property
    def _inputs_by_loose(self) -> dict[str, tuple[str, ...]]:
        alike: dict[str, tuple[str, ...]] = {}
        for name in self._input_set:
            key = loose(name)
            alike[key] = (*alike.get(key, ()), name)
        return alike

    def to_json(self) -> dict[str, Any]:
        spelling = {"missing": self.missing, "decimal": self.decimal, "day_first": self.day_first}
        later = {name: getattr(self, name) for name in _OPTIONAL}
        return {
            "columns": {column.name: column.kind.value for column in self.columns},
            "named": self.named,
            "target": self.target,
            "levels": self.levels,
            "classes": self.labels or None,
            **{name: value for name, value in spelling.items() if value},
            **({"monotone": self.monotone} if self.monotone else {}),
            **{name: value for name, value in later.items() if value != getattr(Schema, name)},
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        return cls(
            tuple(Column(name, Kind(kind)) for name, kind in saved["columns"].items()),
            saved["named"],
            saved["target"],
            {name: tuple(levels) for name, levels in saved["levels"].items()},
            None if saved["classes"] is None else np.array(saved["classes"]),
            tuple(saved.get("missing", ())),
            saved.get("decimal"),
            saved.get("day_first", {}),
            monotone=saved.get("monotone", {}),
            **{name: saved[name] for name in _OPTIONAL if name in saved},
        )


def _identifier(name: str, position: int) -> str:
    unaccented = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    plain = re.sub(r"\W+", "_", unaccented).strip("_")
    if not plain:
        return f"column_{position}"
    # TensorFlow passes the inputs as keyword arguments of a method.
    reserved = plain[0].isdigit() or keyword.iskeyword(plain) or plain == "self"
    return f"column_{plain}" if reserved else plain

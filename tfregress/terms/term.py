"""What the solvers, the statistics, the reports and the Keras model ask of a term."""

import abc
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self, TypeAlias

import numpy as np
from scipy import sparse

from tfregress.errors import DataError, SettingError
from tfregress.linalg.design_matrix import run_or_positions
from tfregress.linalg.double_double import Doubled, Numbers
from tfregress.linalg.rotated import Rotated
from tfregress.linalg.scaling import Moments, Scaling, filled
from tfregress.process.forks import cached_property
from tfregress.rows.block import Block, Matrix, dense
from tfregress.rows.runtime import Arrays
from tfregress.rows.schema import Schema
from tfregress.terms.call import Call, Quota
from tfregress.terms.form import Form
from tfregress.terms.hierarchy import Monomial
from tfregress.terms.learning import Marginals, Pass, check_finite

if TYPE_CHECKING:
    from tfregress.terms.grouping import Grouping

#: Takes a function like `Term.values`, and gives the scaling that standardises its columns.
ScalingOf: TypeAlias = Callable[[Callable[[Matrix, np.ndarray], Any]], Scaling]


class Levels(NamedTuple):
    """Indicators that add up to 1 in every row, so that a constant can move to the intercept.

    Attributes:
        column: The column whose levels or bands they are.
        span: The positions of their coefficients.
        shares: Each level's share of the training weight.
    """

    column: str
    span: slice
    shares: np.ndarray

    @property
    def first(self) -> int:
        """The first level that training had, which is the reference of the others."""
        return int(np.argmax(self.shares > 0))


def _no_positions() -> np.ndarray:
    return np.empty(0, np.intp)


@dataclass(frozen=True, kw_only=True, eq=False)
class Term(abc.ABC):
    """Some of the data's columns, and the columns of the design matrix that are made of them.

    A new kind is a frozen dataclass that defines `label`, `size`, `names`, `values` and
    `tensor_values`. Its fields are saved, so each must be an array, a `Scaling` or a JSON value.

    Attributes:
        columns: The names of the columns that it reads, the numeric ones first.
        numbers: Their positions in `Block.numbers`.
        categories: Their positions in `Block.codes`.
        scaling: Applied to `values`. It is `None` until it is learnt, and for unscaled values.
        kind: The name that it is saved under: by default its class's, in lower case.
        plain: Whether its values are its numeric columns themselves, so that it reads them in
            place, keeps sparse ones sparse, and has one slope for each.
        sees_gaps: Whether it gets a missing number as NaN, and not as the column's mean.
        follows_standardize: Whether the setting `standardize` moves a penalty from the
            coefficients of its values to those of its scaled values.
        is_smooth: Whether it has `penalties` of its own, and so none from `alpha`.
        is_periodic: Whether its effect repeats, so that no value lies outside its range.
        usages: An example of each way to call it in a formula, such as `"poly(a, 3)"`.
        is_variadic: Whether a call may have any number of its usage's last argument.
    """

    columns: Sequence[str] = ()
    numbers: np.ndarray = field(default_factory=_no_positions)
    categories: np.ndarray = field(default_factory=_no_positions)
    scaling: Scaling | None = None

    kind: ClassVar[str]
    plain: ClassVar[bool] = False
    sees_gaps: ClassVar[bool] = False
    follows_standardize: ClassVar[bool] = True
    is_smooth: ClassVar[bool] = False
    is_periodic: ClassVar[bool] = False
    usages: ClassVar[tuple[str, ...]] = ()
    is_variadic: ClassVar[bool] = False
    #: Each kind that has been defined, by its name.
    kinds: ClassVar[dict[str, type["Term"]]] = {}

    def __init_subclass__(cls) -> None:
        if "kind" not in vars(cls):
            cls.kind = cls.__name__.lower()
        taken = Term.kinds.get(cls.kind, cls).__module__
        if taken != cls.__module__ and taken.startswith(f"{__package__}."):
            raise TypeError(f"{taken} already has a term of the kind {cls.kind!r}. Rename yours.")
        Term.kinds[cls.kind] = cls

    @staticmethod
    def functions() -> dict[str, type["Term"]]:
        """Return the kinds that a formula can call, by their functions' names."""
        return {use.partition("(")[0]: kind for kind in Term.kinds.values() for use in kind.usages}

    @classmethod
    def on(cls, schema: Schema, columns: Sequence[str], **settings: Any) -> Self:
        """Make a term of some of a schema's columns, ready to be learnt."""
        numbers = {name: position for position, name in enumerate(schema.number_names)}
        categories = {name: position for position, name in enumerate(schema.levels)}
        for name in columns:
            if name not in numbers and name not in categories:
                raise DataError(f"A term needs column {name!r}, which is missing.")
        numeric = [name for name in columns if name in numbers]
        categorical = [name for name in columns if name in categories]
        return cls(
            columns=numeric + categorical,
            numbers=np.array([numbers[name] for name in numeric], np.intp),
            categories=np.array([categories[name] for name in categorical], np.intp),
            **settings,
        )

    @classmethod
    def from_call(cls, schema: Schema, call: Call, standardize: bool) -> Self:
        """Make the term that a formula asks for. The call has the form of one of `usages`."""
        return cls.on(schema, call.numeric_columns(schema))

    @classmethod
    def demands(cls, call: Call) -> dict[Quota, int]:
        """Count what a call asks for, so that too large a formula is refused from its text."""
        return {}

    def beside(self, others: Sequence["Term"]) -> Self:
        """Leave out whatever a formula's other terms provide."""
        return self

    @property
    def covers(self) -> Sequence[str]:
        """The columns whose effect alone it can fit, whatever the shape of that effect."""
        return ()

    @property
    def state(self) -> dict[str, Any]:
        """Its fields, which are all that is saved."""
        return {one.name: getattr(self, one.name) for one in fields(self)}

    # What it is called.

    @property
    def label(self) -> str:
        """The term as a formula would spell it. By default that is the sum of its columns."""
        return " + ".join(self.columns)

    @property
    @abc.abstractmethod
    def size(self) -> int:
        """The number of its coefficients for each output."""

    @abc.abstractmethod
    def names(self, schema: Schema) -> list[str]:
        """Name its coefficients."""

    @property
    def parts(self) -> dict[str, int]:
        """The label and size of each run of coefficients whose effect means something alone."""
        return {self.label: self.size}

    @property
    def powers(self) -> sparse.csr_array:
        """`[size, columns]`: how many times each column enters each of the values."""
        return sparse.csr_array(np.ones((self.size, len(self.columns))))

    @property
    def tables(self) -> list[tuple[Monomial, dict[str, int]]]:
        """Say what each run of its coefficients multiplies, if interactions may build on them.

        A run is a table: one product of numbers, by some categories with their counts of levels.
        """
        return []

    @property
    def spills(self) -> list[tuple[int, Monomial, float]]:
        """The lower-order terms in the binomial expansion of its centred factors.

        Each entry is the position of one of its `tables`, the lower product, and a factor.
        """
        return []

    # Its columns of the design matrix.

    @abc.abstractmethod
    def values(self, numbers: Matrix, codes: np.ndarray) -> Matrix | Rotated:
        """Return `[rows, size]` float64 values before `scaling`, as an array or a CSR array.

        Args:
            numbers: Its numeric columns, in float64. They must not be changed.
            codes: The level numbers of its categorical columns, with -1 for an unseen level.
        """

    def check(self, block: Block) -> None:  # noqa: B027
        """Raise a `RowError` at the first row that has no `values`."""

    def doubled_values(self, numbers: Matrix, codes: np.ndarray) -> Doubled:
        """Return `values`, transposed, with whatever digits double-double arithmetic adds."""
        return Doubled.of(dense(self.values(numbers, codes)).T)

    @property
    def scaling_or_identity(self) -> Scaling:
        return self.scaling or Scaling.identity(self.size)

    @property
    def nonzeros(self) -> int | None:
        """The most cells that a row of sparse `values` stores. It is `None` if they are dense."""
        return None

    @property
    def made(self) -> int:
        """How many numbers it computes for each row, which limits the length of a block."""
        return self.size if self.nonzeros is None else self.nonzeros

    def inputs(self, block: Block, fill: np.ndarray | None) -> tuple[Matrix, np.ndarray]:
        """Take the arguments of `values` from a block, as views where that is possible.

        Args:
            fill: What stands in for a gap in each of the block's numbers, if there may be gaps.
        """
        numbers = block.numbers
        own, categories = self._selections
        if len(self.numbers) < numbers.shape[1] or not isinstance(own, slice):
            numbers = numbers[:, own] if len(self.numbers) else np.empty((len(block), 0))
        numbers = filled(numbers, None if fill is None or self.sees_gaps else fill[own])
        if not self.plain:
            numbers = dense(numbers)
        return numbers, block.codes[:, categories]

    @cached_property
    def _selections(self) -> tuple[slice | np.ndarray, slice | np.ndarray]:
        return run_or_positions(self.numbers), run_or_positions(self.categories)

    # How it is learnt.

    def learn(self, marginals: Marginals) -> "Learning":
        """Return the learnt term and each scaled column's mean square, or the next pass to them.

        By default one pass standardises the values. A term with more to learn, such as knots,
        learns that first and then calls this.
        """
        return self.measure(marginals, lambda moments: self.standardized(marginals, moments))

    def measure(self, marginals: Marginals, then: Callable[[Moments], "Learning"]) -> "Learning":
        """Ask for a pass that finds the moments of the values."""

        def step(block: Block) -> Arrays:
            return Moments.of(self.values(*self.inputs(block, marginals.fill)), block.weight)

        def finish(totals: Arrays) -> Learning:
            moments = Moments(*totals)
            check_finite(moments, lambda: self.names(marginals.schema), "Term")
            return then(moments)

        return Pass(step, Moments.merge, finish, self.made)

    def standardized(self, marginals: Marginals, moments: Moments) -> tuple[Self, np.ndarray]:
        """Finish learning, given the moments of the values."""
        scaling = moments.scaling(marginals.weight, marginals.intercept)
        spread = moments.deviation(marginals.weight)
        distance = moments.mean - scaling.center
        mean_square = (spread / scaling.scale) ** 2 + (distance / scaling.scale) ** 2
        return replace(self, scaling=scaling), mean_square

    def recentred(self, coef: np.ndarray, scaling_of: ScalingOf) -> tuple[Self, np.ndarray]:
        """Standardise anew, and restate coefficients, intercept first, to predict the same."""
        if self.scaling is None:
            return self, coef
        scaling = scaling_of(self.values)
        return replace(self, scaling=scaling), scaling.restate(self.scaling.absorb(coef))

    # Its coefficients.

    def in_own_units(self, coef: Numbers) -> Numbers:
        """Convert coefficients, intercept first, to those of the unscaled values."""
        return coef if self.scaling is None else self.scaling.absorb(coef)

    @property
    def penalties(self) -> np.ndarray:
        """`[penalties, size]`: the diagonal of each penalty whose strength the fit chooses."""
        return np.empty((0, self.size))

    def with_ridge(self, ridge: np.ndarray) -> Self:
        """Keep what its `penalties` added up to in a fit, if it has any."""
        return self

    @property
    def levels(self) -> list[Levels]:
        """Its sets of indicators, with positions that count from its own first coefficient."""
        return []

    def level_codes(self, codes: np.ndarray) -> list[np.ndarray]:
        """Return each row's level in each of `levels`."""
        return []

    def row_levels(self, block: Block, fill: np.ndarray | None) -> list[np.ndarray]:
        """Return the same for a block, which a term that makes levels of numbers needs."""
        return self.level_codes(block.codes[:, self._selections[1]])

    def level_names(self, schema: Schema) -> dict[str, Sequence[str]]:
        """Name the levels in each of `levels`, by its column."""
        return {levels.column: schema.levels[levels.column] for levels in self.levels}

    @property
    def groupings(self) -> dict[str, "Grouping"]:
        """The columns that it reads only as bands, or with their rare levels pooled."""
        return {}

    @property
    def redundant(self) -> list[int]:
        """Coefficients, besides reference levels, that an unpenalised fit must hold at zero."""
        return []

    def increments(self, column: str, order: np.ndarray) -> np.ndarray | None:
        """Return `[steps, size]` weights on the coefficients of its unscaled values.

        If no step is negative, its effect never falls as the column rises. A term that cannot
        promise that returns `None`.

        Args:
            order: For a category, the codes of the levels to compare, lowest first.
        """
        return None

    # Past the training rows, if its `values` stop there.

    @property
    def bounds(self) -> np.ndarray:
        """`[2, numbers]`: what each number is clipped to, or NaN if no value is too wild for it."""
        return np.full((2, len(self.numbers)), [[-np.inf], [np.inf]])

    @property
    def goes_on(self) -> bool:
        """Whether it has anything to add `beyond` them."""
        return False

    def beyond(self, numbers: Any, codes: np.ndarray) -> np.ndarray:
        """Return what it adds to `[rows, outputs]` effects, which is 0 for the training rows."""
        raise NotImplementedError

    # The same for SQL and ONNX.

    def form(self, numbers: Sequence[Form], levels: Sequence[Form], slopes: np.ndarray) -> Form:
        """State `values @ slopes` for one output, given a `Form` of each of its columns.

        Args:
            levels: Each category's index, which is its count of levels for an unseen one.
        """
        raise SettingError(
            f"The term {self.label} cannot be converted: {type(self).__name__} must define form."
        )

    def form_beyond(self, numbers: Sequence[Form], levels: Sequence[Form], output: int) -> Form:
        """State one output of `beyond`."""
        raise SettingError(f"The term {self.label} cannot be converted without form_beyond.")

    # The same in TensorFlow. The layer `TermEffect` calls these.

    def tensor_values(self, numbers: Any, codes: Any) -> Any:
        """Return `values` in TensorFlow operations, importing it here.

        A sparse term may return the pair of its cells' positions and values, each
        `[rows, nonzeros]`. Only an export and gradient descent need this.
        """
        raise NotImplementedError(f"{type(self).__name__} must define tensor_values.")

    def tensor_slopes(self, slopes: Any) -> Any:
        """Return the table that the positions in `tensor_values` index, from `[size, outputs]`."""
        return slopes

    def tensor_beyond(self, numbers: Any, codes: Any) -> Any:
        """Return `beyond` in TensorFlow operations."""
        raise NotImplementedError

    def tensor_checks(self, numbers: Any) -> list[tuple[Any, str]]:
        """Return each rule of `check` as a mask of the rows that keep it, and an error message."""
        return []


#: A learnt term with the mean square of each of its scaled columns, or a pass on the way there.
Learning: TypeAlias = "tuple[Term, np.ndarray] | Pass"

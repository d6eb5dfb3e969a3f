"""Products of numbers and their fixed transforms, such as `log(a)`, `clip(a, 0, 9)` and `a:b`."""

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from tfregress.errors import RowError
from tfregress.process.forks import cached_property
from tfregress.rows.block import Block, Matrix, dense
from tfregress.rows.schema import Schema
from tfregress.terms.form import Form, as_form, total
from tfregress.terms.hierarchy import Monomial, monomial_of
from tfregress.terms.learning import Marginals
from tfregress.terms.term import Learning, Term


class Range(NamedTuple):
    """What a transform takes. `excludes` suits arrays and tensors, and is false for a NaN."""

    rule: str
    excludes: Callable[[Any], Any]


#: The transforms, by the name that they have in a formula, in NumPy, in `tf.math` and in `Form`.
TRANSFORMS = {
    "log": Range("above 0", lambda x: x <= 0),
    "sqrt": Range("at least 0", lambda x: x < 0),
}

#: In place of a transform, this makes a column of true and false a factor with those two levels.
#: Its degree is 2, and its two "powers" are `1 - x` and `x`.
FLAG = "flag"


def _transformed(library: Any, name: str, x: Any) -> Any:
    return getattr(library, name)(x) if name else x


@dataclass(frozen=True, kw_only=True, eq=False)
class Product(Term):
    """A slope for each way to multiply one power of every numeric column's transform.

    Attributes:
        text: The term as the formula spells it.
        transforms: For each numeric column, a key of `TRANSFORMS`, `FLAG`, or `""` for none.
        degrees: For each numeric column, its highest power.
        centers: What is taken from each transform first, or none if this is empty. `None` asks
            for the transforms of the columns' means.
        margins: What the earlier terms span, each as a product's position and then those of any
            categories by which it varies there.
        clips: For each numeric column, `None`, or the least and the greatest value that it is
            clipped to before its transform, and the text of that call. It is empty if none is.
    """

    text: str
    transforms: Sequence[str]
    degrees: Sequence[int]
    centers: Sequence[float] | None = ()
    margins: Sequence[Sequence[int]] = ()
    clips: Sequence[Sequence[Any] | None] = ()

    @property
    def label(self) -> str:
        return self.text

    @property
    def size(self) -> int:
        return math.prod(self.degrees)

    @cached_property
    def exponents(self) -> list[tuple[int, ...]]:
        """For each product, the power of each numeric column."""
        return list(itertools.product(*(range(1, degree + 1) for degree in self.degrees)))

    def names(self, schema: Schema) -> list[str]:
        def name(column: str, transform: str, power: int) -> str:
            if transform == FLAG:
                return f"{column}={power == 2}"
            base = f"{transform}({column})" if transform else column
            return f"{base}^{power}" if power > 1 else base

        return [":".join(map(name, self._bases, self.transforms, row)) for row in self.exponents]

    @property
    def _bases(self) -> list[str]:
        """Name what each transform is taken of: a column, or its clip."""
        clips = self.clips or [None] * len(self.transforms)
        return [clip[2] if clip else name for name, clip in zip(self.columns, clips, strict=False)]

    @property
    def bounds(self) -> np.ndarray:
        bounds = super().bounds
        for position, clip in enumerate(self.clips):
            if clip:
                bounds[:, position] = clip[:2]
        return bounds

    @property
    def powers(self) -> sparse.csr_array:
        is_flag = np.array([name == FLAG for name in self.transforms], bool)
        return sparse.csr_array(np.where(is_flag, 1.0, self.exponents))

    @property
    def redundant(self) -> list[int]:
        return [product for (product,) in self.margins]

    def increments(self, column: str, order: np.ndarray) -> np.ndarray | None:
        """Every transform rises, and a flag has false before true."""
        if len(self.columns) > 1:
            return None
        return np.array([[-1.0, 1.0]]) if self.transforms[0] == FLAG else np.ones((1, 1))

    def monomial(self, powers: Sequence[int]) -> Monomial:
        return monomial_of(zip(self._bases, self.transforms, powers, strict=False))

    @property
    def tables(self) -> list[tuple[Monomial, dict[str, int]]]:
        return [(self.monomial(row), {}) for row in self.exponents]

    @property
    def spills(self) -> list[tuple[int, Monomial, float]]:
        """By the binomial theorem, `(x - c)ⁿ` has `comb(n, k) * (-c)ⁿ⁻ᵏ` times `xᵏ`."""

        def factor(center: float, power: int, kept: int) -> float:
            return math.comb(power, kept) * (-center) ** (power - kept)

        centers = self.centers
        if not centers:
            return []
        return [
            (position, self.monomial(lower), math.prod(map(factor, centers, powers, lower)))
            for position, powers in enumerate(self.exponents)
            for lower in itertools.product(*(range(power + 1) for power in powers))
            if lower != powers
        ]

    def learn(self, marginals: Marginals) -> Learning:
        return Term.learn(self.centred(marginals), marginals)

    def centred(self, marginals: Marginals) -> Self:
        if self.centers is not None:
            return self
        return self.centred_at(marginals.moments.mean[self.numbers])

    def centred_at(self, column_means: np.ndarray) -> Self:
        means = zip(self.transforms, column_means.clip(*self.bounds), strict=False)
        with np.errstate(divide="ignore"):
            return replace(
                self,
                centers=[float(np.nan_to_num(_transformed(np, *pair), neginf=0)) for pair in means],
            )

    def check(self, block: Block) -> None:
        for at, name in enumerate(self.transforms):
            if name in TRANSFORMS:
                column, position = self.columns[at], self.numbers[at]
                cells = dense(block.numbers[:, position : position + 1])[:, 0]
                rule, excludes = TRANSFORMS[name]
                outside = excludes(self._clipped(cells, at, np))
                if outside.any():
                    row = int(outside.argmax())
                    problem = f"{column!r} is {cells[row]:.15g}, but for {name} it must be {rule}."
                    raise RowError(row, problem)

    def values(self, numbers: Matrix, codes: np.ndarray) -> Matrix:
        with np.errstate(all="ignore"):
            return np.stack(self._products(numbers, np, np.ones(len(numbers))), axis=1)

    def form(self, numbers: Sequence[Form], levels: Sequence[Form], slopes: np.ndarray) -> Form:
        return total(list(map(operator.mul, self.product_forms(numbers), slopes)))

    def product_forms(self, numbers: Sequence[Form]) -> list[Form]:
        products = [as_form(1)]
        for position, (name, degree) in enumerate(zip(self.transforms, self.degrees, strict=True)):
            clip = self.clips[position] if self.clips else None
            x = numbers[position].clip(*clip[:2]) if clip else numbers[position]
            if name == FLAG:
                powers = [1 - x, x]
            else:
                x = _transformed(Form, name, x)
                if self.centers:
                    x -= self.centers[position]
                powers = list(itertools.accumulate([x] * degree, operator.mul))
            products = [power * product for product in products for power in powers]
        return products

    def tensor_values(self, numbers: Any, codes: Any) -> Any:
        import tensorflow as tf

        ones = tf.ones(tf.shape(numbers)[:1], tf.float64)
        return tf.stack(self._products(numbers, tf.math, ones), axis=1)

    def tensor_checks(self, numbers: Any) -> list[tuple[Any, str]]:
        import tensorflow as tf

        checks = []
        for position, name in enumerate(self.transforms):
            if name in TRANSFORMS:
                rule, excludes = TRANSFORMS[name]
                column = self.columns[position]
                problem = f"For {name}, column {column} must be {rule} in every row."
                checks.append(
                    (~excludes(self._clipped(numbers[:, position], position, tf)), problem)
                )
        return checks

    def _clipped(self, x: Any, position: int, library: Any) -> Any:
        clip = self.clips[position] if self.clips else None
        if not clip:
            return x
        return library.minimum(library.maximum(x, np.float64(clip[0])), np.float64(clip[1]))

    def _products(self, numbers: Any, library: Any, ones: Any) -> list[Any]:
        products = [ones]
        for position, (name, degree) in enumerate(zip(self.transforms, self.degrees, strict=True)):
            x = self._clipped(numbers[:, position], position, library)
            if name == FLAG:
                powers = [1 - x, x]
            else:
                x = _transformed(library, name, x)
                if self.centers:
                    x = x - np.float64(self.centers[position])
                powers = list(itertools.accumulate([x] * degree, library.multiply))
            products = [product * power for product in products for power in powers]
        return products

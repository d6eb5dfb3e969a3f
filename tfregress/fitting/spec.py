"""An estimator's arguments, checked, and the design and the penalty that they ask for."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from numbers import Integral
from typing import Any, Literal, Self, TypeAlias, cast

import numpy as np

from tfregress.errors import DataError, SettingError, listing
from tfregress.families import Family, as_family
from tfregress.families.family import row_check
from tfregress.fitting.monotone import MonotonicCst, plain_directions
from tfregress.formula.expansion import standard_terms
from tfregress.formula.formula import AUTO, Formula
from tfregress.process.forks import cached_property
from tfregress.rows.block import Block
from tfregress.rows.ingest import plain_label
from tfregress.rows.schema import CLUSTER_ROLES, Schema
from tfregress.rows.source import Source
from tfregress.rows.weights import WEIGHT_KINDS, ClassWeight, WeightKind, Weights
from tfregress.solvers.design import Design, learn_design
from tfregress.solvers.problem import Penalty, Problem, observations
from tfregress.tables.columns import level_name, loose
from tfregress.terms.poly import Monomials
from tfregress.terms.term import Term
from tfregress.training.gradient_descent import GradientDescent, unwrap_numpy_scalars

#: The most coefficients, terms times outputs, that a model may have.
MAX_COEFFICIENTS = 10_000_000

COV_TYPES = ("classic", "HC0", "HC1", "HC2", "HC3")

_DEVICE = re.compile(r"auto|cpu|gpu|(?i:[cg]pu:\d+)")

# A run folder lists these even at their defaults, and any other setting only if it is set.
_ALWAYS_SAVED = {
    *("degree", "alpha", "l1_ratio", "fit_intercept", "standardize", "solver", "folds"),
    "random_state",
}

_RandomSource: TypeAlias = np.random.RandomState | np.random.Generator | None
Seed: TypeAlias = int | _RandomSource
#: A number of folds, a scikit-learn splitter, or pairs of training and held-out positions.
FoldsSetting: TypeAlias = Any
#: A column's name or position, or a list of them.
Cluster: TypeAlias = str | int | Sequence[str | int] | None


@dataclass(frozen=True)
class Spec:
    """An estimator's arguments, checked. An `alpha` of `None` is the classifier's slight ridge."""

    degree: int = 1
    alpha: float | Literal["cv"] | None = 0.0
    l1_ratio: float = 0.0
    fit_intercept: bool = True
    standardize: bool = True
    solver: Literal["auto"] | GradientDescent = "auto"
    folds: FoldsSetting = 5
    random_state: Seed = 0
    class_weight: ClassWeight = None
    family: str | Family | None = None
    exposure: str | int | None = None
    offset: str | int | None = None
    cov_type: str | None = None
    cluster: Cluster = None
    weight_kind: WeightKind = "relative"
    positive: Any = None
    threshold: float = 0.5
    formula: str | None = None
    monotonic_cst: MonotonicCst = None
    network: bool = False
    device: str = "auto"

    def __post_init__(self) -> None:
        unwrap_numpy_scalars(self)
        self._check_each()
        object.__setattr__(self, "monotonic_cst", plain_directions(self.monotonic_cst))
        if isinstance(self.cluster, list | tuple):
            plain = [one if isinstance(one, str) else int(one) for one in self.cluster]
            object.__setattr__(self, "cluster", plain or None)
        self._check_together()
        if self.parsed and self.parsed.family:
            asked = self.parsed.family
            if self.family is not None and as_family(self.family).name != asked:
                raise SettingError(f"The formula asks for the {asked} family, so give no other.")
            object.__setattr__(self, "family", asked)
        if self.parsed and not self.parsed.intercept:
            object.__setattr__(self, "fit_intercept", False)

    def _check_each(self) -> None:
        alpha = self.alpha
        ratio = self.l1_ratio
        is_solver = isinstance(self.solver, GradientDescent) or self.solver == "auto"
        is_strength = (
            0 <= alpha < np.inf if isinstance(alpha, int | float) else alpha in ("cv", None)
        )
        seed = self.random_state
        folds = self.folds
        cut = self.threshold
        splits = not isinstance(folds, str) and (
            hasattr(folds, "split") or isinstance(folds, Iterable)
        )
        are_folds = 2 <= folds <= 100 if isinstance(folds, int) else splits
        is_seed = seed >= 0 if isinstance(seed, int) else isinstance(seed, _RandomSource)
        is_device = isinstance(self.device, str) and _DEVICE.fullmatch(self.device)
        ways = self._cluster_columns
        are_clusters = len(ways) <= 2 and all(isinstance(one, str | Integral) for one in ways)
        are_clusters = are_clusters and len(set(map(str, ways))) == len(ways)
        column = "a column's name or position"
        for name, rule, holds in [
            ("degree", "a whole number", isinstance(self.degree, int)),
            ("alpha", "'cv' or a number of at least 0", is_strength),
            ("l1_ratio", "from 0 to 1", isinstance(ratio, int | float) and 0 <= ratio <= 1),
            ("solver", "'auto' or a GradientDescent", is_solver),
            ("folds", "from 2 to 100, or a splitter", are_folds),
            ("threshold", "between 0 and 1", isinstance(cut, int | float) and 0 < cut < 1),
            ("random_state", "None, a RandomState or a whole number of at least 0", is_seed),
            ("formula", "text", isinstance(self.formula, str | None)),
            ("network", "True or False", isinstance(self.network, bool)),
            ("device", "'auto', 'cpu', 'gpu' or a name such as 'GPU:1'", is_device),
            ("cov_type", f"one of {listing(COV_TYPES)}", self.cov_type in (None, *COV_TYPES)),
            ("weight_kind", "'relative' or 'counts'", self.weight_kind in WEIGHT_KINDS),
            ("exposure", column, isinstance(self.exposure, str | int | None)),
            ("offset", column, isinstance(self.offset, str | int | None)),
            ("cluster", f"{column}, or a list of two different ones", are_clusters),
        ]:
            if not holds:
                raise SettingError(f"{name} must be {rule}, not {getattr(self, name)!r}.")

    def _check_together(self) -> None:
        descends = isinstance(self.solver, GradientDescent)
        if self.l1_ratio and self.alpha == 0:
            raise SettingError("l1_ratio does nothing while alpha is 0. Set alpha, or use 'cv'.")
        if descends and self.alpha == "cv":
            raise SettingError("alpha='cv' needs the exact solvers: use solver='auto'.")
        if descends and self.monotonic_cst is not None:
            raise SettingError(
                "Gradient descent cannot keep a column monotone. monotonic_cst, --increasing and "
                "--decreasing need the exact fit, solver='auto'."
            )
        if self.network and descends:
            raise SettingError(
                "A network is added to an exact fit, so it does not go with gradient descent."
            )
        if self.network and self.monotonic_cst is not None:
            raise SettingError(
                "A network cannot keep a column monotone. Leave out network (--network), or "
                "monotonic_cst (--increasing and --decreasing)."
            )
        if self.cov_type is not None and (descends or self.alpha not in (0, None)):
            raise SettingError(
                "cov_type needs an exact fit with no penalty, as others have no errors."
            )
        if self.cluster is not None and self.cov_type not in (None, "HC0", "HC1"):
            raise SettingError(
                f"With cluster, cov_type must be 'HC1' or 'HC0', not {self.cov_type!r}."
            )
        if self.exposure is not None and self.exposure == self.offset:
            raise SettingError(f"{self.offset!r} cannot be both the exposure and the offset.")
        if self.formula and self.degree != 1:
            raise SettingError("A formula does not go with a degree. Write poly(a, 2) in it.")
        if self.formula == AUTO and not self.fit_intercept:
            raise SettingError("formula='auto' needs an intercept, since its terms are centred.")

    @cached_property
    def parsed(self) -> Formula | None:
        return None if self.formula in (None, AUTO) else Formula(str(self.formula))

    @property
    def logs_target(self) -> bool:
        return bool(self.parsed and self.parsed.logged)

    def row_check(self, schema: Schema) -> Callable[[Block], None]:
        """Return what raises a `RowError` for a row that the model cannot take."""
        checker = self.parsed.row_check if self.parsed else row_check
        return checker(as_family(self.family), schema)

    @property
    def roles(self) -> dict[str, str]:
        """Name the column of each role that is set."""
        named = {"exposure": self.exposure, "offset": self.offset}
        named |= zip(CLUSTER_ROLES, self._cluster_columns, strict=False)
        return {role: str(name) for role, name in named.items() if name is not None}

    @property
    def _cluster_columns(self) -> list[Any]:
        if isinstance(self.cluster, list | tuple):
            return list(self.cluster)
        return [] if self.cluster is None else [self.cluster]

    def for_errors(self) -> Self:
        """Drop a classifier's default penalty if standard errors are asked for."""
        asked = self.cov_type is not None or self.cluster is not None
        if asked and self.alpha is None and self.solver == "auto":
            return replace(self, alpha=0.0)
        return self

    def seeded(self, rows: Source) -> Self:
        """Turn a source of random numbers into one seed, which all workers share."""
        if not isinstance(self.random_state, _RandomSource):
            return self
        drawn = (self.random_state or np.random).bytes(4)
        (seed,) = rows.once(lambda: (int.from_bytes(drawn),))
        return replace(self, random_state=int(seed))

    @property
    def seed(self) -> int:
        """The seed of a spec that has been `seeded`."""
        return cast(int, self.random_state)

    def check_workers(self, are_several: bool) -> None:
        if self.network and are_several:
            raise SettingError("A network trains on one worker, and this fit has several.")

    def decided(self, schema: Schema, order: Sequence[Any] = ()) -> Schema:
        """Put the positive class and the threshold in a schema.

        Args:
            order: The classes as the user declared them. The later of two is positive by default.
        """
        labels = schema.labels
        positive = self.positive
        if positive is None and len(labels) == 2:
            declared = [label for label in order if label in labels]
            positive = labels[0] if declared == labels[::-1] else None
        decides = positive is not None or self.threshold != Schema.threshold
        if not (decides or (labels and schema.offset is not None)):
            return schema
        if len(labels) != 2:
            what = "positive and threshold need" if decides else "An offset needs"
            raise SettingError(
                f"{what} two classes, and {schema.target!r} has {len(labels)}: {listing(labels)}."
            )
        positive = labels[1] if positive is None else _label(positive, labels)
        if schema.offset is not None and positive != labels[1]:
            raise SettingError(
                f"The offset is added to the log odds of the second class, {labels[1]!r}, so "
                f"{positive!r} cannot be the positive one. Fit y == {positive!r} instead."
            )
        if not decides:
            return schema
        return replace(schema, positive=positive, threshold=float(self.threshold))

    def check_size(self, schema: Schema) -> None:
        """Refuse a model that is too large, as far as the columns, levels and classes are known."""
        terms = Monomials(len(schema.number_names), self.degree).count
        _check_size(terms + sum(map(len, schema.levels.values())), schema)

    def weights(self, source: Source, schema: Schema) -> Weights:
        source = replace(source, counts=self.weight_kind == "counts")
        rates = schema.exposure is not None and as_family(self.family).fits_rates
        return replace(Weights.of(source, schema.labels, self.class_weight), rates=rates)

    def design(self, source: Source, schema: Schema, for_gram: bool = False) -> Design:
        if self.degree > 1 and source.is_sparse:
            raise DataError(
                "Polynomial terms would make a sparse X dense. Pass X.toarray() instead."
            )
        return learn_design(source, schema, self.terms(schema), self.fit_intercept, for_gram)

    def terms(self, schema: Schema) -> list[Term]:
        # Without a penalty the exact optimum is the same on any scale, so take the accurate one.
        is_free = self.alpha == 0 and self.solver == "auto"
        scale = is_free or self.standardize
        if not self.parsed:
            return standard_terms(schema, self.degree, scale)
        terms = self.parsed.terms(
            schema, intercept=self.fit_intercept, standardize=scale, centre=scale and not is_free
        )
        _check_size(sum(term.size for term in terms), schema)
        return terms

    def penalty(self, design: Design) -> Penalty:
        if all(term.is_smooth for term in design.basis.terms):  # `alpha` has nothing to act on.
            return Penalty()
        if self.alpha not in (None, "cv"):
            return Penalty(float(self.alpha), float(self.l1_ratio))
        # scikit-learn's `C=1` changes with the scale of the weights, so only its own models get it.
        as_sklearn = self.alpha is None and not self.formula
        total = design.weight if as_sklearn else observations(design)
        return Penalty(1 / total, float(self.l1_ratio))

    def pose(self, source: Source, schema: Schema, family: Family) -> Problem:
        """Learn the design from some rows, and state the problem that a solver minimises."""
        solves_once = family.quadratic and self.alpha != "cv" and not self.l1_ratio
        design = self.design(source, schema, for_gram=solves_once)
        return Problem.of(design, family, self.penalty(design), self.standardize)

    def to_json(self) -> dict[str, Any]:
        saved = {
            field.name: getattr(self, field.name)
            for field in fields(self)
            if field.name in _ALWAYS_SAVED or getattr(self, field.name) != field.default
        }
        saved.pop("device", None)  # It belongs to the machine, and not to the model.
        if isinstance(self.solver, GradientDescent):
            saved["solver"] = self.solver.to_json()
        if not isinstance(self.folds, int):
            saved["folds"] = repr(self.folds) if hasattr(self.folds, "split") else "given splits"
        if isinstance(self.family, Family):
            saved["family"] = self.family.to_json()
        if self.positive is not None:
            saved["positive"] = plain_label(self.positive)
        if isinstance(self.class_weight, Mapping):  # JSON's keys would turn labels into text.
            saved["class_weight"] = list(self.class_weight.items())
        return saved


def _label(asked: Any, labels: list[Any]) -> Any:
    """Find a class exactly, or else by its spelling, as the command line gives it."""
    for same in (lambda label: label, lambda label: loose(level_name(label))):
        found = [label for label in labels if same(label) == same(asked)]
        if len(found) == 1:
            return found[0]
    raise SettingError(f"positive must be one of {listing(labels)}, not {asked!r}.")


def _check_size(terms: int, schema: Schema) -> None:
    if terms * schema.outputs > MAX_COEFFICIENTS:
        classes = f" for each of {schema.outputs:,} classes" if schema.outputs > 1 else ""
        raise DataError(
            f"{terms:,} terms{classes} make {terms * schema.outputs:,} coefficients; the limit "
            f"is {MAX_COEFFICIENTS:,}. Group rare levels or classes, or use fewer columns."
        )

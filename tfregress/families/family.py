"""What the solvers, the statistics and the exporters ask of a family."""

import abc
import copy
import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy import special

from tfregress.errors import RowError, SettingError
from tfregress.families.arrays import Array, functions_for
from tfregress.families.summaries import find_root, spread, weighted_mean, weighted_quantile
from tfregress.families.tape import Tape
from tfregress.process.forks import cached_property
from tfregress.rows.block import Block
from tfregress.rows.schema import Schema
from tfregress.rows.source import Source


class Link(NamedTuple):
    """`mean` takes NumPy arrays or tensors. Its inverse, `eta`, takes NumPy arrays."""

    mean: Callable[[Array], Array]
    eta: Callable[[np.ndarray], np.ndarray]
    lowest_mean: float


def _log(mean: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.log(mean)


LINKS = {
    "identity": Link(lambda eta: eta, lambda mean: mean, -np.inf),
    "log": Link(lambda eta: functions_for(eta).exp(eta), _log, 0.0),
    "logit": Link(lambda eta: functions_for(eta).sigmoid(eta), special.logit, 0.0),
    "multinomial logit": Link(lambda eta: functions_for(eta).softmax(eta), _log, 0.0),
}


class Response:
    """The part of a family that outlasts a change of its loss: its link, range and parameters.

    Attributes:
        link: The function that takes the mean to `eta`: `"identity"`, `"log"` or `"logit"`.
        targets: The targets that `allows` accepts, in words.
        nuisance: The name of an attribute that `estimate` finds along with the coefficients.
    """

    link: ClassVar[str] = "identity"
    nuisance: ClassVar[str | None] = None

    def mean(self, eta: Array) -> Array:
        """Return the prediction in the target's units, of NumPy arrays or of tensors.

        Args:
            eta: Each row's linear predictor.
        """
        return LINKS[self.link].mean(eta)

    @property
    def outputs(self) -> int:
        return 1

    def eta(self, columns: np.ndarray) -> np.ndarray:
        """Give `[rows, outputs]` linear predictors the shape that the other methods take."""
        return columns if self.outputs > 1 else columns[:, 0]

    @property
    def targets(self) -> str:
        return "a finite number"

    def allows(self, target: np.ndarray) -> np.ndarray:
        """Mask the targets that are in this family's range."""
        return np.ones(len(target), bool)

    @property
    def lowest_mean(self) -> float:
        """A mean that `eta` reaches only at infinity."""
        return LINKS[self.link].lowest_mean

    def start(self, mean: np.ndarray) -> np.ndarray:
        """Return the `eta`, `[outputs]`, that predicts a mean target or some class shares."""
        return np.nan_to_num(LINKS[self.link].eta(mean), posinf=0, neginf=0)

    def estimate(self, rows: Source) -> float:
        """Estimate the `nuisance`, a number above zero, from rows whose offset is their `eta`."""
        raise NotImplementedError

    def with_nuisance(self, value: float) -> Self:
        fitted = copy.copy(self)
        vars(fitted)[str(self.nuisance)] = float(value)
        return fitted

    @property
    def estimated(self) -> dict[str, float]:
        """What the fit estimated beside the coefficients, by the name that a report gives it."""
        return {self.nuisance: getattr(self, self.nuisance)} if self.nuisance else {}

    @property
    def parameters(self) -> dict[str, float]:
        """The numbers that set this family, whether they were given or estimated."""
        fields: tuple[Any, ...] = dataclasses.fields(self) if dataclasses.is_dataclass(self) else ()
        values = {field.name: getattr(self, field.name) for field in fields}
        return {name: value for name, value in values.items() if isinstance(value, int | float)}


class Family(Response, abc.ABC):
    """A loss of each row's target and its linear predictor `eta`.

    A family of your own needs only a `link` and a `loss` in TensorFlow operations. All else has a
    default that holds for any smooth loss. The built-in families replace those by closed forms.
    A subclass of one that has a new `loss` inherits only what `Response` defines.

    A target has shape `[rows]`. So has `eta`, unless the family has several outputs: then it is
    `[rows, outputs]`, and a constant added to all outputs changes nothing.

    Attributes:
        quadratic: Whether the loss is `(eta - target)² / 2`, whose curvature is constant.
        strictly_convex: Whether the curvature is above zero everywhere.
        fits_mean: Whether the best constant prediction is the mean target.
        is_likelihood: Whether the loss is a negative log-likelihood, so that its Hessian is a
            precision. Otherwise only sandwich errors are valid.
        has_dispersion: Whether a factor on the variance is estimated from the residuals.
        fits_rates: Whether a row with an exposure is fitted as a rate, weighted by the exposure.
            For Poisson counts that is the same as an offset, and for amounts it is not.
        score: The key of `scores` that ranks models, if the RMSE does not.
        baseline: What the best constant prediction is, in words.
    """

    quadratic: ClassVar[bool] = False
    fits_mean: ClassVar[bool] = False
    is_likelihood: ClassVar[bool] = False
    has_dispersion: ClassVar[bool] = False
    fits_rates: ClassVar[bool] = False
    score: ClassVar[str | None] = "mean_loss"

    def __init_subclass__(cls) -> None:
        if cls.link not in LINKS:
            raise SettingError(f"link must be 'identity', 'log' or 'logit', not {cls.link!r}.")
        parent_loss = super(cls, cls).loss  # type: ignore[misc]
        if "loss" in vars(cls) and parent_loss is not Family.loss:
            # The parent's closed forms are those of another loss, so the defaults apply again.
            for name, default in vars(Family).items():
                if not name.startswith("_") and name not in vars(cls):
                    setattr(cls, name, default)

    @abc.abstractmethod
    def loss(self, target: Array, eta: Array) -> Array:
        """Return `[rows]` losses. A built-in family takes NumPy arrays as well as tensors.

        For a likelihood it is half the deviance: the negative log-likelihood, less that of a
        perfect fit.

        Args:
            target: Each row's target, with shape `[rows]`.
            eta: Each row's linear predictor.
        """

    def as_fitted(self, block: Block) -> Block:
        """Return some rows as the loss takes them."""
        return block.as_rates() if self.fits_rates else block

    # What the solvers need

    @property
    def strictly_convex(self) -> bool:
        return False

    @property
    def kink(self) -> tuple[float, float] | None:
        """For a loss of two straight lines that meet at the target, their slopes in `eta`."""
        return None

    def numpy_loss(self, target: np.ndarray, eta: np.ndarray) -> np.ndarray:
        """Return `loss` of NumPy arrays, whichever library it is written in."""
        if self._is_taped:
            return self._tape(target, eta)[0]
        with np.errstate(over="ignore", invalid="ignore"):
            return np.asarray(self.loss(target, eta))

    def perfect_loss(self, rows: Source) -> float:
        """Return the mean loss of predicting each target exactly, from which a deviance counts.

        That of a built-in family is 0. A user's loss may hold any constant, or leave one out.
        """
        if not self._is_taped or type(self).mean is not Family.mean:
            return 0.0

        def losses(target: np.ndarray, _: np.ndarray) -> np.ndarray:
            eta = np.nan_to_num(LINKS[self.link].eta(target), posinf=36, neginf=-36)
            return np.nan_to_num(self.numpy_loss(target, eta), posinf=0, neginf=0)

        return weighted_mean(rows.map(Block.weighted_rows), losses)

    def slope(self, target: np.ndarray, eta: np.ndarray) -> np.ndarray:
        """Return the loss's derivative in each `eta`."""
        return self._tape(target, eta)[1]

    def loss_and_slope(self, target: np.ndarray, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self._is_taped:
            return self._tape(target, eta)
        return self.loss(target, eta), self.slope(target, eta)

    def curvature(self, target: np.ndarray, eta: np.ndarray) -> np.ndarray:
        """Return the loss's second derivative in each `eta`."""
        return self._tape.curvature(target, eta)

    def secant(self, target: Array, eta: Array, slope: Array = None) -> Array:
        """Return the weights of iteratively reweighted least squares, `|slope| / distance`.

        They stand in for a curvature that is zero or negative. The distance is that from `eta` to
        the target, or 1 where `eta` has no units. With tensors, give their `slope`.
        """
        steepness = abs(self.slope(target, eta) if slope is None else slope)
        if self.link != "identity":
            return steepness
        least = 1e-12 * abs(target) + 1e-100
        return steepness / functions_for(eta).maximum(abs(eta - target), least)

    def coupling(self, eta: np.ndarray) -> np.ndarray:
        """Return `c`, where `-c[:, a] * c[:, b]` is the second derivative in two outputs."""
        return np.zeros_like(eta)

    def curvature_root(self, target: np.ndarray, eta: np.ndarray, floor: float = 0) -> np.ndarray:
        """Return each row's `B`, `[rows, outputs, outputs]`, where `B.T @ B` is its Hessian.

        A loss that is not strictly convex has at least its secant there.

        Args:
            floor: A curvature below this counts as zero, if `eta` can fit the row only at infinity.
        """
        curvature = self.curvature(target, eta)
        if not self.strictly_convex:
            curvature = np.maximum(curvature, self.secant(target, eta))
        is_reachable = np.isfinite(LINKS[self.link].eta(target))
        return np.sqrt(curvature * (is_reachable | (curvature >= floor)))[:, None, None]

    def best_shift(self, rows: Source) -> float:
        """Return the constant that is best added to the rows' offsets: where the slopes cancel."""

        def slope(shift: float) -> float:
            return weighted_mean(rows, lambda target, eta: self.slope(target, eta + shift))

        if self.link != "identity":
            return find_root(slope, 0.0, 1.0)
        # A loss that levels off has other roots, near the outliers.
        median = weighted_quantile(rows, np.subtract, 0.5)
        return find_root(slope, median, spread(rows, median) / 8)

    # What the statistics need

    def information(self, target: np.ndarray, eta: np.ndarray) -> np.ndarray:
        """Return the expected curvature, or the observed one if the family has no distribution."""
        return self.curvature(target, eta)

    @property
    def canonical(self) -> bool:
        """Whether each row's curvature is its `information`, as it is under a canonical link."""
        return type(self).information is Family.information

    def log_likelihood(
        self, target: np.ndarray, eta: np.ndarray, dispersion: Array
    ) -> np.ndarray | None:
        """Return each row's log density, constants included, if the family has a distribution."""
        return None

    @property
    def has_intervals(self) -> bool:
        return self.interval(0.5, np.zeros(0), np.ones(0), np.inf) is not None

    def interval(
        self, level: float, eta: np.ndarray, dispersion: Array, freedom: float
    ) -> np.ndarray | None:
        """Return `[rows, 2]` bounds on a new observation, if the family has a distribution."""
        return None

    def cumulative(
        self, target: np.ndarray, eta: np.ndarray, dispersion: float
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """Return `P(Y < target)` and `P(Y <= target)` of a count or an amount, if it can."""
        return None

    def chance_of_zero(self, eta: np.ndarray, dispersion: Array) -> np.ndarray | None:
        """Return each row's chance of a target of exactly zero, if the dispersion sets that."""
        return None

    def scores(self, target: np.ndarray, eta: np.ndarray) -> dict[str, np.ndarray]:
        """Return each row's part in this family's own scores, which are their weighted means."""
        return {self.score: self.numpy_loss(target, eta)} if self.score else {}

    @property
    def baseline(self) -> str:
        return "always the mean" if self.fits_mean else "the best constant"

    # Its description

    @property
    def name(self) -> str:
        return type(self).__name__

    def to_json(self) -> dict[str, Any]:
        """Return what `family_from_json` reads. It holds no code."""
        own = not type(self).__module__.startswith(f"{__package__}.")
        saved = {"name": self.name, "link": self.link, "own": own, "parameters": self.parameters}
        return saved if type(self).mean is Family.mean else saved | {"own_mean": True}

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_tape"}

    @property
    def _is_taped(self) -> bool:
        return type(self).slope is Family.slope

    @cached_property
    def _tape(self) -> Tape:
        return Tape(self.loss, self.name)


def row_check(family: Family, schema: Schema) -> Callable[[Block], None]:
    """Return what raises a `RowError` at a block's first target outside the family's range."""
    if schema.exposure is not None and family.link != "log":
        raise SettingError(
            f"An exposure needs a family with a log link, such as poisson, and not {family.name}. "
            "To add a column to the linear predictor, make it the offset."
        )

    def check(block: Block) -> None:
        allowed = family.allows(block.target)
        if not allowed.all():
            row = int(allowed.argmin())
            problem = (
                f"the target {schema.target!r} is {block.target[row]:.15g}, but for the "
                f"{family.name} family it must be {family.targets}."
            )
            if block.target[row] == 0:
                problem += " Leave out the rows of 0, or use the family 'tweedie:1.5'."
            raise RowError(row, problem)

    return check

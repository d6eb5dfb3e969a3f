"""The Keras model that chains the layers."""

from collections.abc import Sequence
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf

from tfregress.errors import SettingError
from tfregress.layers import Affine, Categorical, Polynomial, Standardize
from tfregress.objectives import ElasticNet
from tfregress.terms.basis import Basis
from tfregress.terms.monomials import Monomials
from tfregress.terms.scaling import Scaling

_CHAINS = {
    (*before, Affine)
    for first in ((), (Standardize,))
    for before in (first, (*first, Polynomial), (*first, Polynomial, Standardize))
}


@keras.saving.register_keras_serializable("tfregress")
class LinearModel(keras.Model):
    """Standardize, Polynomial and Standardize, each optional, then Affine. It returns logits.

    Inputs are `(batch, columns)` numbers or, with `categorical`, the pair `(numbers, codes)`.
    """

    def __init__(
        self,
        columns: int,
        steps: Sequence[keras.Layer],
        categorical: Categorical | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{"dtype": steps[-1].dtype, **kwargs})
        if tuple(map(type, steps)) not in _CHAINS:
            raise SettingError(
                "A LinearModel chains Standardize, Polynomial and Standardize, each optional, "
                "and then Affine. For other chains, use the layers in keras.Sequential."
            )
        self.columns, self.steps, self.categorical = columns, list(steps), categorical
        self.build(None)

    @classmethod
    def from_basis(
        cls,
        basis: Basis,
        coef: np.ndarray,
        intercept: bool = True,
        penalty: ElasticNet | None = None,
    ) -> Self:
        """Build the layers that compute `basis.terms(rows) @ coef`."""
        units, monomials = coef.shape[1], basis.monomials
        steps = [Standardize().assign(basis.term_scaling, basis.fill if monomials.linear else None)]
        if not monomials.linear:
            steps[:0] = [
                Standardize().assign(basis.column_scaling, basis.fill),
                Polynomial(monomials.degree, monomials.min_degree),
            ]
        steps.append(Affine(units, use_bias=intercept, kernel_regularizer=penalty))
        categorical = Categorical(basis.shares, units, penalty) if basis.shares else None
        model = cls(monomials.columns, steps, categorical)
        model.assign(coef)
        return model

    def build(self, input_shape: Any) -> None:
        shape = (None, self.columns)
        for step in self.steps:
            if not step.built:
                step.build(shape)
            shape = step.compute_output_shape(shape)
        if self.categorical is not None and not self.categorical.built:
            self.categorical.build((None, len(self.categorical.shares)))

    def call(self, inputs: Any) -> tf.Tensor:
        values, codes = (inputs, None) if self.categorical is None else inputs
        for step in self.steps:
            values = step(values)
        return values if self.categorical is None else values + self.categorical(codes)

    def adapt(self, data: np.ndarray, ddof: int = 0) -> Self:
        """Let each Standardize learn from the data as it reaches that layer."""
        for step in self.steps[:-1]:
            if isinstance(step, Standardize):
                step.adapt(data, ddof)
            data = step(data)
        return self

    def copy(self) -> Self:
        twin = self.from_config(self.get_config())
        twin.set_weights(self.get_weights())
        return twin

    @property
    def affine(self) -> Affine:
        return self.steps[-1]

    @property
    def penalty(self) -> ElasticNet:
        regularizer = self.affine.kernel_regularizer
        if regularizer is not None and not isinstance(regularizer, ElasticNet):
            raise SettingError("The regularizer of a LinearModel must be an ElasticNet.")
        return regularizer or ElasticNet()

    def penalty_value(self) -> tf.Tensor | float:
        """Return the sum of `losses`, without Keras's rounding."""
        penalised = [weight for weight in self.trainable_weights if weight.regularizer is not None]
        return sum(weight.regularizer.of(weight) for weight in penalised)

    @property
    def coef(self) -> np.ndarray:
        """All the trained weights as `[terms, outputs]`: the bias, the kernel, then the levels."""
        levels = [] if self.categorical is None else [self.categorical.kernel.numpy()]
        parts = [self.affine.bias.numpy(), self.affine.kernel.numpy().T, *levels]
        return np.vstack(parts, dtype=np.float64)

    def assign(self, coef: np.ndarray) -> None:
        bias, kernel, levels = np.split(coef, [1, 1 + self.affine.kernel.shape[1]])
        self.affine.bias.assign(bias[0])
        self.affine.kernel.assign(kernel.T)
        if self.categorical is not None:
            self.categorical.kernel.assign(levels)

    @property
    def basis(self) -> Basis:
        """The layers before the coefficients, as plain arrays."""
        fill, monomials = np.zeros(self.columns), Monomials(self.columns)
        columns = terms = Scaling.identity(self.columns)
        for position, step in enumerate(self.steps):
            if isinstance(step, Standardize):
                terms = step.scaling
                fill = np.asarray(step.fill, np.float64) if position == 0 else fill
            elif isinstance(step, Polynomial) and not step.monomials.linear:
                columns, monomials = terms, step.monomials
                terms = Scaling.identity(monomials.count)
        shares = () if self.categorical is None else self.categorical.shares
        return Basis(fill, columns, monomials, terms, shares)

    def get_config(self) -> dict[str, Any]:
        layers = {"steps": list(self.steps), "categorical": self.categorical}
        saved = keras.saving.serialize_keras_object(layers)
        return {"name": self.name, "columns": self.columns, **saved}

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Self:
        return cls(**keras.saving.deserialize_keras_object(config, custom_objects))

"""The Keras model that chains the layers."""

from collections.abc import Sequence
from typing import Any, Self

import tfregress.process.backend  # noqa: F401

import keras
import numpy as np
import tensorflow as tf

from tfregress.layers import Affine, Categorical, ElasticNet, Polynomial, Standardize
from tfregress.terms.basis import Basis


@keras.saving.register_keras_serializable("tfregress")
class LinearModel(keras.Model):
    """A chain of layers that ends in `Affine`, plus the effects of any categories.

    It is what a fitted estimator becomes in Keras, and it returns the linear predictor. Inputs
    are `(batch, columns)` numbers or, with `categorical`, the pair `(numbers, level numbers)`.

    Args:
        columns: How many numbers a row has.
        steps: The layers that the numbers go through.
        categorical: The layer whose output is added to theirs.
    """

    def __init__(
        self,
        columns: int,
        steps: Sequence[keras.Layer],
        categorical: Categorical | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{"dtype": steps[-1].dtype, **kwargs})
        self.columns, self.steps, self.categorical = columns, list(steps), categorical
        shape = None, columns
        self.build(shape if categorical is None else (shape, (None, len(categorical.shares))))

    @classmethod
    def from_basis(
        cls,
        basis: Basis,
        coef: np.ndarray,
        intercept: bool = True,
        penalty: ElasticNet | None = None,
    ) -> Self:
        """Build the layers that compute `basis.terms(rows) @ coef`.

        Their names are fixed, since TensorFlow keeps some memory for each new name of a variable.
        """
        units, monomials = coef.shape[1], basis.monomials
        fill = basis.fill if monomials.linear else None
        steps = [Standardize(name="scale_terms").assign(basis.term_scaling, fill)]
        if not monomials.linear:
            steps[:0] = [
                Standardize(name="scale_columns").assign(basis.column_scaling, basis.fill),
                Polynomial(monomials.degree, monomials.min_degree, name="polynomial"),
            ]
        weights: dict[str, Any] = {"kernel_initializer": "zeros", "kernel_regularizer": penalty}
        steps.append(Affine(units, intercept, name="affine", **weights))
        levels = (
            Categorical(basis.shares, units, name="levels", **weights) if basis.shares else None
        )
        model = cls(monomials.columns, steps, levels, name="linear_model")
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

    def build_from_config(self, config: Any) -> None:
        """It is built already."""

    def call(self, inputs: Any) -> tf.Tensor:
        values, codes = (inputs, None) if self.categorical is None else inputs
        for step in self.steps:
            values = step(values)
        return values if self.categorical is None else values + self.categorical(codes)

    def export(self, filepath: Any, *args: Any, **kwargs: Any) -> None:
        """Export as any Keras model does. The inputs are known, so it need not be called first."""
        inputs: Any = tf.TensorSpec([None, self.columns], self.dtype, "numbers")
        if self.categorical is not None:
            inputs = inputs, tf.TensorSpec([None, len(self.categorical.shares)], tf.int32, "levels")
        super().export(filepath, *args, **{"input_signature": [inputs], **kwargs})

    @property
    def affine(self) -> Affine:
        return self.steps[-1]

    @property
    def coef(self) -> np.ndarray:
        """All the trained weights as `[terms, outputs]`: the bias, the kernel, then the levels."""
        affine = self.affine
        bias = np.zeros(affine.units) if affine.bias is None else affine.bias.numpy()
        levels = [] if self.categorical is None else [self.categorical.kernel.numpy()]
        return np.vstack([bias, affine.kernel.numpy().T, *levels], dtype=np.float64)

    def assign(self, coef: np.ndarray) -> None:
        bias, kernel, levels = np.split(coef, [1, 1 + self.affine.kernel.shape[1]])
        self.affine.kernel.assign(kernel.T)
        if self.affine.bias is not None:
            self.affine.bias.assign(bias[0])
        if self.categorical is not None:
            self.categorical.kernel.assign(levels)

    def get_config(self) -> dict[str, Any]:
        layers = {"steps": list(self.steps), "categorical": self.categorical}
        saved = keras.saving.serialize_keras_object(layers)
        return {"name": self.name, "columns": self.columns, **saved}

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Self:
        return cls(**keras.saving.deserialize_keras_object(config, custom_objects))

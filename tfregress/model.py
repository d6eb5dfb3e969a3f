"""The Keras model that adds up the terms' layers."""

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import tfregress.process.backend  # noqa: F401

import keras
import numpy as np
import tensorflow as tf

from tfregress.layers import Affine, Categorical, ElasticNet, Polynomial, Standardize, TermEffect
from tfregress.layers.ensemble import CorrectionLayer
from tfregress.linalg.design_matrix import spans_of
from tfregress.prediction.correction import Correction
from tfregress.terms.basis import Basis
from tfregress.terms.category import Category
from tfregress.terms.number import Number
from tfregress.terms.poly import Poly
from tfregress.terms.term import Term

#: Some of the numbers and some of the categories, by position. `None` is all of them, in order.
Reads: TypeAlias = Sequence[Sequence[int] | None]


@dataclass(frozen=True)
class TermLayout:
    """The chains and their columns. In a plain object, Keras does not track them as state."""

    terms: list[list[keras.Layer]]
    reads: list[Reads]
    limits: Sequence[Any] | None

    def __iter__(self) -> Iterator[tuple[list[keras.Layer], Reads]]:
        return zip(self.terms, self.reads, strict=True)

    @property
    def effects(self) -> list[keras.Layer]:
        """Each term's last layer, which has its coefficients."""
        return [chain[-1] for chain in self.terms]


@keras.saving.register_keras_serializable("tfregress")
class LinearModel(keras.Model):
    """The sum of a chain of layers for each term.

    It is what a fitted estimator becomes in Keras, and it returns the linear predictor without
    any offset. Inputs are `(batch, columns)` numbers or, with categories, the pair
    `(numbers, level numbers)`. A chain takes its own columns of either, or the pair of both.

    Args:
        columns: How many numbers a row has.
        categories: How many level numbers it has.
        terms: The chains. Each ends in a layer with coefficients, and the first has any bias.
        reads: Each chain's columns.
        limits: The number of last chains whose sum is clipped, and its range without any bias.
            What they add beyond the training rows is not clipped.
        floor: The least output, if there is one.
        network: What is added to the chains' sum before that, if anything.
    """

    def __init__(
        self,
        columns: int,
        categories: int,
        terms: Sequence[Sequence[keras.Layer]],
        reads: Sequence[Reads],
        limits: Sequence[Any] | None = None,
        floor: float | None = None,
        network: CorrectionLayer | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{"dtype": terms[0][-1].dtype, **kwargs})
        self.columns = columns
        self.categories = categories
        self.floor = floor
        self.layout = TermLayout([list(chain) for chain in terms], list(reads), limits)
        self.steps = [layer for chain in terms for layer in chain]
        # Keras files weights by attribute, and format 1 has its coefficients under these two.
        self.affine = _first(Affine, self.steps)
        self.categorical = _first(Categorical, self.steps)
        self.network = network
        self.build(((None, columns), (None, categories)) if categories else (None, columns))

    @classmethod
    def from_basis(
        cls,
        basis: Basis,
        coef: np.ndarray,
        intercept: bool = True,
        penalties: Sequence[ElasticNet | None] = (),
        floor: float | None = None,
        correction: Correction | None = None,
    ) -> Self:
        """Build the layers that compute `basis.matrix(rows) @ coef`.

        Their names are fixed, since TensorFlow keeps some memory for each new name of a variable.

        Args:
            penalties: If any are given, one for each term.
        """
        chains = [
            _chain_of(
                term,
                basis.fill[term.numbers],
                units=coef.shape[1],
                use_bias=bool(intercept) and position == 0,
                kernel_initializer="zeros",
                kernel_regularizer=penalties[position] if penalties else None,
            )
            for position, term in enumerate(basis.terms)
        ]
        widths = len(basis.fill), basis.categories
        reads = [
            list(map(_positions, (term.numbers, term.categories), widths)) for term in basis.terms
        ]
        limits = None if basis.limits is None else [basis.limited_terms, *basis.limits]
        network = None if correction is None else CorrectionLayer.of(correction)
        model = cls(*widths, chains, reads, limits, floor, network, name="linear_model")
        model.assign(coef)
        return model

    def build(self, input_shape: Any) -> None:
        def shape_of(width: int, positions: Sequence[int] | None) -> tuple[None, int]:
            return None, width if positions is None else len(positions)

        for chain, reads in self.layout:
            shape = _chain_input((self.columns, self.categories), reads, shape_of)
            for layer in chain:
                if not layer.built:
                    layer.build(shape)
                shape = layer.compute_output_shape(shape)

    def build_from_config(self, config: Any) -> None:
        """It is built already."""

    def call(self, inputs: Any) -> tf.Tensor:
        numbers, codes = inputs if self.categories else (inputs, None)
        eta = self._formula(numbers, codes)
        if self.network is not None:
            eta += self.network(numbers, codes)
            if self.network.replaced:
                eta -= self.network.replaced * self._formula(self.network.clipped(numbers), codes)
        return eta if self.floor is None else tf.maximum(eta, tf.constant(self.floor, eta.dtype))

    def _formula(self, numbers: tf.Tensor, codes: tf.Tensor | None) -> tf.Tensor:
        def take(values: tf.Tensor, positions: Sequence[int] | None) -> tf.Tensor:
            if positions is None:
                return values
            return tf.gather(values, np.array(positions, np.int32), axis=1)

        effects = []
        beyond = []
        for chain, reads in self.layout:
            values = _chain_input((numbers, codes), reads, take)
            for layer in chain:
                if self.layout.limits and isinstance(layer, TermEffect) and layer.term.goes_on:
                    beyond.append(layer.beyond(values))
                values = layer(values)
            effects.append(values)
        if self.layout.limits:
            count, *ends = self.layout.limits
            bias = self.layout.effects[-count].bias
            low, high = tf.unstack(tf.constant(ends, tf.float64) + (0 if bias is None else bias))
            within = tf.add_n(effects[-count:]) - sum(beyond)
            # A training row lies on each limit, and must not lose its gradient to rounding.
            held = tf.stop_gradient(tf.clip_by_value(within, low, high))
            effects[-count:] = [held + (within - tf.stop_gradient(within)), *beyond]
        return functools.reduce(operator.add, effects)

    def export(self, filepath: Any, *args: Any, **kwargs: Any) -> None:
        """Export as any Keras model does. The inputs are known, so it need not be called first."""
        inputs: Any = tf.TensorSpec([None, self.columns], self.dtype, "numbers")
        if self.categories:
            inputs = inputs, tf.TensorSpec([None, self.categories], tf.int32, "levels")
        super().export(filepath, *args, **{"input_signature": [inputs], **kwargs})

    @property
    def coef(self) -> np.ndarray:
        """All the trained weights as `[size, outputs]`: the bias, and then each term's."""
        first = self.layout.effects[0]
        bias = np.zeros(first.units) if first.bias is None else first.bias.numpy()
        return np.vstack([bias, *(layer.coef for layer in self.layout.effects)], dtype=np.float64)

    def assign(self, coef: np.ndarray) -> None:
        effects = self.layout.effects
        if effects[0].bias is not None:
            effects[0].bias.assign(coef[0])
        spans = spans_of([len(layer.coef) for layer in effects], start=1)
        for layer, span in zip(effects, spans, strict=True):
            layer.assign(coef[span])

    def get_config(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "columns": self.columns,
            "categories": self.categories,
            "terms": keras.saving.serialize_keras_object(self.layout.terms),
            "reads": self.layout.reads,
            "limits": self.layout.limits,
            "floor": self.floor,
            "network": keras.saving.serialize_keras_object(self.network),
        }

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Self:
        config = keras.saving.deserialize_keras_object(config, custom_objects)
        if "steps" in config:  # Format 1 has a chain for all numbers and a layer for all levels.
            config |= {"categories": 0, "terms": [config.pop("steps")], "reads": [[None, []]]}
            levels = config.pop("categorical")
            if levels is not None:
                config["categories"] = len(levels.shares)
                config["terms"].append([levels])
                config["reads"].append([[], None])
        return cls(**config)


def _chain_of(term: Term, fill: np.ndarray, **weights: Any) -> list[keras.Layer]:
    """Return the layers from a term's columns to its effect. The last has the coefficients.

    A term is one `TermEffect`, unless the public layers already compute it. Those keep their
    scalings in variables, so one compiled training step serves all fits of the same shape.

    Args:
        fill: What stands in for a missing number in each of its numeric columns.
        weights: The arguments of the last layer, which are those of `Affine`.
    """
    match term:
        case Number():
            return [
                Standardize(name="scale_terms").assign(term.scaling_or_identity, fill),
                Affine(name="affine", **weights),
            ]
        case Poly():
            return [
                Standardize(name="scale_columns").assign(term.column_scaling_or_identity, fill),
                Polynomial(term.degree, term.min_degree, name="polynomial"),
                Standardize(name="scale_terms").assign(term.scaling_or_identity),
                Affine(name="affine", **weights),
            ]
        case Category():
            shares = [levels.shares for levels in term.levels]
            return [Categorical(shares, name="levels", **weights)]
        case _:
            return [TermEffect(term, fill, name=term.kind, **weights)]


def _first(kind: type, layers: Sequence[keras.Layer]) -> keras.Layer | None:
    return next((layer for layer in layers if type(layer) is kind), None)


def _positions(positions: np.ndarray, width: int) -> list[int] | None:
    return None if width and np.array_equal(positions, np.arange(width)) else positions.tolist()


def _chain_input(inputs: Sequence[Any], reads: Reads, take: Callable[[Any, Any], Any]) -> Any:
    """Return a chain's input: its numbers, its level numbers, or the pair."""
    numbers, codes = inputs
    of_numbers, of_codes = reads
    if of_codes == []:
        return take(numbers, of_numbers)
    codes = take(codes, of_codes)
    return codes if of_numbers == [] else (take(numbers, of_numbers), codes)

"""The layers of the network that `network=True` adds to a formula."""

import itertools
from collections.abc import Sequence
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf

from tfregress.prediction.correction import Correction
from tfregress.prediction.embedding import Embedding

# The gates move this many times as fast as the other weights.
_GATE_SPEED = 3.0


@keras.saving.register_keras_serializable("tfregress")
class Ensemble(keras.layers.Layer):
    """Several small networks, which each matrix product computes side by side.

    Each member has a gate on each input, with which it learns quickly which of them matter. Its
    last layer starts at zero, and so does its output.

    Args:
        members: How many networks there are.
        sizes: The number of inputs, of units in each hidden layer, and of outputs.
        seed: Fixes the first weights.

    Input shape: `(batch, inputs)`. Output shape: `(members, batch, outputs)`.
    """

    def __init__(self, members: int, sizes: Sequence[int], seed: int = 0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.members = members
        self.sizes = list(sizes)
        self.gates = self.add_weight((members, sizes[0], 1), "zeros", name="gates")
        self.kernels = [
            self.add_weight((members, *shape), "zeros", name=f"kernel_{at}")
            for at, shape in enumerate(itertools.pairwise(sizes))
        ]
        self.biases = [
            self.add_weight((members, 1, units), "zeros", name=f"bias_{at}")
            for at, units in enumerate(sizes[1:])
        ]
        random = np.random.default_rng(seed)
        for kernel in self.kernels[:-1]:
            kernel.assign(random.normal(0, kernel.shape[1] ** -0.5, kernel.shape))
        self.built = True

    @property
    def gated_kernels(self) -> list[tf.Tensor]:
        """The kernels, with the gates in the first."""
        first, *others = map(tf.convert_to_tensor, self.kernels)
        return [first * (1 + _GATE_SPEED * self.gates), *others]

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        *hidden, last = self.gated_kernels
        for kernel, bias in zip(hidden, self.biases, strict=False):
            inputs = tf.nn.relu(tf.matmul(inputs, kernel) + bias)
        return tf.matmul(inputs, last) + self.biases[-1]

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "members": self.members, "sizes": list(self.sizes)}


@keras.saving.register_keras_serializable("tfregress")
class Embed(keras.layers.Layer):
    """Computes an `Embedding` of the pair `(numbers, level numbers)`. It has no weights."""

    def __init__(self, embedding: Embedding, **kwargs: Any) -> None:
        super().__init__(**{"dtype": "float64", **kwargs})
        self.embedding = embedding
        self.built = True

    def call(self, inputs: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
        embedding = self.embedding
        numbers, codes = inputs
        numbers = tf.gather(numbers, embedding.numbers, axis=1)
        is_missing = tf.math.is_nan(numbers)
        numbers = tf.where(is_missing, tf.constant(embedding.fill), numbers)

        # A broken line is a sum of ramps, one between each two knots.
        starts, widths = embedding.knots[:, :-1], np.diff(embedding.knots)
        ramps = tf.clip_by_value((numbers[..., None] - starts) / np.where(widths, widths, 1), 0, 1)
        scores = embedding.scores[:, 0] + tf.reduce_sum(ramps * np.diff(embedding.scores), axis=2)
        which, frequency, phase, height = embedding.waves
        waves = tf.sin(tf.gather(scores, which.astype(np.int32), axis=1) * frequency + phase)

        gaps = tf.cast(tf.gather(is_missing, embedding.gaps, axis=1), tf.float64)
        columns, wanted = embedding.levels
        codes = tf.gather(tf.cast(codes, tf.int64), columns, axis=1)
        levels = tf.cast(tf.equal(codes, wanted), tf.float64) - embedding.shares
        return tf.concat(
            [scores, waves * height, gaps, levels * tf.cast(codes >= 0, tf.float64)], 1
        )

    def get_config(self) -> dict[str, Any]:
        fields = {
            name: {"values": array.ravel().tolist(), "shape": array.shape, "type": str(array.dtype)}
            for name, array in vars(self.embedding).items()
        }
        return {**super().get_config(), "embedding": fields}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        fields = {
            name: np.array(saved["values"], saved["type"]).reshape(saved["shape"])
            for name, saved in config["embedding"].items()
        }
        return cls(**{**config, "embedding": Embedding(**fields)})


@keras.saving.register_keras_serializable("tfregress")
class CorrectionLayer(keras.layers.Layer):
    """The mean output of an ensemble on embedded rows. It has the parts of a `Correction`."""

    def __init__(self, embed: Embed, ensemble: Ensemble, replaced: float, **kwargs: Any) -> None:
        super().__init__(**{"name": "network", "dtype": "float64", **kwargs})
        self.embed = embed
        self.ensemble = ensemble
        self.replaced = replaced
        self.built = True

    @classmethod
    def of(cls, correction: Correction) -> Self:
        members, inputs, _ = correction.kernels[0].shape
        sizes = [inputs, *(kernel.shape[2] for kernel in correction.kernels)]
        ensemble = Ensemble(members, sizes, dtype="float64", name="ensemble")
        weights = [*ensemble.kernels, *ensemble.biases]
        for weight, values in zip(weights, [*correction.kernels, *correction.biases], strict=True):
            weight.assign(values.astype(np.float64))
        return cls(Embed(correction.embedding, name="embed"), ensemble, correction.replaced)

    def call(self, numbers: tf.Tensor, codes: tf.Tensor | None = None) -> tf.Tensor:
        if codes is None:
            codes = tf.zeros_like(numbers[:, :0], tf.int64)
        return tf.reduce_mean(self.ensemble(self.embed((numbers, codes))), axis=0)

    def clipped(self, numbers: tf.Tensor) -> tf.Tensor:
        """Hold each number within its range in training. A missing one stays missing."""
        numbers = tf.cast(numbers, tf.float64)
        least, greatest = map(tf.constant, self.embed.embedding.ends(numbers.shape[1]))
        return tf.where(numbers < least, least, tf.where(numbers > greatest, greatest, numbers))

    def get_config(self) -> dict[str, Any]:
        layers = keras.saving.serialize_keras_object(
            {"embed": self.embed, "ensemble": self.ensemble}
        )
        return {**layers, "replaced": self.replaced, "trainable": self.trainable}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**keras.saving.deserialize_keras_object(config))

"""An exact fit as a Keras model of raw columns, to train on or to build on."""

from dataclasses import replace
from typing import Any, Self

import tfregress.process.backend  # noqa: F401

import keras
import numpy as np
import tensorflow as tf
from keras.utils import pack_x_y_sample_weight as pack
from keras.utils import unpack_x_y_sample_weight as unpack

from tfregress.export.writer import keras_model
from tfregress.layers.encoder import Encoder, linear_predictor
from tfregress.layers.family_loss import FamilyLoss
from tfregress.layers.features import Features
from tfregress.layers.internals import is_outermost, scale_loss_for_distribution
from tfregress.layers.raw_rows import Rows, are_arrays, as_rows, as_tensors, by_position, split_off
from tfregress.linalg.scaling import Scaling
from tfregress.model import LinearModel
from tfregress.prediction.predictor import Predictor
from tfregress.runs.model import Model
from tfregress.tables.columns import Kind
from tfregress.terms.smooth import Smooth


def raw_model(model: Model) -> "RawModel":
    """Return the model of raw columns, compiled with the loss that the fit lowered."""
    predictor = model.predictor
    terms = keras_model(replace(model, predictor=_for_descent(predictor)))
    # A constrained optimum has a slope, which training would follow out of the constraint.
    for term, layer in zip(predictor.basis.terms, terms.layout.effects, strict=True):
        if any(name in predictor.schema.monotone for name in term.columns):
            layer.trainable = False
    encoder = Encoder(predictor.schema, model.record.data.get("spelling"))
    floor = predictor.floor if predictor.floor > -np.inf else None
    raw = RawModel(encoder, LinearPredictor(terms, floor))
    # Under Keras's tiny epsilon, Adam's steps keep their size however small the gradient is. Under
    # this one they shrink with it, as plain descent's do, and still cannot run away.
    raw.compile(keras.optimizers.Adam(epsilon=1.0), FamilyLoss(predictor.family, predictor.schema))
    return raw


def _for_descent(predictor: Predictor) -> Predictor:
    """Restate the predictions before the floor, in units in which no smooth term's ridge passes 1.

    The huge penalty of a curve that the fit has flattened would make any learning rate diverge.
    """
    terms = list(predictor.basis.terms)
    coef = predictor.coef.copy()
    for position, (span, term) in enumerate(predictor.basis.placed()):
        if isinstance(term, Smooth) and term.ridge is not None:
            factor = np.sqrt(1 + term.ridge)
            old = term.scaling_or_identity
            scaling = Scaling(old.center, old.scale * factor)
            terms[position] = replace(term, scaling=scaling, ridge=term.ridge / factor**2)
            coef[span] *= factor[:, None]
    basis = replace(predictor.basis, terms=tuple(terms))
    return replace(predictor, basis=basis, coef=coef, floor=-np.inf)


@keras.saving.register_keras_serializable("tfregress")
class ColumnInput(keras.layers.InputLayer):
    """An input that has its column's name, even one with a slash, which Keras would refuse."""

    def __init__(self, name: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.name = self.output.name = name


@keras.saving.register_keras_serializable("tfregress")
class LinearPredictor(keras.layers.Layer):
    """Adds up the terms of an `Encoder`'s output and its offset, and then applies any floor."""

    def __init__(self, terms: LinearModel, floor: float | None, **kwargs: Any) -> None:
        super().__init__(**{"name": "linear_predictor", "dtype": "float64", **kwargs})
        self.terms = terms
        self.floor = floor
        self.built = True

    def call(self, inputs: dict[str, tf.Tensor]) -> tf.Tensor:
        return linear_predictor(self.terms, inputs, -np.inf if self.floor is None else self.floor)

    def compute_output_spec(self, inputs: Any) -> keras.KerasTensor:
        return keras.KerasTensor((None, self.terms.layout.effects[0].units), "float64")

    def get_config(self) -> dict[str, Any]:
        terms = keras.saving.serialize_keras_object(self.terms)
        return {"terms": terms, "floor": self.floor, "trainable": self.trainable}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**keras.saving.deserialize_keras_object(config))


@keras.saving.register_keras_serializable("tfregress")
class RawModel(keras.Model):
    """A Functional model from a table's raw columns to the `(rows, outputs)` linear predictor.

    Each of its methods takes a DataFrame or a dict of columns as the estimator would, in float64.
    Its `losses` add up to the fit's penalty.

    Args:
        encoder: It reads the columns.
        predictor: It has the coefficients.
    """

    def __init__(self, encoder: Encoder, predictor: LinearPredictor, **kwargs: Any) -> None:
        schema = encoder.schema
        inputs: Any = {}
        if schema.named:
            for column in schema.inputs:
                dtype = "float64" if column.kind == Kind.NUMBER else "string"
                inputs[column.name] = ColumnInput(column.name, shape=(1,), dtype=dtype).output
        else:
            inputs = keras.Input((len(schema.columns),), dtype="float64", name="features")
        super().__init__(inputs=inputs, outputs=predictor(encoder(inputs)), **kwargs)
        self.encoder = encoder
        self.predictor = predictor

    def columns(self, x: Any) -> Any:
        """Return the model's inputs as tensors, which any Keras model or Dataset can take.

        Args:
            x: A DataFrame, or a dict of arrays or tensors. Other columns are left out.
        """
        return as_tensors(x, self.encoder.schema)

    def features(self, x: Any) -> Features:
        """Return a layer from the raw columns to one matrix of numbers, for layers of your own.

        Args:
            x: The training rows, from which it learns to standardise.
        """
        return Features.adapted(self.encoder, x)

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(inputs, list | tuple) and all(map(keras.backend.is_keras_tensor, inputs)):
            inputs = keras.tree.pack_sequence_as(self.input, inputs)
        return super().__call__(self.columns(inputs), *args, **kwargs)

    def call(self, inputs: Any, training: bool | None = None, mask: Any = None) -> tf.Tensor:
        # The fit had no floor, so training has none. But a model that adds to this one must meet
        # in training what it will meet later.
        if training and is_outermost(self):
            return linear_predictor(self.predictor.terms, self.encoder(inputs))
        return self.predictor(self.encoder(inputs))

    def compute_loss(
        self,
        x: Any = None,
        y: Any = None,
        y_pred: Any = None,
        sample_weight: Any = None,
        training: bool = True,
    ) -> tf.Tensor:
        """Keep the fit's optimum.

        An amount with an exposure counts as a rate, weighted by the exposure. Keras's `"mse"` is
        twice the loss of least squares, so under it the penalties count twice too.
        """
        name = self.encoder.schema.exposure
        if name is not None and isinstance(self.loss, FamilyLoss) and self.loss.family.fits_rates:
            exposure = _vector(self.columns(x)[name])
            y = _vector(y) / exposure
            y_pred = y_pred - tf.math.log(exposure)[:, None]
            sample_weight = exposure if sample_weight is None else exposure * _vector(sample_weight)
        total = super().compute_loss(x, y, y_pred, sample_weight, training)
        if _is_mse(self.loss):
            for penalty in self.losses:
                total += scale_loss_for_distribution(tf.cast(penalty, total.dtype))
        return total

    # Keras reads its data before it calls the model, so these convert it first.

    def fit(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        epochs: int = 1,
        verbose: int | str = "auto",
        callbacks: Any = None,
        validation_split: float = 0.0,
        validation_data: Any = None,
        shuffle: bool = True,
        class_weight: Any = None,
        sample_weight: Any = None,
        **kwargs: Any,
    ) -> keras.callbacks.History:
        rows = as_rows((x, y, sample_weight), self)
        if validation_split and validation_data is None:
            rows, validation_data = split_off(rows, validation_split)
        if validation_data is not None:
            size = kwargs.get("validation_batch_size") or batch_size
            validation_data = _batches(as_rows(unpack(validation_data), self), size)
        return super().fit(
            _batches(rows, batch_size, shuffle),
            epochs=epochs,
            verbose=verbose,
            callbacks=callbacks,
            validation_data=validation_data,
            shuffle=False,
            class_weight=by_position(class_weight, self),
            **kwargs,
        )

    def evaluate(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        verbose: int | str = "auto",
        sample_weight: Any = None,
        **kwargs: Any,
    ) -> Any:
        batches = _batches(as_rows((x, y, sample_weight), self), batch_size)
        return super().evaluate(batches, verbose=verbose, **kwargs)

    def predict(self, x: Any, batch_size: int | None = None, *args: Any, **kwargs: Any) -> Any:
        batches = _batches(as_rows((x, None, None), self), batch_size)
        return super().predict(batches, None, *args, **kwargs)

    def train_on_batch(self, x: Any, y: Any = None, *args: Any, **kwargs: Any) -> Any:
        return super().train_on_batch(*as_rows((x, y, None), self)[:2], *args, **kwargs)

    def test_on_batch(self, x: Any, y: Any = None, *args: Any, **kwargs: Any) -> Any:
        return super().test_on_batch(*as_rows((x, y, None), self)[:2], *args, **kwargs)

    def predict_on_batch(self, x: Any) -> Any:
        return super().predict_on_batch(self.columns(x))

    def get_compile_config(self) -> dict[str, Any]:
        config = super().get_compile_config()
        if config and self.optimizer is not None and self.optimizer.built:
            config["has_state"] = True
        return config

    def compile_from_config(self, config: dict[str, Any]) -> None:
        """Keras would warn that an optimizer which has taken no step has no state to load."""
        config = dict(config)
        if config.pop("has_state", False):
            super().compile_from_config(config)
        else:
            self.compile(**keras.saving.deserialize_keras_object(config))

    def get_config(self) -> dict[str, Any]:
        layers = {"encoder": self.encoder, "predictor": self.predictor}
        return {"name": self.name, **keras.saving.serialize_keras_object(layers)}

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Self:
        return cls(**keras.saving.deserialize_keras_object(config, custom_objects))


def _is_mse(loss: Any) -> bool:
    found = keras.losses.get(loss) if isinstance(loss, str) else loss
    function = getattr(found, "fn", found)  # Keras's classes each wrap one of its functions.
    return function is keras.losses.mean_squared_error


def _vector(values: Any) -> tf.Tensor:
    return tf.reshape(tf.cast(values, tf.float64), [-1])


def _batches(rows: Rows, size: int | None, shuffle: bool = False) -> Any:
    """Make a Dataset of arrays, since Keras would round them to float32."""
    if not are_arrays(rows[0]):
        return rows[0]
    dataset = tf.data.Dataset.from_tensor_slices(pack(*rows))
    if shuffle:
        dataset = dataset.shuffle(len(dataset))
    return dataset.batch(size or 32)

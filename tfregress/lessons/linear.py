"""A lesson's model as coefficients, so that its run folder is that of any linear model."""

import itertools
from dataclasses import replace

import keras
import numpy as np
import tensorflow as tf

from tfregress.estimators.settings import Settings
from tfregress.layers import Polynomial, Standardize
from tfregress.lessons.options import Options
from tfregress.lessons.recipe import Result
from tfregress.rows.block import Block
from tfregress.runs.record import Record
from tfregress.runs.run import Run
from tfregress.statistics.estimates import Estimates
from tfregress.tables.columns import Column, Kind
from tfregress.tables.schema import Schema
from tfregress.terms.basis import Basis
from tfregress.terms.monomials import Monomials
from tfregress.terms.predictor import Predictor
from tfregress.terms.scaling import Scaling
from tfregress.training.settings import GradientDescent

_CHECKED_ROWS = 200


def linear_run(result: Result, options: Options, record: Record) -> Run | None:
    """Return the run of a model that is linear in its columns or their powers, or else `None`."""
    data, run = result.data, result.run
    if data.x.ndim != 2 or (found := _coefficients(result.served or run.model, data.x)) is None:
        return None
    basis, coef = found
    classes = None if result.classes is None else np.array(result.classes)
    schema = Schema.of_matrix(data.x.shape[1], target=data.target, classes=classes)
    if data.names:
        schema = replace(
            schema, columns=tuple(Column(n, Kind.NUMBER) for n in data.names), named=True
        )
    if schema.outputs != coef.shape[1]:
        return None

    penalty = run.model.trainable_variables[0].regularizer
    alpha, l1_ratio = (getattr(penalty, name, 0.0) for name in ("alpha", "l1_ratio"))
    descent = GradientDescent(
        options.learning_rate, run.batch_size, options.epochs, options.optimizer, seed=options.seed
    )
    scaled = any(isinstance(layer, Standardize) for layer in run.model.layers)
    settings = Settings(basis.monomials.degree, alpha, l1_ratio, standardize=scaled, solver=descent)
    record = replace(record, settings=settings.to_json(), alpha=alpha)
    estimates = Estimates.without_errors(basis.in_own_units(coef))
    return Run(Predictor(schema, basis, coef), estimates, run.history, record)


def _coefficients(model: keras.Model, x: np.ndarray) -> tuple[Basis, np.ndarray] | None:
    """Read any powers off the first layers, and differentiate the rest, which must be linear."""
    sample = x[:: len(x) // _CHECKED_ROWS + 1].astype(np.float64)
    layers, identity = _chain(model), Scaling.identity(x.shape[1])
    basis = Basis(
        np.asarray(x.mean(axis=0, dtype=np.float64)), identity, Monomials(x.shape[1]), identity
    )
    front = list(itertools.takewhile(_prepares_columns, layers))
    for layer in front:
        if isinstance(layer, Standardize):
            basis = replace(basis, term_scaling=layer.scaling)
        elif not layer.monomials.linear:
            unscaled = Scaling.identity(layer.monomials.count)
            basis = Basis(basis.fill, basis.term_scaling, layer.monomials, unscaled)
    try:
        origin = tf.zeros([1, basis.monomials.count], tf.float64)
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(output := origin)
            for layer in layers[len(front) :]:
                output = layer(output)
            outputs = tf.unstack(tf.reshape(output, [-1]))
        slopes = [tape.gradient(one, origin, unconnected_gradients="zero")[0] for one in outputs]
        coef = np.column_stack([outputs, slopes]).T.astype(np.float64)
        expected = np.reshape(model(sample), (len(sample), -1))
    except (TypeError, ValueError, tf.errors.OpError):
        return None
    gap = np.abs(basis.terms(Block.of(sample)) @ coef - expected).max()
    tolerance = 1e-9 if output.dtype == tf.float64 else 1e-5
    return (basis, coef) if gap <= tolerance * np.abs(expected).max() else None


def _chain(layer: keras.Layer) -> list[keras.Layer]:
    if not isinstance(layer, keras.Sequential):
        return [layer]
    return [inner for part in layer.layers for inner in _chain(part)]


def _prepares_columns(layer: keras.Layer) -> bool:
    return type(layer) is Polynomial or (type(layer) is Standardize and not layer.invert)

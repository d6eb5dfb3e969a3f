"""A lesson's model as coefficients, so that its run folder is that of any linear model."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import keras
import numpy as np
import tensorflow as tf

from tfregress import layers
from tfregress.fitting.spec import Spec
from tfregress.inference.estimates import Estimates
from tfregress.lessons.recipe import Options, Result
from tfregress.prediction.predictor import Predictor
from tfregress.rows.block import Block
from tfregress.rows.schema import Schema
from tfregress.runs.model import Model, Record
from tfregress.solvers.history import History
from tfregress.tables.columns import Column, Kind
from tfregress.terms.basis import Basis
from tfregress.terms.number import Number
from tfregress.terms.poly import Poly
from tfregress.terms.term import Term
from tfregress.training.gradient_descent import GradientDescent

#: Affine in all their inputs together.
_SUMS = {"Add", "AddN", "AddV2", "BiasAdd", "ConcatV2", "Pack", "Sub"}
#: Affine in any one input, while the others are constant.
_PRODUCTS = {"BatchMatMulV2", "Einsum", "MatMul", "Mul"}
#: Affine in the first input, while the others are constant.
_MAPS = {
    *("Cast", "Identity", "Neg", "RealDiv", "Mean", "Sum", "GatherV2", "StridedSlice", "Slice"),
    *("EnsureShape", "ExpandDims", "Reshape", "Squeeze", "Transpose", "Unpack"),
}
#: The same for all inputs that are numbers.
_CONSTANTS = {"IsNan", "Shape", "Size", "ZerosLike", "OnesLike"}


def is_affine(layers: Sequence[keras.Layer], width: int) -> bool:
    """Follow the input through the layers. No sample of rows could rule out a bend elsewhere."""

    def call(x: tf.Tensor) -> tf.Tensor:
        for layer in layers:
            x = layer(x)
        return x

    spec = tf.TensorSpec([1, width], tf.float64)
    graph = tf.function(call, autograph=False).get_concrete_function(spec).graph
    reached = {graph.inputs[0].op}
    for operation in graph.get_operations():
        varies = [tensor.op in reached for tensor in operation.inputs]
        if any(varies) and operation.type not in _CONSTANTS:
            if not _keeps_affine(operation, varies):
                return False
            reached.add(operation)
    return True


def _keeps_affine(operation: tf.Operation, varies: list[bool]) -> bool:
    if not all(tensor.dtype.is_floating for tensor in operation.outputs):
        return False
    if operation.type in _PRODUCTS:
        return sum(varies) == 1
    if operation.type in _MAPS:
        return not any(varies[1:])
    # A condition that depends on the input is not a float, so it has been refused already.
    return operation.type in _SUMS or operation.type == "SelectV2"


_CHECKED_ROWS = 200


def linear_model(result: Result, options: Options, record: Record) -> Model | None:
    """Return the `Model` of a network that is linear in its columns or their powers, if it is."""
    data = result.data
    run = result.run
    if data.x.ndim != 2:
        return None
    classes = None if result.classes is None else np.array(result.classes)
    schema = Schema.of_matrix(data.x.shape[1], target=data.target, classes=classes)
    if data.names:
        schema = replace(
            schema, columns=tuple(Column(n, Kind.NUMBER) for n in data.names), named=True
        )
    network = result.served or run.model
    chain = _chain(network)
    front = list(itertools.takewhile(_prepares_columns, chain))
    term, degree = _term(front, schema)
    basis = Basis((term,), np.asarray(data.x.mean(axis=0, dtype=np.float64)))
    coef = _coefficients(network, chain[len(front) :], basis, data.x)
    if coef is None or schema.outputs != coef.shape[1]:
        return None

    penalty = run.model.trainable_variables[0].regularizer
    alpha, l1_ratio = (getattr(penalty, name, 0.0) for name in ("alpha", "l1_ratio"))
    descent = GradientDescent(
        options.learning_rate, run.batch_size, options.epochs, options.optimizer, seed=options.seed
    )
    scaled = any(isinstance(layer, layers.Standardize) for layer in run.model.layers)
    spec = Spec(degree, alpha, l1_ratio, standardize=scaled, solver=descent)
    record = replace(record, settings=spec.to_json(), alpha=alpha)
    estimates = Estimates.without_errors(basis.in_own_units(coef))
    return Model(Predictor(schema, basis, coef), estimates, History.of(run.history), record)


def _term(front: list[keras.Layer], schema: Schema) -> tuple[Term, int]:
    """Read a term and its degree off the layers that prepare the columns."""
    term: Term = Number.on(schema, schema.names)
    degree = 1
    for layer in front:
        if isinstance(layer, layers.Standardize):
            term = replace(term, scaling=layer.scaling)
        elif layer.degree > 1:
            degree = layer.degree
            powers = {"degree": layer.degree, "min_degree": layer.min_degree}
            term = Poly.on(schema, schema.names, column_scaling=term.scaling, **powers)
    return term, degree


def _coefficients(
    model: keras.Model, rest: list[keras.Layer], basis: Basis, x: np.ndarray
) -> np.ndarray | None:
    """Differentiate the layers that follow the basis, and check that they are linear."""
    sample = x[:: len(x) // _CHECKED_ROWS + 1].astype(np.float64)
    try:
        if not is_affine(rest, basis.size - 1):
            return None
        origin = tf.zeros([1, basis.size - 1], tf.float64)
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(origin)
            output = origin
            for layer in rest:
                output = layer(output)
            outputs = tf.unstack(tf.reshape(output, [-1]))
        slopes = [tape.gradient(one, origin, unconnected_gradients="zero")[0] for one in outputs]
        coef = np.column_stack([outputs, slopes]).T.astype(np.float64)
        expected = np.reshape(model(sample), (len(sample), -1))
    except (TypeError, ValueError, tf.errors.OpError):
        return None
    gap = np.abs(basis.matrix(Block.of(sample)) @ coef - expected).max()
    tolerance = 1e-9 if output.dtype == tf.float64 else 1e-5
    return coef if gap <= tolerance * np.abs(expected).max() else None


def _chain(layer: keras.Layer) -> list[keras.Layer]:
    if not isinstance(layer, keras.Sequential) or type(layer).call is not keras.Sequential.call:
        return [layer]
    return [inner for part in layer.layers for inner in _chain(part)]


def _prepares_columns(layer: keras.Layer) -> bool:
    return type(layer) is layers.Polynomial or (
        type(layer) is layers.Standardize and not layer.invert
    )

"""Whether some layers are affine for every input, told from their operations."""

from collections.abc import Sequence

import keras
import tensorflow as tf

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

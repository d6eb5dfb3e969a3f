"""One version of a model, loaded into a session as TensorFlow Serving loads it."""

import math
import re
from contextlib import suppress
from pathlib import Path

import numpy as np
import tensorflow as tf
from google.protobuf.json_format import MessageToDict
from tensorflow.core.protobuf.config_pb2 import CallableOptions, ConfigProto

from tfregress.errors import DataError, RunFolderError
from tfregress.serve.request import SIGNATURE, Input

# Hides the notice that the session loader is deprecated.
tf.get_logger().setLevel("ERROR")


class Version:
    """The signature `serving_default` of a SavedModel, from arrays to arrays."""

    def __init__(self, folder: Path, number: int) -> None:
        self.number = number
        try:
            self._load(folder)
        except Exception as error:  # Damaged files raise errors of many kinds.
            raise RunFolderError(f"Cannot serve {folder}: {_gist(error)}") from error

    def run(self, arrays: list[np.ndarray]) -> list[np.ndarray]:
        """Take arrays in the order of `inputs`, and return arrays in the order of `outputs`."""
        try:
            return self._call(*arrays)
        except tf.errors.InvalidArgumentError as error:
            raise DataError(_gist(error)) from error

    def _load(self, folder: Path) -> None:
        # -1 runs the graph on the calling thread: handing it over costs more than one row does.
        config = ConfigProto(inter_op_parallelism_threads=-1, device_count={"GPU": 0})
        session = tf.compat.v1.Session(graph=tf.Graph(), config=config)
        signatures = tf.compat.v1.saved_model.load(session, ["serve"], str(folder)).signature_def
        if SIGNATURE not in signatures:
            raise ValueError(f"it has no signature {SIGNATURE}.")
        signature = signatures[SIGNATURE]
        self.inputs = {name: _input(name, info) for name, info in sorted(signature.inputs.items())}
        self.outputs = sorted(signature.outputs)
        self.input_width = sum(map(_width, signature.inputs.values()))
        self.output_width = sum(map(_width, signature.outputs.values()))
        self.metadata = MessageToDict(
            signature, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
        )
        # Private, but with 30 inputs the public `run` and `make_callable` take 15 times as long.
        self._call = session._make_callable_from_options(
            CallableOptions(
                feed=[signature.inputs[name].name for name in self.inputs],
                fetch=[signature.outputs[name].name for name in self.outputs],
            )
        )
        # The first call optimises the graph, and no request should wait for that.
        with suppress(DataError):
            self.run([spec.blank() for spec in self.inputs.values()])


def _input(name: str, info: tf.compat.v1.TensorInfo) -> Input:
    dtype, sizes = tf.as_dtype(info.dtype), [dim.size for dim in info.tensor_shape.dim]
    if dtype not in (tf.float64, tf.string) or sizes[:1] != [-1] or -1 in sizes[1:]:
        raise ValueError(f"input {name} is not float64 or string with one free axis, the first.")
    return Input(name, tuple(sizes[1:]), is_text=dtype == tf.string)


def _width(info: tf.compat.v1.TensorInfo) -> int:
    """Count a tensor's values for one row, as far as its shape is known."""
    return math.prod(max(dim.size, 1) for dim in info.tensor_shape.dim[1:])


def _gist(error: Exception) -> str:
    """Drop the node names and stack traces that TensorFlow puts around a message."""
    text = str(getattr(error, "message", error))
    if assertion := re.search(r"assertion failed: \[(.*?)\]", text):
        return assertion[1]
    return re.sub(r"\{\{.*?\}\}", "", text).strip().partition("\n")[0]

"""One version of a model, loaded into a session as TensorFlow Serving loads it."""

import math
from contextlib import suppress
from pathlib import Path

import numpy as np
import tensorflow as tf
from google.protobuf.json_format import MessageToDict
from tensorflow.core.protobuf.config_pb2 import CallableOptions, ConfigProto
from tensorflow.core.protobuf.meta_graph_pb2 import SignatureDef, TensorInfo

from tfregress.errors import DataError, RunFolderError, TFRegressError, gist
from tfregress.runs.codec import read_run
from tfregress.runs.manifest import checked_manifest, holds_network
from tfregress.runs.network import Network
from tfregress.runs.network_table import NO_COLUMNS, Arrays
from tfregress.runs.versions import without_wildcards
from tfregress.serve.record_reader import NetworkReader, RecordReader
from tfregress.serve.tensors import FREE, Shape, SignatureInput

DEFAULT_SIGNATURE = "serving_default"

# Hides the notice that the session loader is deprecated.
tf.get_logger().setLevel("ERROR")


class Version:
    """The signatures of a SavedModel that JSON can express. The default must be one of them.

    Attributes:
        reader: What reads rows for a model with named columns. Any other model has none.
        no_records: Why `:records` cannot answer, if it cannot.
    """

    def __init__(self, folder: Path, number: int) -> None:
        self.number = number
        try:
            self._load(folder)
        except Exception as error:  # Damaged files raise errors of many kinds.
            raise RunFolderError(f"Cannot serve {folder}: {gist(error)}") from error
        self.reader: RecordReader | NetworkReader | None = None
        self.no_records = "It was not fitted to a table, so it takes tensors and not columns."
        if not (folder / "run.json").exists():
            return
        with checked_manifest(folder):  # A damaged folder is not served at all.
            is_network = holds_network(folder)
        try:
            if not is_network:
                self.reader = RecordReader(read_run(folder))
            elif table := Network(folder).table:
                self.reader = NetworkReader(table, self.signatures[DEFAULT_SIGNATURE].run_by_name)
            else:
                self.no_records = NO_COLUMNS
        except TFRegressError as error:  # Such as a user's own term, which `:predict` can serve.
            self.no_records = str(error)

    def _load(self, folder: Path) -> None:
        # -1 runs the graph on the calling thread: handing it over costs more than one row does.
        config = ConfigProto(inter_op_parallelism_threads=-1, device_count={"GPU": 0})
        session = tf.compat.v1.Session(graph=tf.Graph(), config=config)
        with without_wildcards(folder) as readable:
            found = tf.compat.v1.saved_model.load(session, ["serve"], str(readable)).signature_def
        if DEFAULT_SIGNATURE not in found:
            raise ValueError(f"it has no signature {DEFAULT_SIGNATURE}.")
        self.signatures = {DEFAULT_SIGNATURE: Signature(session, found[DEFAULT_SIGNATURE])}
        for name in sorted(set(found) - {DEFAULT_SIGNATURE, "__saved_model_init_op"}):
            with suppress(ValueError):
                self.signatures[name] = Signature(session, found[name])


class Signature:
    """A function from arrays to arrays.

    Attributes:
        has_rows: Whether the first axis of every input and output is free.
        output_width: The values in one row's answer, as far as the shapes tell.
        text_bytes: The length of the text in one row's answer, as far as a blank row tells.
    """

    def __init__(self, session: tf.compat.v1.Session, definition: SignatureDef) -> None:
        inputs = dict(sorted(definition.inputs.items()))
        outputs = dict(sorted(definition.outputs.items()))
        for name, info in [*inputs.items(), *outputs.items()]:
            _check(name, info)
        self.inputs = {
            name: SignatureInput(
                name, _shape(info), np.dtype(tf.as_dtype(info.dtype).as_numpy_dtype)
            )
            for name, info in inputs.items()
        }
        self.outputs = list(outputs)
        shapes = [_shape(info) or () for info in outputs.values()]
        self.has_rows = all(spec.has_rows for spec in self.inputs.values()) and all(
            shape[:1] == (FREE,) for shape in shapes
        )
        self.output_width = sum(math.prod(max(size, 1) for size in shape[1:]) for shape in shapes)
        self.metadata = MessageToDict(
            definition, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
        )
        # Private, but with 30 inputs the public `run` and `make_callable` take 15 times as long.
        self._call = session._make_callable_from_options(
            CallableOptions(
                feed=[info.name for info in inputs.values()],
                fetch=[info.name for info in outputs.values()],
            )
        )
        # The first call also optimises the graph, and no request should wait for that.
        self.text_bytes = 0
        with suppress(DataError):
            answers = self.run([spec.blank() for spec in self.inputs.values()])
            self.text_bytes = sum(
                len(text) for a in answers if a.dtype == object for text in a.flat
            )

    def run(self, arrays: list[np.ndarray]) -> list[np.ndarray]:
        """Take arrays in the order of `inputs`, and return arrays in the order of `outputs`."""
        try:
            answers = self._call(*arrays)
        except tf.errors.InvalidArgumentError as error:
            raise DataError(gist(error)) from error
        return [np.asarray(answer, object if type(answer) is bytes else None) for answer in answers]

    def run_by_name(self, given: Arrays) -> Arrays:
        answers = self.run([given[name] for name in self.inputs])
        return dict(zip(self.outputs, answers, strict=True))


def _check(name: str, info: TensorInfo) -> None:
    dtype = tf.as_dtype(info.dtype) if info.name else None
    if not (dtype and (dtype.is_floating or dtype.is_integer or dtype in (tf.bool, tf.string))):
        raise ValueError(f"{name} is not a dense tensor of real numbers, booleans or strings.")


def _shape(info: TensorInfo) -> Shape | None:
    shape = info.tensor_shape
    return None if shape.unknown_rank else tuple(dim.size for dim in shape.dim)

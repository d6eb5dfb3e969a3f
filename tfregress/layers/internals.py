"""The private names of Keras and TensorFlow that we use, where there is no public way."""

import contextlib
import copy
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import keras
import tensorflow as tf
from keras.src.losses.loss import scale_loss_for_distribution, squeeze_or_expand_to_same_rank
from keras.src.losses.losses import LossFunctionWrapper
from keras.src.trainers.data_adapters import array_slicing, get_data_adapter
from keras.src.trainers.data_adapters.array_data_adapter import ArrayDataAdapter
from keras.src.trainers.data_adapters.array_slicing import train_validation_split
from keras.src.trainers.trainer import model_supports_jit
from keras.src.utils.python_utils import is_default

__all__ = [
    "LossFunctionWrapper",
    "get_data_adapter",
    "is_default",
    "model_supports_jit",
    "scale_loss_for_distribution",
    "squeeze_or_expand_to_same_rank",
    "train_validation_split",
]

# What `compile` sets on a model, and what `compute_in_float64` and a callback add to that.
_COMPILED = (
    "compiled",
    "loss",
    "optimizer",
    "predict_function",
    "steps_per_execution",
    "stop_training",
    "test_function",
    "train_function",
    "_aggregate_additional_loss",
    "_compile_config",
    "_compile_loss",
    "_compile_metrics",
    "_compiled_trainable_state",
    "_initial_epoch",
    "_jit_compile",
    "_loss_tracker",
    "_run_eagerly",
)


# A model's parts


def layers_in(model: keras.Model) -> list[keras.Layer]:
    """Return a model and all its layers, at any depth."""
    return list(model._flatten_layers())


def declared_inputs(model: keras.Model) -> Any:
    """Return the model's `keras.Input`s, nested as it takes them. A subclass may have none."""
    functional = model._functional if isinstance(model, keras.Sequential) else model
    return getattr(functional, "_inputs_struct", None)


def is_outermost(layer: keras.Layer) -> bool:
    """Tell, during a layer's `call`, that no other layer is calling it."""
    return layer._get_call_context().entry_layer is layer


# A step


def call(model: keras.Model, x: Any, training: bool) -> Any:
    """As in `fit`, a model is told whether it is training only if its `call` asks."""
    return model(x, training=training) if model._call_has_training_arg else model(x)


def compute_loss(model: keras.Model, *x_y_output_weight: Any, training: bool) -> tf.Tensor:
    """Call `model.compute_loss`, whether or not it takes `training`."""
    return model._compute_loss(*x_y_output_weight, training=training)


def loss_tracker(model: keras.Model) -> keras.Metric:
    return model._loss_tracker


def compiled_metrics(model: keras.Model) -> keras.Metric | None:
    """Return the metrics that were given to `compile`, as one."""
    return model._compile_metrics


def build(model: keras.Model, batch: Any) -> None:
    """Make the weights, metrics and optimizer state that are missing, without running anything."""
    model._symbolic_build(data_batch=batch)


def running_state(model: keras.Model) -> list[keras.Variable]:
    """Return what a call can move: batch statistics, seeds, and the states of stateful RNNs."""
    rnns = [layer for layer in layers_in(model) if isinstance(layer, keras.layers.RNN)]
    states = keras.tree.flatten([rnn.states for rnn in rnns if rnn.stateful and rnn.built])
    return [*model.non_trainable_variables, *states]


def has_several_losses(model: keras.Model) -> bool:
    return bool(model._compile_loss and model._compile_loss.metrics)


def restored_epoch(model: keras.Model) -> int | None:
    """Return the epoch from which `BackupAndRestore` wants training to go on."""
    return model._initial_epoch


def profiles_batches(callback: keras.callbacks.TensorBoard) -> bool:
    return callback._should_trace


# Compiling


def shallow_copy(model: keras.Model) -> keras.Model:
    """Return a model of the same class and layers, which can be compiled by itself."""
    twin = object.__new__(type(model))
    for name, value in vars(model).items():
        # TensorFlow lists a model's parts, its optimizer among them, under these names.
        vars(twin)[name] = copy.copy(value) if name.startswith("_self_") else value
    vars(twin).pop("_aggregate_additional_loss", None)
    vars(twin)["_initial_epoch"] = None
    return twin


def compile_arguments(model: keras.Model) -> dict[str, Any]:
    if not model.compiled:
        return {}
    return model._compile_config.config | {"optimizer": model.optimizer, "auto_scale_loss": False}


def compile_state(model: keras.Model) -> dict[str, Any]:
    return {name: value for name, value in vars(model).items() if name in _COMPILED}


def set_compile_state(model: keras.Model, state: Mapping[str, Any]) -> None:
    for name in _COMPILED:
        vars(model).pop(name, None)
    vars(model).update(state)


def save_compiled_as(model: keras.Model, settings: Any) -> None:
    """Give `model.save` other compile settings to write: an object that has `serialize`."""
    vars(model)["_compile_config"] = settings


def give_all_outputs_to(model: keras.Model, loss: keras.Loss) -> None:
    """Keep Keras from applying a loss to each output by itself."""
    vars(loss).update(built=True, metrics=[])
    vars(model)["_compile_loss"] = loss


def compute_in_float64(model: keras.Model) -> None:
    """Keep `compute_loss` from rounding its result to float32."""
    aggregate = model._aggregate_additional_loss
    vars(model)["_aggregate_additional_loss"] = lambda loss: tf.cast(aggregate(loss), tf.float64)
    model._compile_loss._dtype = "float64"


# Data, graphs and variables


def dense_arrays(adapter: Any) -> Any:
    """Return all the rows of one of Keras's adapters in `fit`'s types, if they are dense arrays."""
    if not isinstance(adapter, ArrayDataAdapter):
        return None
    fields = array_slicing.convert_to_sliceable(adapter._inputs, target_backend="tensorflow")
    wrapped = array_slicing.TensorflowSparseWrapper
    if any(isinstance(part, wrapped) for part in _parts(fields)):
        return None
    if any(part is None or isinstance(part, tf.RaggedTensor) for part in tf.nest.flatten(fields)):
        return None
    return keras.tree.lists_to_tuples(fields)


def _parts(structure: Any) -> Iterator[Any]:
    """Yield a structure, and everything in it at any depth."""
    yield structure
    if isinstance(structure, dict | list | tuple):
        for part in structure.values() if isinstance(structure, dict) else structure:
            yield from _parts(part)


class SlicedArrays(NamedTuple):
    """What is behind `from_tensor_slices().shuffle().batch()`.

    Attributes:
        order: A Dataset of the rows' numbers under the same shuffle, if there is one.
    """

    tensors: Any
    rows: int
    batch_size: int
    order: tf.data.Dataset | None


def before_idle_stage(dataset: tf.data.Dataset) -> tf.data.Dataset | None:
    """Return the input of a Dataset's last stage, if that stage changes no batch."""
    is_idle = _kind(dataset) in ("_PrefetchDataset", "_OptionsDataset")
    return dataset._input_dataset if is_idle else None


def sliced_arrays(dataset: tf.data.Dataset) -> SlicedArrays | None:
    """Read the stages of a Dataset, if it only slices, shuffles and batches all of some arrays."""
    if _kind(dataset) != "_BatchDataset":
        return None
    source = shuffle = dataset._input_dataset
    if _kind(shuffle) == "_ShuffleDataset":
        source = shuffle._input_dataset
    specs = tf.nest.flatten(source.element_spec)
    if _kind(source) != "_TensorSliceDataset" or any(type(s) is not tf.TensorSpec for s in specs):
        return None
    rows, size = len(source), int(dataset._batch_size)
    if not rows or (dataset._drop_remainder and rows % size):
        return None
    tensors = tf.nest.pack_sequence_as(source.element_spec, source._tensors)
    if shuffle is source:
        return SlicedArrays(tensors, rows, size, None)
    numbers = tf.raw_ops.ShuffleDatasetV3(
        input_dataset=tf.data.experimental.to_variant(tf.data.Dataset.range(rows)),
        buffer_size=shuffle._buffer_size,
        seed=shuffle._seed,
        seed2=shuffle._seed2,
        seed_generator=tf.raw_ops.DummySeedGenerator(),
        reshuffle_each_iteration=shuffle._reshuffle_each_iteration is not False,
        output_types=[tf.int64],
        output_shapes=[[]],
    )
    order = tf.data.experimental.from_variant(numbers, tf.TensorSpec([], tf.int64))
    return SlicedArrays(tensors, rows, size, order)


def _kind(dataset: tf.data.Dataset) -> str:
    return type(dataset).__name__


def has_stateful_stage(dataset: tf.data.Dataset) -> bool:
    """Tell whether any function in a pipeline draws numbers, reads a variable or calls Python."""
    graphs = [wrapper.function.graph for wrapper in dataset._functions()]
    if any(op.op_def.is_stateful for graph in graphs for op in graph.get_operations()):
        return True
    return any(map(has_stateful_stage, dataset._inputs()))


def inner_graphs(operation: tf.Operation) -> list[tf.Graph]:
    """Return the graphs that a loop, a condition or a call runs."""
    names = [value.func.name for value in operation.node_def.attr.values() if value.func.name]
    return [operation.graph._get_function(name).graph for name in names]


@contextlib.contextmanager
def placed(variables: Sequence[keras.Variable], device: str) -> Iterator[bool]:
    """Run the block on a device, with copies of any variables that are elsewhere. Say if any are.

    Keras makes variables on the first GPU, and has no public way to move them.
    """
    homes = {
        id(own): (own, own.value) for own in variables if not own.value.device.endswith(device)
    }
    try:
        with tf.device(device):
            for variable, home in homes.values():
                variable._value = tf.Variable(home.numpy(), trainable=home.trainable)
                variable._value._unique_id = home._unique_id  # Optimizers know a variable by this.
            yield bool(homes)
    finally:
        for variable, home in homes.values():
            home.assign(variable.numpy())
            variable._value = home

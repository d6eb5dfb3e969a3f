"""Choosing the device and the mode by the work that a run has to do."""

import contextlib
from collections.abc import Iterator, Sequence

import keras
import tensorflow as tf
from tensorflow.python.framework.config import disable_op_determinism, is_op_determinism_enabled
from tensorflow.python.framework.random_seed import DEFAULT_GRAPH_SEED

from tfregress.process.devices import find_device
from tfregress.training.batching import Batch
from tfregress.training.feeds import ArrayFeed, Feed
from tfregress.training.programs import Program, Traced

# A GPU needs about 25 µs for the smallest step, in which a CPU does this many operations.
_STEP_THAT_SUITS_A_GPU = 5e5
# Starting a GPU, and compiling for it, takes about as long as a CPU needs for this many.
_RUN_THAT_SUITS_A_GPU = 1e10

# Compiling takes about as long as XLA then saves in this many small steps.
_STEPS_THAT_REPAY_XLA = 1500
# It saves as much again in a step for each so many operations.
_WORK_LIKE_A_STEP = 2e6
# XLA ignores the seeds of these operations.
_SEEDED = ("Random", "TruncatedNormal", "Multinomial")
# On a CPU, XLA's versions of these are slower than TensorFlow's.
_SLOW_ON_A_CPU = ("Conv", "Depthwise")
# XLA never frees a program, and a process runs out of memory mappings at about 1,300 of them.
_MOST_XLA_PROGRAMS = 250


def choose_device(device: str, program: Program, batch: Batch, steps: float) -> str:
    """Return TensorFlow's name for `"auto"`, `"cpu"`, `"gpu"`, or a name such as `"GPU:1"`."""
    if device != "auto":
        return find_device(device)
    has_gpu = tf.config.list_logical_devices("GPU")
    return "GPU:0" if has_gpu and suits_a_gpu(program.work(batch), steps) else "CPU:0"


def suits_a_gpu(work: float, steps: float) -> bool:
    return work >= _STEP_THAT_SUITS_A_GPU and work * steps >= _RUN_THAT_SUITS_A_GPU


def suits_xla(program: Program, batch: Batch, steps: float, device: str) -> bool:
    """Tell whether XLA can compile the step, and whether so many steps repay that."""
    saving = steps * (1 + program.work(batch) / _WORK_LIKE_A_STEP)
    if saving < _STEPS_THAT_REPAY_XLA or Traced.xla_programs >= _MOST_XLA_PROGRAMS:
        return False
    if _uses(program, _SEEDED + _SLOW_ON_A_CPU if device.startswith("CPU") else _SEEDED):
        return False
    if device.startswith("CPU") and _looks_up_rows(program):
        return False
    trial = tf.function(program.step, jit_compile=True, autograph=False)
    try:
        trial.experimental_get_compiler_ir(batch, tf.constant(True))("hlo_serialized")
    except (ValueError, tf.errors.OpError):
        return False
    return True


@contextlib.contextmanager
def placed(variables: Sequence[keras.Variable], device: str) -> Iterator[bool]:
    """Run the block on a device, with copies of any variables that are elsewhere. Say if any are.

    Keras makes variables on the first GPU, and has no public way to move them.
    """
    homes = [(own, own.value) for own in variables if not own.value.device.endswith(device)]
    try:
        with tf.device(device):
            for variable, home in homes:
                variable._value = tf.Variable(home.numpy(), trainable=home.trainable)
                variable._value._unique_id = home._unique_id  # Optimizers know a variable by this.
            yield bool(homes)
    finally:
        for variable, home in homes:
            home.assign(variable.numpy())
            variable._value = home


def allows_determinism(device: str, program: Program, feed: Feed) -> bool:
    """Tell whether to turn on op determinism for a GPU. It would refuse unseeded random ops."""
    if device.startswith("CPU") or is_op_determinism_enabled():
        return False
    is_seeded = tf.compat.v1.get_seed(1)[0] != DEFAULT_GRAPH_SEED
    is_known = isinstance(feed, ArrayFeed) and program.mode != "eager"
    return is_seeded or (is_known and not _uses(program, _SEEDED))


@contextlib.contextmanager
def deterministic(wanted: bool) -> Iterator[None]:
    """Have a GPU add in a fixed order, so that a seed gives the same weights twice."""
    with contextlib.ExitStack() as afterwards:
        if wanted:
            tf.config.experimental.enable_op_determinism()
            afterwards.callback(disable_op_determinism)
        yield


def draws_random_numbers(program: Program) -> bool:
    """Tell whether the step has dropout or the like, which XLA would draw differently."""
    return _uses(program, ("StatelessRandom", "StatelessTruncated", *_SEEDED))


def _looks_up_rows(program: Program) -> bool:
    """Tell whether the step has an embedding. XLA would take an index past its end for the last."""
    return any(
        operation.type in ("GatherV2", "ResourceGather")
        and operation.inputs[0].op.type in ("ReadVariableOp", "Placeholder")
        and operation.inputs[1].op.type != "Const"
        for operation in program.graph.get_operations()
    )


def _uses(program: Program, operations: tuple[str, ...]) -> bool:
    graph = program.graph.as_graph_def()
    nodes = [*graph.node, *(node for part in graph.library.function for node in part.node_def)]
    return any(node.op.startswith(operations) for node in nodes)

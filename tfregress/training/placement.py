"""Choosing the device and the mode by the work that a run has to do.

The choice reads the step's graph and never a clock, so that a seed gives the same weights twice.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import keras
import tensorflow as tf

from tfregress.layers.internals import inner_graphs, model_supports_jit
from tfregress.process.devices import find_device
from tfregress.training.batching import Batch, rows_in
from tfregress.training.programs import Traced

# A GPU needs about 25 µs for the smallest step, in which a CPU does this many operations.
_STEP_THAT_SUITS_A_GPU = 5e5
# Starting a GPU, and compiling for it, takes about as long as a CPU needs for this many.
_RUN_THAT_SUITS_A_GPU = 1e10

# Compiling a kernel takes about as long as XLA then saves in this many runs of it.
_RUNS_THAT_REPAY_XLA = 1500
# It saves as much again in a step for each so many operations.
_WORK_LIKE_A_STEP = 2e6
# XLA never frees a program, and a process runs out of memory mappings at about 1,300 of them.
_MOST_XLA_PROGRAMS = 250

_PRODUCTS = ("MatMul", "Conv", "Einsum")
# XLA draws other numbers from the same seed.
_RANDOM = ("Random", "TruncatedNormal", "Multinomial")
# On a CPU, XLA's versions of these are slower than TensorFlow's.
_SLOW_ON_A_CPU = ("Conv", "Depthwise")


@dataclass(frozen=True)
class Work:
    """What one step does.

    Attributes:
        arithmetic: An estimate of its arithmetic operations.
        repeats: How often its average kernel runs. That is once, except in a recurrent layer.
        kinds: The types of its kernels.
        looks_up_rows: Whether it has an embedding, whose indices XLA would not check.
    """

    arithmetic: float
    repeats: float
    kinds: frozenset[str]
    looks_up_rows: bool

    @classmethod
    def of(cls, graph: tf.Graph, batch: Batch) -> Self:
        rows = int(rows_in(batch))
        shapes = [field.shape for field in tf.nest.flatten(batch) if field is not None]
        lengths = [shape[1] or 1 for shape in shapes if shape.rank > 1]
        operations = list(_operations(graph, max(lengths, default=1)))
        return cls(
            sum(times * _arithmetic(operation, rows) for operation, times in operations),
            sum(times for _, times in operations) / len(operations),
            frozenset(operation.type for operation, _ in operations),
            any(_looks_up_rows(operation) for operation, _ in operations),
        )

    def uses(self, names: tuple[str, ...]) -> bool:
        return any(name in kind for kind in self.kinds for name in names)

    @property
    def draws_random_numbers(self) -> bool:
        return self.uses(_RANDOM)

    def suits_a_gpu(self, steps: float) -> bool:
        is_large = self.arithmetic >= _STEP_THAT_SUITS_A_GPU
        return is_large and self.arithmetic * steps >= _RUN_THAT_SUITS_A_GPU

    def suits_xla(self, model: keras.Model, steps: float, device: str) -> bool:
        """Tell whether XLA gives the result that Keras would, and so many steps repay it."""
        if self.draws_random_numbers:
            return bool(model.jit_compile)
        saving = steps * (self.repeats + self.arithmetic / _WORK_LIKE_A_STEP)
        if saving < _RUNS_THAT_REPAY_XLA or Traced.xla_programs >= _MOST_XLA_PROGRAMS:
            return False
        if device.startswith("CPU") and (self.uses(_SLOW_ON_A_CPU) or self.looks_up_rows):
            return False
        return bool(model_supports_jit(model))


def choose_device(device: str, work: Work | None, steps: float) -> str:
    """Return TensorFlow's name for `"auto"`, `"cpu"`, `"gpu"`, or a name such as `"GPU:1"`."""
    if device != "auto":
        return find_device(device)
    has_gpu = tf.config.list_logical_devices("GPU")
    return "GPU:0" if has_gpu and work and work.suits_a_gpu(steps) else "CPU:0"


def device_of(model: keras.Model) -> str:
    """Return the device that holds a model's weights."""
    homes = [weight.value.device for weight in model.weights[:1]] or [tf.zeros([]).device]
    return homes[0].rpartition("device:")[2]


def _operations(graph: tf.Graph, length: int, times: int = 1) -> Iterator[tuple[tf.Operation, int]]:
    """Yield every operation, and how often it runs. A loop is taken to run `length` times."""
    for operation in graph.get_operations():
        yield operation, times
        for inner in inner_graphs(operation):
            is_loop = operation.type.endswith("While")
            yield from _operations(inner, length, times * length if is_loop else times)


def _arithmetic(operation: tf.Operation, rows: int) -> float:
    def size(tensor: tf.Tensor) -> int:
        """An axis of unknown length is most likely the batch's."""
        axes = tensor.shape.as_list() if tensor.shape.rank else []
        return math.prod(filter(None, axes)) * (rows if None in axes else 1)

    sizes = list(map(size, operation.outputs[:1]))
    if any(name in operation.type for name in _PRODUCTS):
        # A product of m x k and k x n takes mkn, which is the root of mk * kn * mn.
        return math.sqrt(math.prod(sorted([*sizes, *map(size, operation.inputs)])[-3:]))
    return 0 if operation.type == "Placeholder" else sum(sizes) / 4


def _looks_up_rows(operation: tf.Operation) -> bool:
    return (
        operation.type in ("GatherV2", "ResourceGather")
        and operation.inputs[0].op.type in ("ReadVariableOp", "Placeholder")
        and operation.inputs[1].op.type != "Const"
    )

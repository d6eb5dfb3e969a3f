"""Many steps in one call: a `tf.while_loop` over arrays, and one over a Dataset's iterator."""

import contextlib
import math
from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import tensorflow as tf

from tfregress.training.batching import Batch, gather, rows_in

Mode: TypeAlias = Literal["xla", "graph", "eager"]

_PRODUCTS = ("MatMul", "Conv", "Einsum")


class Traced:
    """A `tf.function`, traced once for each shape of its arguments. In eager mode, a plain call."""

    #: How many traces this process has made for XLA.
    xla_programs = 0

    def __init__(self, function: Callable[..., Any], mode: Mode) -> None:
        self._python, self._mode = function, mode
        self._function = tf.function(function, jit_compile=mode == "xla" or None, autograph=False)

    def __call__(self, *arguments: Any) -> Any:
        return (self._python if self._mode == "eager" else self.trace(*arguments))(*arguments)

    def trace(self, *arguments: Any) -> Any:
        before = self._function.experimental_get_tracing_count()
        try:
            traced = self._function.get_concrete_function(*arguments)
        except tf.errors.OperatorNotAllowedInGraphError:
            # The user's code has an `if` or a `for` on a tensor. AutoGraph converts that, slowly.
            self._function = tf.function(self._python, jit_compile=self._mode == "xla" or None)
            traced = self._function.get_concrete_function(*arguments)
        if self._mode == "xla" and self._function.experimental_get_tracing_count() > before:
            Traced.xla_programs += 1
        return traced


class Program:
    """A step, and the loops that repeat it without returning to Python.

    Args:
        step: Takes a batch and whether to measure it, and returns a record of the step.
        width: The length of that record.
    """

    def __init__(self, step: Callable[[Batch, Any], tf.Tensor], width: int, mode: Mode) -> None:
        self.step, self.width = Traced(step, "eager" if mode == "eager" else "graph"), width
        self.over_iterator = Traced(self._over_iterator, "eager" if mode == "eager" else "graph")
        self.use(mode)

    def use(self, mode: Mode) -> None:
        """Choose between `"graph"` and `"xla"`, before the first call. The step stays traced."""
        self.mode = mode
        self.over_arrays = Traced(self._over_arrays, mode)
        self._compiled_step = Traced(self.step, mode)

    def graph(self, batch: Batch) -> tf.Graph:
        """Return the graph of one step, metrics included."""
        return self.step.trace(batch, tf.constant(True)).graph

    def work(self, batch: Batch) -> float:
        """Estimate the arithmetic operations in one step."""
        total = 1.0
        for operation in [] if self.mode == "eager" else self.graph(batch).get_operations():
            sizes = [tensor.shape.num_elements() or 1 for tensor in operation.outputs[:1]]
            if any(name in operation.type for name in _PRODUCTS):
                # A product of m x k and k x n takes mkn, which is the root of mk * kn * mn.
                sizes += [tensor.shape.num_elements() or 1 for tensor in operation.inputs]
                total += math.sqrt(math.prod(sorted(sizes)[-3:]))
            elif operation.type != "Placeholder":
                total += sum(sizes) / 4
        return total

    def _over_arrays(
        self, arrays: Batch, orders: Any, epochs: Any, size: int, records: Any, measure: Any
    ) -> tf.Tensor:
        """Gather batches of `size` rows, and fill in the `[epochs, steps, width]` records.

        No loop's condition reads a loss, since a GPU would then wait for the host at every step.

        Args:
            orders: `[epochs, rows]` positions, or `None` if each step takes all the rows.
        """

        def take_step(epoch: Any, step: Any, batch: Batch, records: tf.Tensor) -> tf.Tensor:
            return tf.tensor_scatter_nd_update(
                records, [[epoch, step]], [self.step(batch, measure)]
            )

        def take_epoch(epoch: tf.Tensor, records: tf.Tensor) -> tf.Tensor:
            if orders is None:
                return take_step(epoch, 0, arrays, records)
            full, short = divmod(orders.shape[1], size)
            order, rest = tf.split(tf.gather(orders, epoch), [full * size, short])
            positions = tf.reshape(order, [full, size])

            def take_full(step: tf.Tensor, records: tf.Tensor) -> tf.Tensor:
                return take_step(epoch, step, self._gather(arrays, positions[step]), records)

            if full:
                records = _repeat(full, take_full, records)
            if short:
                records = take_step(epoch, full, self._gather(arrays, rest), records)
            return records

        return _repeat(epochs, take_epoch, records)

    def _gather(self, arrays: Batch, positions: tf.Tensor) -> Batch:
        """Outside XLA a GPU cannot gather bytes or text, so the rows stay on the host."""
        with contextlib.nullcontext() if self.mode == "xla" else tf.device("CPU:0"):
            return gather(arrays, positions)

    def _over_iterator(
        self, iterator: Any, first: Any, size: int, most: Any, seconds: Any, measure: Any
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Step on `(number, batch)` pairs until they end, or for `most` steps, or for `seconds`.

        Returns:
            Each batch's number in its epoch, and its record.
        """
        deadline = tf.timestamp() + seconds
        nothing = tf.experimental.Optional.empty(iterator.element_spec)

        def take_step(step: Any, upcoming: Any, numbers: Any, records: Any) -> tuple[Any, ...]:
            number, batch = upcoming.get_value()
            record = self._step_of_any_size(batch, size, measure)
            goes_on = (step + 1 < most) & (tf.timestamp() < deadline)
            upcoming = tf.cond(goes_on, iterator.get_next_as_optional, lambda: nothing)
            return step + 1, upcoming, numbers.write(step, number), records.write(step, record)

        blank = [tf.TensorArray(dtype, 0, dynamic_size=True) for dtype in (tf.int64, tf.float64)]
        *_, numbers, records = tf.while_loop(
            lambda _, upcoming, *__: upcoming.has_value(),
            take_step,
            (tf.constant(0), first, *blank),
            parallel_iterations=1,
        )
        return numbers.stack(), records.stack()

    def _step_of_any_size(self, batch: Batch, size: int, measure: Any) -> tf.Tensor:
        """XLA compiles anew for each shape, so it gets only the batches of the usual size."""
        if self.mode != "xla":
            return self.step(batch, measure)
        return tf.cond(
            rows_in(batch) == size,
            lambda: self._compiled_step(batch, measure),
            lambda: self.step(batch, measure),
        )


def _repeat(times: Any, body: Callable[[Any, tf.Tensor], tf.Tensor], start: tf.Tensor) -> tf.Tensor:
    return tf.while_loop(
        lambda index, _: index < times,
        lambda index, value: (index + 1, body(index, value)),
        (tf.constant(0), start),
        parallel_iterations=1,
    )[1]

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
    """A `tf.function`, traced once for each shape of its arguments. In eager mode, a plain call.

    Args:
        signature: If given, it is traced once in all, for arguments of these specs.
    """

    #: How many traces this process has made for XLA.
    xla_programs = 0

    def __init__(self, function: Callable[..., Any], mode: Mode, signature: Any = None) -> None:
        self._python, self._mode, self._signature = function, mode, signature
        self._autograph = False
        self.traces: dict[Any, Any] = {}

    def __call__(self, *arguments: Any) -> Any:
        return (self._python if self._mode == "eager" else self.trace(*arguments))(*arguments)

    def trace(self, *arguments: Any) -> Any:
        arguments = self._signature or arguments
        key = tuple(_kind_of(argument) for argument in tf.nest.flatten(arguments))
        if key not in self.traces:
            try:
                self.traces[key] = self._trace(arguments)
            except tf.errors.OperatorNotAllowedInGraphError:
                # The user's code has an `if` or a `for` on a tensor. AutoGraph converts that.
                self._autograph = True
                self.traces[key] = self._trace(arguments)
            except AttributeError as error:
                if error.name == "numpy" and not hasattr(error, "__notes__"):
                    error.add_note('A traced tensor has no value yet. Train with mode="eager".')
                raise
            Traced.xla_programs += self._mode == "xla"
        return self.traces[key]

    def _trace(self, arguments: Any) -> Any:
        options = {"jit_compile": self._mode == "xla" or None, "autograph": self._autograph}
        return tf.function(self._python, **options).get_concrete_function(*arguments)


class Program:
    """A step, and the loops that repeat it without returning to Python.

    Args:
        step: Takes a batch and whether to measure it, and returns a record of the step.
        spec: The batches' `tf.TensorSpec`s. The step is traced once, for these.
        width: The length of the record.
    """

    def __init__(
        self, step: Callable[[Batch, Any], tf.Tensor], spec: Batch, width: int, mode: Mode
    ) -> None:
        uncompiled: Mode = "eager" if mode == "eager" else "graph"
        self.step, self.width = Traced(step, uncompiled, (spec, tf.TensorSpec([], tf.bool))), width
        self.over_iterator = Traced(self._over_iterator, uncompiled)
        self.use(mode)

    def use(self, mode: Mode) -> None:
        """Choose between `"graph"` and `"xla"`, before the first call. The step stays traced."""
        self.mode = mode
        self.over_arrays = Traced(self._over_arrays, mode)
        self._compiled_step = Traced(self.step, mode)

    @property
    def graph(self) -> tf.Graph:
        """The graph of one step."""
        return self.step.trace().graph

    def work(self, batch: Batch) -> float:
        """Estimate the arithmetic operations in one step on a batch."""
        rows, total = int(rows_in(batch)), 1.0

        def size(tensor: tf.Tensor) -> int:
            """An axis of unknown length is most likely the batch's."""
            axes = tensor.shape.as_list() if tensor.shape.rank else []
            return math.prod(filter(None, axes)) * (rows if None in axes else 1)

        for operation in [] if self.mode == "eager" else self.graph.get_operations():
            sizes = list(map(size, operation.outputs[:1]))
            if any(name in operation.type for name in _PRODUCTS):
                # A product of m x k and k x n takes mkn, which is the root of mk * kn * mn.
                total += math.sqrt(math.prod(sorted([*sizes, *map(size, operation.inputs)])[-3:]))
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
        """Give XLA only the batches of the usual size, since it compiles anew for each shape."""
        if self.mode != "xla":
            return self.step(batch, measure)
        return tf.cond(
            rows_in(batch) == size,
            lambda: self._compiled_step(batch, measure),
            lambda: self.step(batch, measure),
        )


def _kind_of(argument: Any) -> Any:
    """Return an argument's part of a trace's key. `tf.function`'s own dispatch is too slow."""
    if isinstance(argument, tf.Tensor | tf.TensorSpec):
        return argument.shape, argument.dtype
    return argument if isinstance(argument, int | None) else type(argument)


def _repeat(times: Any, body: Callable[[Any, tf.Tensor], tf.Tensor], start: tf.Tensor) -> tf.Tensor:
    return tf.while_loop(
        lambda index, _: index < times,
        lambda index, value: (index + 1, body(index, value)),
        (tf.constant(0), start),
        parallel_iterations=1,
    )[1]

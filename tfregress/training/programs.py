"""Many steps in one call: a `tf.while_loop` over arrays, and one over a Dataset's iterator."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
import tensorflow as tf

from tfregress.training.batching import Batch, gather, holds_nan, rows_in, unpacked
from tfregress.training.step_logs import Names, Records

Mode: TypeAlias = Literal["xla", "graph", "eager"]


class Traced:
    """A `tf.function`, traced once for each shape of its arguments. In eager mode, a plain call."""

    #: How many traces this process has made for XLA.
    xla_programs = 0

    def __init__(self, function: Callable[..., Any], mode: Mode) -> None:
        self._python, self._mode = function, mode
        self.traces: dict[Any, Any] = {}

    def __call__(self, *arguments: Any) -> Any:
        if self._mode == "eager":
            return self._python(*arguments)
        # `tf.function`'s own dispatch is too slow.
        key = tuple(_kind_of(argument) for argument in tf.nest.flatten(arguments))
        if key not in self.traces:
            options = {"jit_compile": self._mode == "xla" or None, "autograph": False}
            self.traces[key] = tf.function(self._python, **options).get_concrete_function(
                *arguments
            )
            Traced.xla_programs += self._mode == "xla"
        return self.traces[key](*arguments)


@dataclass(frozen=True)
class _Trace:
    """A step that is traced for batches of some `tf.TensorSpec`s."""

    spec: Batch
    function: Any

    def __call__(self, batch: Batch, measure: Any, is_branch: bool = False) -> tf.Tensor:
        def shaped(field: Any, spec: Any) -> Any:
            if not isinstance(spec, tf.TensorSpec) or field.shape.is_subtype_of(spec.shape):
                return None if spec is None else field
            if is_branch:
                # TensorFlow's optimizer would take a check or a reshape to hold in both branches.
                return tf.slice(field, [0] * spec.shape.rank, spec.shape)
            return tf.ensure_shape(field, spec.shape)

        return self.function(tf.nest.map_structure(shaped, batch, self.spec), measure)

    def may_take(self, batch: Batch) -> bool:
        return all(field.shape.is_compatible_with(shape) for field, shape in self._shapes(batch))

    def takes(self, batch: Batch) -> tf.Tensor:
        same = [tf.reduce_all(tf.shape(f) == shape.as_list()) for f, shape in self._shapes(batch)]
        return tf.reduce_all([True, *same])

    def _shapes(self, batch: Batch) -> list[tuple[tf.Tensor, tf.TensorShape]]:
        pairs = zip(tf.nest.flatten(batch), tf.nest.flatten(self.spec), strict=True)
        return [(field, spec.shape) for field, spec in pairs if isinstance(spec, tf.TensorSpec)]


class Program:
    """A step, which is traced once, and the loops that repeat it without returning to Python.

    Args:
        step: Takes a batch and whether to measure it, and returns its record.
        specs: The `tf.TensorSpec`s for which to trace it, the most general first. A later one is
            used if the step needs to know more of the shapes.
        measure: Whether every step is measured, or none. With `None`, each call says so.

    Attributes:
        seconds: The time of one step in the latest call.
        compiles_every_shape: Whether XLA also gets the batches of a Dataset that are not of the
            usual size. It compiles anew for each shape.
        has_brief_epochs: Whether a call can afford to take a whole epoch.
    """

    def __init__(
        self,
        step: Callable[[Batch, Any], tuple[Names, tf.Tensor]],
        specs: Sequence[Batch],
        mode: Mode,
        measure: bool | None,
    ) -> None:
        self._python, self._measure = step, measure
        self.names, self.seconds = Names(), np.inf
        self.compiles_every_shape = self.has_brief_epochs = False
        self._traces = [] if mode == "eager" else [self._trace(specs)]
        self.use(mode)

    def use(self, mode: Mode, is_trial: bool = False) -> None:
        """Choose between `"graph"` and `"xla"`. The step stays traced.

        Args:
            is_trial: Whether to go back to a graph if XLA cannot compile the first call.
        """
        self.mode, self._is_trial = mode, is_trial
        uncompiled: Mode = "eager" if mode == "eager" else "graph"
        self.loops = {
            "arrays": Traced(self._over_arrays, mode),
            "iterator": Traced(self._over_iterator, uncompiled),
            "single": Traced(self._step, uncompiled),
        }
        self._compiled_step = Traced(self._step_for_xla, mode)

    @property
    def graph(self) -> tf.Graph:
        """The graph of one step."""
        return self._traces[0].function.graph

    @property
    def has_random_state(self) -> bool:
        operations = self.graph.get_operations() if self._traces else []
        return any("Random" in each.type and each.op_def.is_stateful for each in operations)

    def over_arrays(self, *arguments: Any, steps: int) -> Records:
        table = np.asarray(self._call("arrays", *arguments))
        return Records(self.names, table[:steps].copy())

    def on_batch(self, batch: Batch, measure: tf.Tensor) -> Records:
        """Take one step outside XLA."""
        return Records(self.names, self.loops["single"](batch, measure).numpy()[None])

    def over_iterator(self, *arguments: Any) -> tuple[Records, np.ndarray]:
        table, has_nan = self._call("iterator", *arguments)
        return Records(self.names, table.numpy()), has_nan.numpy()

    def _call(self, loop: str, *arguments: Any) -> Any:
        is_trial, self._is_trial = self._is_trial, False
        try:
            return self.loops[loop](*arguments)
        except (tf.errors.OpError, ValueError):
            if not is_trial:
                raise
        self.use("graph")
        return self.loops[loop](*arguments)

    # One step

    def trace_again_for(self, usual: Batch) -> None:
        """Give batches of the usual shape a trace of their own, in which that shape is known.

        That is what Keras does. It costs time, and matters only if the step reads the shape, or
        draws from `tf.random`, where each trace has its own stream of numbers.
        """
        if self._traces and repr(usual) != repr(self._traces[-1].spec):
            self._traces.append(self._trace_for(usual))

    def _trace(self, specs: Sequence[Batch]) -> _Trace:
        for spec in specs[:-1]:
            with contextlib.suppress(AttributeError, TypeError, ValueError):
                return self._trace_for(spec)
        return self._trace_for(specs[-1])

    def _trace_for(self, spec: Batch, for_xla: bool = False) -> _Trace:
        arguments = spec, tf.TensorSpec([], tf.bool)
        function = functools.partial(tf.function, self._record, jit_compile=for_xla or None)
        try:
            traced = function(autograph=False).get_concrete_function(*arguments)
        except tf.errors.OperatorNotAllowedInGraphError:
            # The user's code has an `if` or a `for` on a tensor. AutoGraph converts that.
            traced = function().get_concrete_function(*arguments)
        except AttributeError as error:
            if error.name == "numpy":
                error.add_note('A traced tensor has no value yet. Train with mode="eager".')
            raise
        return _Trace(spec, traced)

    def _record(self, batch: Batch, measure: Any) -> tf.Tensor:
        self.names, row = self._python(batch, measure if self._measure is None else self._measure)
        return row

    def _step(self, batch: Batch, measure: Any) -> tf.Tensor:
        if not self._traces:
            return self._record(batch, bool(measure))
        return _dispatch(self._traces, batch, measure)

    def _step_for_xla(self, batch: Batch, measure: Any) -> tf.Tensor:
        """XLA can compile the gradient of a loop only if that is traced for it."""
        if not any("While" in operation.type for operation in self.graph.get_operations()):
            return self._step(batch, measure)
        spec = tf.nest.map_structure(tf.type_spec_from_value, batch)
        return self._trace_for(spec, for_xla=True)(batch, measure)

    # Many steps

    def _over_arrays(
        self, arrays: Batch, orders: Any, size: int, span: Any, room: int, measure: Any
    ) -> tf.Tensor:
        """Gather batches of `size` rows, and return `room` records, the first of which are used.

        No loop's condition reads a loss, since a GPU would then wait for the host at every step.

        Args:
            orders: `[epochs, rows]` positions, or `None` if each step takes all the rows.
            span: How many epochs to run, and the first step and the end of the steps in each.
        """
        epochs, first, stop = span

        def batch_of(order: Any, step: Any) -> Batch:
            return self._gather(arrays, order[step * size : (step + 1) * size])

        if self.mode == "eager":
            batches = (
                arrays if orders is None else batch_of(orders[epoch], step)
                for epoch in range(epochs)
                for step in range(first, stop)
            )
            return tf.stack([self._step(batch, measure) for batch in batches])

        step_on = self._step_for_xla if self.mode == "xla" else self._step

        def take_epoch(epoch: tf.Tensor, records: tf.Tensor) -> tf.Tensor:
            def take(step: Any, batch: Batch, records: tf.Tensor) -> tf.Tensor:
                at = epoch * (stop - first) + step - first
                return tf.tensor_scatter_nd_update(records, [[at]], [step_on(batch, measure)])

            def take_each(start: Any, end: Any, batch: Callable[[Any], Batch], records: Any) -> Any:
                return _repeat(start, end, lambda at, done: take(at, batch(at), done), records)

            if orders is None:
                return take(first, arrays, records)
            order = tf.gather(orders, epoch)
            if self.mode == "graph":
                return take_each(first, stop, lambda at: batch_of(order, at), records)
            # XLA must know each shape, so a short last batch has a loop of its own.
            full, short = divmod(orders.shape[1], size)
            whole, rest = tf.split(order, [full * size, short])
            whole, end = tf.reshape(whole, [full, size]), tf.minimum(stop, full)
            records = take_each(first, end, lambda at: gather(arrays, whole[at]), records)
            if short:
                records = take_each(full, stop, lambda _: gather(arrays, rest), records)
            return records

        width = self.graph.outputs[0].shape[0]
        return _repeat(0, epochs, take_epoch, tf.zeros([room, width], tf.float64))

    def _gather(self, arrays: Batch, positions: tf.Tensor) -> Batch:
        """Outside XLA a GPU cannot gather bytes or text, so the rows stay on the host."""
        with tf.device("CPU:0"):
            return gather(arrays, positions)

    def _over_iterator(
        self, iterator: Any, first: Any, size: int | None, most: Any, measure: Any
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Step on the batch `first` and on those after it, until they end or for `most` steps.

        Args:
            size: The rows in a batch that XLA is to compile. With `None` it compiles every shape.

        Returns:
            Each batch's record, and whether it holds NaN or an infinity.
        """
        nothing = tf.experimental.Optional.empty(iterator.element_spec)

        def take_step(step: Any, upcoming: Any, records: Any, flags: Any) -> tuple[Any, ...]:
            batch = unpacked(upcoming)
            record = self._step_of_any_size(batch, size, measure)
            upcoming = tf.cond(step + 1 < most, iterator.get_next_as_optional, lambda: nothing)
            with tf.device("CPU:0"):
                flags = flags.write(step, holds_nan(batch))
            return step + 1, upcoming, records.write(step, record), flags

        blank = [tf.TensorArray(dtype, 0, dynamic_size=True) for dtype in (tf.float64, tf.bool)]
        *_, records, flags = tf.while_loop(
            lambda _, upcoming, *__: upcoming.has_value(),
            take_step,
            (tf.constant(0), first, *blank),
            parallel_iterations=1,
        )
        return records.stack(), flags.stack()

    def _step_of_any_size(self, batch: Batch, size: int | None, measure: Any) -> tf.Tensor:
        if self.mode != "xla":
            return self._step(batch, measure)
        if size is None:
            return self._compiled_step(batch, measure)
        return tf.cond(
            rows_in(batch) == size,
            lambda: self._compiled_step(batch, measure),
            lambda: self._step(batch, measure),
        )


def _dispatch(traces: Sequence[_Trace], batch: Batch, measure: Any) -> tf.Tensor:
    """Step by the trace for the usual shape, if there is one and the batch has that shape."""
    general, usual = traces[0], traces[-1]
    if usual is general or not usual.may_take(batch):
        return general(batch, measure)
    return tf.cond(
        usual.takes(batch),
        lambda: usual(batch, measure, is_branch=True),
        lambda: general(batch, measure),
    )


def _kind_of(argument: Any) -> Any:
    """Return an argument's part of a trace's key."""
    if isinstance(argument, tf.Tensor):
        return argument.shape, argument.dtype
    return argument if isinstance(argument, int | None) else type(argument)


def _repeat(start: Any, stop: Any, body: Callable[[Any, Any], Any], value: Any) -> Any:
    return tf.while_loop(
        lambda index, _: index < stop,
        lambda index, value: (index + 1, body(index, value)),
        (tf.convert_to_tensor(start), value),
        parallel_iterations=1,
    )[1]

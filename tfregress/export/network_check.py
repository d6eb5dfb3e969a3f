"""Reloading a network's SavedModel, and comparing it with the live model."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from tfregress.errors import RunFolderError, gist
from tfregress.export.live_model import restoring
from tfregress.export.network_inputs import Inputs
from tfregress.runs.versions import without_wildcards

Tensors = Mapping[str, tf.Tensor]

#: So many equal answers in a row show that an output is not random.
_REPEATS = 20
_EPSILONS = {tf.bfloat16: 2**-7, tf.float16: 2**-10, tf.float32: 2**-23, tf.float64: 2**-52}


def check_export(
    folder: Path, inputs: Inputs, named: Callable[[Any], Tensors], graph: tf.Graph
) -> None:
    """Raise a `RunFolderError` unless the SavedModel answers as the live model does.

    Args:
        named: Gives the model's outputs under their names in the SavedModel.
        graph: What was exported. Its coarsest type sets the tolerance.
    """
    types = {tensor.dtype for operation in graph.get_operations() for tensor in operation.outputs}
    tolerance = max(_EPSILONS.get(dtype, 0) for dtype in types) ** 0.5

    def live(given: Tensors) -> Tensors | None:
        output = inputs.live.answer(inputs.nested(given))
        return None if output is None else named(output)

    with _as_written():
        with without_wildcards(folder) as readable:
            loaded = tf.saved_model.load(str(readable))
        signature = loaded.signatures["serving_default"]

        def saved(given: Tensors) -> Tensors:
            with restoring(signature.variables):
                return dict(signature(**given))

        for trial, rows in _trials(inputs):
            try:
                problem = _mismatch(live, saved, inputs.tensors(rows), tolerance)
            except tf.errors.OpError as error:
                problem = f"it fails where the model answers ({gist(error)})"
            if problem:
                raise RunFolderError(
                    f"Nothing was exported, because the SavedModel differs from the model {trial}: "
                    f"{problem}. A SavedModel keeps only TensorFlow's operations. Look for a call "
                    "method that depends on Python's state, on NumPy or on a fixed shape."
                )


@contextmanager
def _as_written() -> Iterator[None]:
    """Run graphs without fusing their operations, so that they round as the live model does."""
    option = "disable_meta_optimizer"
    before = tf.config.optimizer.get_experimental_options().get(option, False)
    tf.config.optimizer.set_experimental_options({option: True})
    try:
        yield
    finally:
        tf.config.optimizer.set_experimental_options({option: before})


def _trials(inputs: Inputs) -> Iterator[tuple[str, dict[str, np.ndarray]]]:
    """Yield inputs to compare on, each with the words for it."""
    rows, parts = inputs.rows, inputs.parts
    yield "on a batch", rows
    for side, sign in [("above", 1), ("below", -1)]:
        yield f"on inputs {side} the training range", {n: _beyond(rows[n], sign) for n in rows}
    if all(part.shape[0] is None for part in parts.values()):
        yield "on a single row", {name: values[:1] for name, values in rows.items()}
        yield "at another batch size", inputs.doubled(list(parts), 0)
    for axis in range(1, max(values.ndim for values in rows.values())):
        free = [name for name, part in parts.items() if part.shape[axis : axis + 1] == [None]]
        for name in free:
            yield f"at another length of axis {axis} of {name!r}", inputs.doubled([name], axis)
        if len(free) > 1:
            yield f"at another length of axis {axis}", inputs.doubled(free, axis)


def _beyond(rows: np.ndarray, sign: int) -> np.ndarray:
    """Move numbers far to one side, and make text new. Integers may be ids, so they stay."""
    if rows.dtype == object:
        return rows + b" unseen"
    if rows.dtype.kind != "f":
        return rows
    size = np.abs(rows[np.isfinite(rows)]).max(initial=1)
    with np.errstate(over="ignore", invalid="ignore"):
        return np.asarray(3 * rows + sign * 10 * size)


def _mismatch(
    live: Callable[[Tensors], Tensors | None],
    saved: Callable[[Tensors], Tensors],
    given: Tensors,
    tolerance: float,
) -> str | None:
    """Say how the answers differ. An input that the live model refuses shows nothing."""
    expected = live(given)
    if expected is None:
        return None
    found = saved(given)
    if found.keys() != expected.keys():
        return "it has other outputs"
    for name, answer in found.items():
        problem = _difference(answer, expected[name], tolerance)
        if problem is None:
            continue
        # Draws from `tf.random` cannot be repeated, so such an output may differ by chance.
        for _ in range(_REPEATS):
            again = saved(given)[name], (live(given) or expected)[name]
            varies = _difference(again[0], answer, 0) is not None
            if varies or _difference(answer, again[1], tolerance) is None:
                break
        else:
            return f"its output {name!r} {problem}"
    return None


def _difference(one: tf.Tensor, other: tf.Tensor, tolerance: float) -> str | None:
    found, expected = np.asarray(one), np.asarray(other)
    if found.shape != expected.shape:
        return f"has shape {found.shape} instead of {expected.shape}"
    if expected.dtype.kind in "fc":
        size = float(np.abs(expected[np.isfinite(expected)]).max(initial=tolerance))
        same = np.isclose(found, expected, rtol=0, atol=tolerance * size, equal_nan=True)
    else:
        same = found == expected
    if same.all():
        return None
    at = same.argmin()
    return f"holds {found.flat[at]!s} instead of {expected.flat[at]!s}"

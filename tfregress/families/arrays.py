"""The few array functions that a loss needs, for NumPy arrays and for tensors alike."""

import functools
import sys
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy import special

#: A NumPy array or a TensorFlow tensor.
Array: TypeAlias = Any


class Functions(NamedTuple):
    """One library's array functions.

    Attributes:
        softplus: `log(1 + exp(x))`, without overflow.
        max, sum: Reduce the first axis. No gradient flows through `max`.
        pick: `pick(matrix, rows)[i]` is `matrix[rows[i], i]`.
    """

    cast: Callable[[Array, Any], Array]
    exp: Callable[[Array], Array]
    log: Callable[[Array], Array]
    log1p: Callable[[Array], Array]
    softplus: Callable[[Array], Array]
    sigmoid: Callable[[Array], Array]
    softmax: Callable[[Array], Array]
    clip: Callable[[Array, float, float], Array]
    maximum: Callable[[Array, Array], Array]
    transpose: Callable[[Array], Array]
    max: Callable[[Array], Array]
    sum: Callable[[Array], Array]
    pick: Callable[[Array, Array], Array]


def functions_for(array: Array) -> Functions:
    """Return the functions of the library that made `array`."""
    return _NUMPY if isinstance(array, np.ndarray | np.generic | float) else _tensorflow()


_NUMPY = Functions(
    cast=np.asarray,
    exp=np.exp,
    log=np.log,
    softplus=lambda x: np.log1p(np.exp(-np.abs(x))) + np.maximum(x, 0),
    log1p=np.log1p,
    sigmoid=special.expit,
    softmax=lambda x: special.softmax(x, axis=-1),
    clip=np.clip,
    maximum=np.maximum,
    transpose=lambda x: np.ascontiguousarray(x.T),
    max=lambda x: x.max(axis=0),
    sum=lambda x: x.sum(axis=0),
    pick=lambda x, rows: x.take(rows.astype(np.intp) * len(rows) + np.arange(len(rows))),
)


@functools.cache
def _tensorflow() -> Functions:
    tf = sys.modules["tensorflow"]  # Whoever made a tensor has imported it.

    def pick(x: Array, rows: Array) -> Array:
        hot = tf.one_hot(tf.cast(rows, tf.int32), tf.shape(x)[0], axis=0, dtype=x.dtype)
        return tf.reduce_sum(hot * x, 0)

    return Functions(
        cast=tf.cast,
        exp=tf.exp,
        log=tf.math.log,
        softplus=tf.nn.softplus,
        log1p=tf.math.log1p,
        sigmoid=tf.sigmoid,
        softmax=tf.nn.softmax,
        clip=tf.clip_by_value,
        maximum=tf.maximum,
        transpose=tf.transpose,
        max=lambda x: tf.stop_gradient(tf.reduce_max(x, 0)),
        sum=lambda x: tf.reduce_sum(x, 0),
        pick=pick,
    )

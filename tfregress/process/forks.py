"""Staying safe across a fork, after which a child has none of its parent's other threads."""

import os
import sys
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from tfregress.errors import SettingError

Value = TypeVar("Value")


class cached_property(Generic[Value]):
    """Like `functools.cached_property`, which on Python 3.11 holds a lock while it computes.

    All instances share that lock, so a child that is forked meanwhile waits for it for ever. Here
    two threads may both compute the value, and both then get the one that was stored first.
    """

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute = compute
        self.__doc__ = compute.__doc__

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type | None = None) -> Value:
        if instance is None:
            return self  # type: ignore[return-value]
        return vars(instance).setdefault(self._name, self._compute(instance))


_has_lost_threads = False


def refuse_after_fork(action: str) -> None:
    if _has_lost_threads:
        raise SettingError(
            f"Cannot {action} in a process that was forked after TensorFlow had run. Start "
            "processes with multiprocessing.get_context('spawn'), or with joblib."
        )


def _note_fork() -> None:
    global _has_lost_threads
    eager = sys.modules.get("tensorflow.python.eager.context")
    context = None if eager is None else eager.context_safe()
    _has_lost_threads = getattr(context, "_initialized", False)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)

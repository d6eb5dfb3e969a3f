"""Refusing TensorFlow in a forked child, where it would wait for ever for its lost threads."""

import os
import sys

from tfregress.errors import SettingError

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
    _has_lost_threads = getattr(eager and eager.context_safe(), "_initialized", False)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)

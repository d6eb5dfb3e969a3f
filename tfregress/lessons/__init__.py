"""What a lesson is made of, and the runner that gives it options, a report and a run folder."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from tfregress.lessons.recipe import Lesson, Options, Result

if TYPE_CHECKING:
    from tfregress.lessons.optimum import exact_optimum

__all__ = ["Lesson", "Options", "Result", "exact_optimum", "lesson"]


class Script(Lesson):
    """A lesson that its own file can run."""

    def main(self) -> None:
        """Run it with the options on the command line, as `tfregress run` would."""
        from tfregress.lessons.command import main

        main(self, sys.argv[1:])


def lesson(learning_rate: float, epochs: int) -> Callable[[Callable[[Options], Result]], Script]:
    """Return a decorator that makes a lesson of a function from `Options` to a `Result`.

    Args:
        learning_rate: The lesson's rate, unless the command line changes it.
        epochs: Its number of epochs, likewise.
    """
    return lambda function: Script(function, Options(learning_rate=learning_rate, epochs=epochs))


def __getattr__(name: str) -> Any:
    if name == "exact_optimum":  # It needs TensorFlow, which listing the lessons does not.
        from tfregress.lessons.optimum import exact_optimum

        return exact_optimum
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

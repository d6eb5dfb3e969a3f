"""What a lesson is made of, and the runner that gives it options, a report and a run folder."""

from typing import TYPE_CHECKING, Any

from tfregress.lessons.options import Options
from tfregress.lessons.recipe import Lesson, Result, lesson

if TYPE_CHECKING:
    from tfregress.lessons.optimum import exact_optimum

__all__ = ["Lesson", "Options", "Result", "exact_optimum", "lesson"]


def __getattr__(name: str) -> Any:
    if name == "exact_optimum":  # It needs TensorFlow, which listing the lessons does not.
        from tfregress.lessons.optimum import exact_optimum

        return exact_optimum
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

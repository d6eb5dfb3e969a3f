"""The options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

ModelArgument = Annotated[Path, Argument(help="A model's folder, or one version of it.")]
Json = Annotated[bool, Option("--json", help="Print JSON alone.")]

_READING = {
    "encoding": (str, "utf-8", "The encoding of a text file.", []),
    "header": (bool | None, None, "Whether the first row is names.", ["--header/--no-header"]),
    "separator": (str | None, None, "A character, 'tab' or 'space'.", []),
    "decimal": (str | None, None, "The decimal mark: . or ,", []),
    "day_first": (bool | None, None, "How to read 01/02/2024.", ["--day-first/--month-first"]),
    "sheet": (str | None, None, "The sheet of a workbook.", []),
    "x_array": (str | None, None, "The features in a .mat or .npz file.", []),
    "y_array": (str | None, None, "The target in a .mat or .npz file.", []),
}


def reads_files(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options for reading files, and pass them to it as `reading`."""

    @functools.wraps(command)
    def with_options(**arguments: Any) -> None:
        from tfregress.tables import ReadOptions

        reading = ReadOptions(**{name: arguments.pop(name) for name in _READING})
        command(**arguments, reading=reading)

    own = [p for p in inspect.signature(command).parameters.values() if p.name != "reading"]
    shared = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=default,
            annotation=Annotated[kind, Option(*flags, help=text)],
        )
        for name, (kind, default, text, flags) in _READING.items()
    ]
    with_options.__signature__ = inspect.Signature([*own, *shared])  # type: ignore[attr-defined]
    with_options.__annotations__ = {p.name: p.annotation for p in [*own, *shared]}
    return with_options

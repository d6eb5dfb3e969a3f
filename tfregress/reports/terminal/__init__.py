"""How every command meets its user: quiet libraries, plain messages, and no tracebacks."""

import io
import os
import sys
import warnings
from typing import Any, NoReturn

import typer

from tfregress.errors import ClusterError, TFRegressError
from tfregress.process.startup import configure_tensorflow


def new_app() -> typer.Typer:
    return typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)


def run_app(app: typer.Typer, **options: Any) -> None:
    configure_tensorflow()
    warnings.showwarning = lambda message, *_, **__: warn(str(message))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # As on standard error.
    try:
        try:
            app(**options)
        finally:
            print(end="", flush=True)  # At exit, a failure to flush could not be handled.
    except ClusterError as error:
        # TensorFlow would wait at exit for the worker that is gone.
        print(f"error: {error}", file=sys.stderr, flush=True)
        os._exit(1)
    except TFRegressError as error:
        _fail(str(error))
    except MemoryError:
        _fail("Out of memory. Try a lower --data-memory, a lower --degree or fewer columns.")
    except OSError as error:
        # Python would try again at exit to write what is left.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        if isinstance(error, BrokenPipeError):
            raise SystemExit(1) from None
        _fail(f"{error.filename or 'Cannot write the output'}: {error.strerror or error}.")


def warn(message: str) -> None:
    print(f"warning: {printable(message)}", file=sys.stderr)


def printable(text: object) -> str:
    """Spell out the control characters in a user's text, so that a terminal does not obey them."""
    spelled = str(text)
    if spelled.isprintable():
        return spelled
    return "".join(
        char if char.isprintable() or char in "\n\u3000\xa0" else ascii(char)[1:-1]
        for char in spelled
    )


def _fail(message: str) -> NoReturn:
    print(f"error: {printable(message)}", file=sys.stderr)
    raise SystemExit(1)

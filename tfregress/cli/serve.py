"""`tfregress serve`."""

import importlib.util
from typing import Annotated

from typer import Option

from tfregress.cli.options import ModelArgument
from tfregress.errors import SettingError
from tfregress.runs.versions import locate

_EXTRA = ("prometheus_client", "pydantic_core", "starlette", "uvicorn")


def serve(
    model: ModelArgument,
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 picks a free one.")] = 8501,
) -> None:
    """Answer rows of JSON over HTTP, and TensorFlow Serving's REST requests."""
    locate(model)
    if not all(map(importlib.util.find_spec, _EXTRA)):
        raise SettingError("Serving needs the serve extra: pip install '.[serve]' in the checkout.")
    from tfregress import serve as server

    server.serve(model, host, port)

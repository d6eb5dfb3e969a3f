"""`tfregress serve`."""

import importlib.util
from typing import Annotated

from typer import Option

from tfregress.cli.options import Model
from tfregress.errors import SettingError
from tfregress.runs.versions import locate


def serve(
    model: Model,
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 picks a free one.")] = 8501,
) -> None:
    """Answer TensorFlow Serving's REST requests."""
    locate(model)
    if not all(map(importlib.util.find_spec, ("starlette", "uvicorn", "pydantic_core"))):
        raise SettingError("Serving needs the serve extra: pip install '.[serve]' in the checkout.")
    from tfregress import serve as server

    server.serve(model, host, port)

"""The `tfregress` command. Each module imports TensorFlow only once its arguments are checked."""

import importlib.util
import sys
from typing import Annotated

from typer import Option

from tfregress.cli.convert import convert
from tfregress.cli.evaluate import evaluate
from tfregress.cli.fit import fit
from tfregress.cli.options import Json, ModelArgument
from tfregress.cli.predict import predict
from tfregress.errors import SettingError
from tfregress.lessons.command import run
from tfregress.reports.terminal import new_app, run_app
from tfregress.runs.versions import locate

_SERVE_EXTRA = ("prometheus_client", "pydantic_core", "starlette", "uvicorn")


def main() -> None:
    app = new_app()
    app.info.help = "Linear, polynomial, logistic and softmax regression on TensorFlow."
    app.info.no_args_is_help = True
    for command in (run, fit, predict, evaluate, show, convert, serve):
        app.command()(command)
    run_app(app, prog_name="tfregress")


def show(model: ModelArgument, json: Json = False) -> None:
    """Print a model's report."""
    from tfregress.reports.terminal import report
    from tfregress.runs.codec import read_run
    from tfregress.runs.manifest import holds_network
    from tfregress.runs.network import Network

    folder = locate(model)
    if holds_network(folder):
        text = report.network_report(Network(folder))
    else:
        text = report.report(read_run(folder))
    if json:
        sys.stdout.buffer.write((folder / "run.json").read_bytes())
    else:
        print(text, report.location(folder), sep="\n")


def serve(
    model: ModelArgument,
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 picks a free one.")] = 8501,
) -> None:
    """Answer rows of JSON over HTTP, and TensorFlow Serving's REST requests."""
    locate(model)
    if not all(map(importlib.util.find_spec, _SERVE_EXTRA)):
        raise SettingError("Serving needs the serve extra: pip install '.[serve]' in the checkout.")
    from tfregress import serve as server

    server.serve(model, host, port)

"""`tfregress show`."""

import sys

from tfregress.cli.options import Json, Model
from tfregress.export.versions import locate


def show(model: Model, json: Json = False) -> None:
    """Print a model's report."""
    from tfregress.cli.report import report
    from tfregress.export.run import read_run

    run = read_run(folder := locate(model))
    if json:
        sys.stdout.buffer.write((folder / "run.json").read_bytes())
    else:
        print(report(run, folder))

"""`tfregress show`."""

import sys

from tfregress.cli.options import Json, ModelArgument
from tfregress.runs.versions import locate


def show(model: ModelArgument, json: Json = False) -> None:
    """Print a model's report."""
    from tfregress.reports.terminal import report
    from tfregress.runs.manifest import holds_network
    from tfregress.runs.model import read_run
    from tfregress.runs.network import Network

    if holds_network(folder := locate(model)):
        text = report.network_report(Network(folder))
    else:
        text = report.report(read_run(folder))
    if json:
        sys.stdout.buffer.write((folder / "run.json").read_bytes())
    else:
        print(text, report.location(folder), sep="\n")

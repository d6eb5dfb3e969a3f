"""A run of any Keras model on one screen."""

from typing import Any

import pandas as pd

from tfregress.errors import listing
from tfregress.reports.terminal import printable
from tfregress.runs.network import Network

_MOST_LAYERS = 16


def report(network: Network) -> str:
    record, layout, settings = network.record, network.layout, network.record["settings"]
    steps = int(network.history["step"].iloc[-1])
    scores = (
        f"{name} {value:.6g}" for name, value in record["metrics"].items() if value is not None
    )
    lines = [
        f"Keras {layout['type']} with {layout['weights']:,} weights",
        f"Inputs:    {listing(layout['inputs'], _tensor)}",
        f"Outputs:   {listing(layout['outputs'], _tensor)}",
        f"Loss:      {settings['loss']}",
        f"Optimizer: {settings['optimizer']}, last learning rate {settings['learning_rate']:.3g}",
        f"Training:  {settings['epochs']:,} epochs, {steps:,} steps; {record['stop']} "
        f"in {record['seconds']['train']:.2f} s",
        f"Scores:    {', '.join(scores)}",
    ]
    if layers := layout["layers"]:
        table = pd.DataFrame(layers).to_string(index=False, max_rows=_MOST_LAYERS, max_colwidth=40)
        lines += ["", table]
    return printable("\n".join([*lines, "", f"Model: {network.folder}"]))


def _tensor(part: dict[str, Any]) -> str:
    sizes = ", ".join("any" if size is None else str(size) for size in part["shape"][1:])
    return f"{part['name']} ({part['dtype']}{f' [{sizes}]' if sizes else ''})"

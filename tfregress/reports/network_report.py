"""A run of any Keras model on one screen."""

from typing import Any

import pandas as pd

from tfregress.errors import listing
from tfregress.reports.terminal import printable
from tfregress.runs.network import Network

_MOST_LAYERS = 16


def report(network: Network) -> str:
    facts = (f"{name + ':':11}{value}" for name, value in network_facts(network).items())
    lines = [network_title(network), *facts]
    if layers := network.layout["layers"]:
        table = pd.DataFrame(layers).to_string(index=False, max_rows=_MOST_LAYERS, max_colwidth=40)
        lines += ["", table]
    return printable("\n".join(lines))


def network_title(network: Network) -> str:
    return f"Keras {network.layout['type']} with {network.layout['weights']:,} weights"


def network_facts(network: Network) -> dict[str, str]:
    record, layout, settings = network.record, network.layout, network.record["settings"]
    steps = int(network.history["step"].iloc[-1])
    scores = (
        f"{name} {value:.6g}" for name, value in record["metrics"].items() if value is not None
    )
    return {
        "Inputs": listing(layout["inputs"], _tensor),
        "Outputs": listing(layout["outputs"], _tensor),
        "Loss": settings["loss"],
        "Optimizer": f"{settings['optimizer']}, last learning rate {settings['learning_rate']:.3g}",
        "Training": f"{settings['epochs']:,} epochs, {steps:,} steps; {record['stop']} "
        f"in {record['seconds']['train']:.2f} s",
        "Scores": ", ".join(scores),
    }


def _tensor(part: dict[str, Any]) -> str:
    sizes = ", ".join("any" if size is None else str(size) for size in part["shape"][1:])
    return f"{part['name']} ({part['dtype']}{f' [{sizes}]' if sizes else ''})"

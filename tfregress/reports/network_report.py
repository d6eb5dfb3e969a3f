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
    scores = (
        f"{name} {value:.6g}" for name, value in record["metrics"].items() if value is not None
    )
    steps = network.history.get("step", pd.Series())
    length = f"{settings['epochs']:,} epochs"
    if len(steps):
        length += f", {int(steps.max()):,} steps"
    facts = {
        "Inputs": listing(layout["inputs"], _tensor),
        "Columns": listing(network.table.schema.names, str) if network.table else None,
        "Outputs": listing(layout["outputs"], _tensor),
        "Loss": settings.get("loss"),
        "Optimizer": _optimizer(settings),
        "Training": f"{length}; {record['stop']} in {record['seconds']['train']:.2f} s",
        "Scores": ", ".join(scores),
    }
    return {name: fact for name, fact in facts.items() if fact}


def _optimizer(settings: dict[str, Any]) -> str:
    rate = settings.get("learning_rate")
    parts = [
        settings.get("optimizer"),
        None if rate is None else f"learning rate {rate:.3g}",
        settings.get("schedule", {}).get("class_name"),
    ]
    return ", ".join(filter(None, parts))


def _tensor(part: dict[str, Any]) -> str:
    sizes = ", ".join("any" if size is None else str(size) for size in part["shape"][1:])
    return f"{part['name']} ({part['dtype']}{f' [{sizes}]' if sizes else ''})"

"""A network's outputs as a linear predictor, so that it is scored as any other model is."""

import numpy as np
from scipy import special

from tfregress.cli.network_rows import columns_of, outputs_for
from tfregress.errors import DataError, RowError, SettingError, listing
from tfregress.prediction.predictor import Predictor
from tfregress.rows.block import Block
from tfregress.rows.ingest import Chunk
from tfregress.rows.schema import Schema
from tfregress.runs.network import Network
from tfregress.tables import Table
from tfregress.terms.basis import Basis
from tfregress.terms.number import Number

# Keras's losses, in lower case and without underscores.
_OF_NUMBERS = {
    *("mse", "mae", "mape", "msle", "huber", "logcosh", "poisson"),
    *("meansquarederror", "meanabsoluteerror"),
    *("meanabsolutepercentageerror", "meansquaredlogarithmicerror"),
}
_OF_TWO_CLASSES = {"bce", "binarycrossentropy", "binaryfocalcrossentropy"}
_OF_CLASSES = {
    "categoricalcrossentropy",
    "categoricalfocalcrossentropy",
    "sparsecategoricalcrossentropy",
}
#: Keras keeps a probability this far from 0 and 1.
_LEAST_CHANCE = 1e-7


def target_in(network: Network, table: Table) -> str:
    """Name the target: as in training, or else the file's only column that is not an input."""
    columns = columns_of(network)
    if columns.target or not table.has_header:
        return columns.schema.target
    inputs = set(map(table.find, columns.schema.names))
    others = [name for name in table.names if name not in inputs]
    if len(others) == 1:
        return others[0]
    path = table.path
    if not others:
        raise DataError(f"{path} has only the network's inputs, and no target to score it on.")
    raise SettingError(f"Name the target with --target. In {path} it may be {listing(others)}.")


def pass_through(network: Network, target: str) -> Predictor:
    """Return the model that takes `linear_predictor`'s block, and changes nothing."""
    outputs = network.layout["outputs"]
    loss = network.record["settings"].get("loss")
    cannot = f"evaluate cannot score the network in {network.folder}"
    if len(outputs) > 1:
        names = listing(part["name"] for part in outputs)
        raise SettingError(f"{cannot}, which has several outputs: {names}.")
    kind = str(loss).lower().replace("_", "")
    shape = outputs[0]["shape"][1:] or [1]
    if kind not in _OF_NUMBERS | _OF_TWO_CLASSES | _OF_CLASSES:
        raise SettingError(
            f"{cannot}: its loss, {loss!r}, does not tell what its output means. It scores "
            "those trained on Keras's regression losses and cross-entropies."
        )
    if len(shape) > 1 or shape[0] is None or (shape[0] > 1) != (kind in _OF_CLASSES):
        raise SettingError(
            f"{cannot}: under the loss {loss!r}, its output of shape {tuple(shape)} for each row "
            "does not predict one column."
        )
    classes = None if kind in _OF_NUMBERS else np.arange(max(shape[0], 2))
    width = shape[0] if shape[0] > 2 else 1
    schema = Schema.of_matrix(width, target=target, classes=classes)
    basis = Basis((Number.on(schema, schema.names),), np.zeros(width))
    return Predictor(schema, basis, np.eye(width + 1)[:, 1:])


def linear_predictor(network: Network, schema: Schema, chunk: Chunk) -> Block:
    """Return the network's numbers, or its logits. Two classes have one: the second's log odds."""
    (values,) = outputs_for(network, chunk).values()
    eta = values.astype(np.float64).reshape(len(values), -1)
    _refuse(np.isinf(eta), "the network's answer is infinite.")
    are_logits = network.record["settings"].get("from_logits")
    if schema.labels and (not are_logits or network.layout["outputs"][0].get("probabilities")):
        problem = "the network's answer is not a probability, but its loss had no from_logits=True."
        _refuse((eta < 0) | (eta > 1), problem)
        chances = eta.clip(_LEAST_CHANCE, 1 - _LEAST_CHANCE)
        eta = special.logit(chances) if eta.shape[1] == 1 else np.log(chances)
    return Block.of(np.diff(eta) if eta.shape[1] == 2 else eta)


def _refuse(marks: np.ndarray, problem: str) -> None:
    if marks.any():
        raise RowError(int(marks.any(axis=1).argmax()), problem)

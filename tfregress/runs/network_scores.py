"""A network's outputs as a linear predictor, so that it is scored as any other model is."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from tfregress.errors import RowError, SettingError, listing
from tfregress.families import LINKS, Family, family_for
from tfregress.prediction.predictor import Predictor
from tfregress.rows.block import Block
from tfregress.rows.encoding import with_offsets
from tfregress.rows.schema import Schema
from tfregress.runs.network import Network
from tfregress.runs.network_table import Arrays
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


def pass_through(network: Network, target: str) -> Predictor:
    """Return the model that takes the block of `as_block`, and changes nothing."""
    table = network.table
    if table and table.family and table.response:
        response = replace(
            table.response, exposure=table.fitted.exposure, offset=table.fitted.offset
        )
        return _identity(response, target, table.family)
    outputs = network.layout["outputs"]
    loss = network.record["settings"].get("loss")
    cannot = f"Cannot score the Keras model in {network.folder}"
    if len(outputs) > 1:
        names = listing(part["name"] for part in outputs)
        raise SettingError(f"{cannot}, which has several outputs: {names}.")
    kind = str(loss).lower().replace("_", "")
    shape = outputs[0]["shape"][1:] or [1]
    if kind not in _OF_NUMBERS | _OF_TWO_CLASSES | _OF_CLASSES:
        raise SettingError(
            f"{cannot}: its loss, {loss!r}, does not tell what its output means. Only Keras's "
            "regression losses and cross-entropies do."
        )
    if len(shape) > 1 or shape[0] is None or (shape[0] > 1) != (kind in _OF_CLASSES):
        raise SettingError(
            f"{cannot}: under the loss {loss!r}, its output of shape {tuple(shape)} for each row "
            "does not predict one column."
        )
    classes = None if kind in _OF_NUMBERS else np.arange(max(shape[0], 2))
    response = Schema((), classes=classes)
    if table and classes is not None:
        fitted = table.fitted
        is_same_target = fitted.target in (table.schema.target, Schema.target)
        if is_same_target and len(fitted.labels) == len(classes):
            response = replace(fitted, exposure=None, offset=None)
    return _identity(response, target, family_for(response))


def _identity(response: Schema, target: str, family: Family) -> Predictor:
    width = response.outputs
    schema = Schema.of_matrix(
        width,
        target=target,
        classes=response.classes,
        positive=response.positive,
        threshold=response.threshold,
        exposure=response.exposure,
        offset=response.offset,
    )
    basis = Basis((Number.on(schema, schema.names),), np.zeros(width))
    return Predictor(schema, basis, np.eye(width + 1)[:, 1:], family)


def as_block(network: Network, schema: Schema, features: Any, outputs: Arrays) -> Block:
    """Return the rows that `pass_through` takes.

    Args:
        schema: That of `pass_through`.
        features, outputs: What the network was given, and its outputs by name.
    """
    table = network.table
    if table is None or table.family is None:
        return Block.of(_from_outputs(network, schema, outputs))
    block = Block.of(_from_answers(outputs, table.family))
    if not schema.offset_columns:
        return block
    block = with_offsets(block, features, table.fitted)
    assert block.offset is not None
    return replace(block, numbers=block.numbers - block.offset[:, None])


def _from_outputs(network: Network, schema: Schema, outputs: Arrays) -> np.ndarray:
    """Return the network's numbers, or its logits. Two classes have one: the second's log odds."""
    (values,) = outputs.values()
    eta = values.astype(np.float64).reshape(len(values), -1)
    _refuse(np.isinf(eta), "the model's answer is infinite.")
    are_logits = network.record["settings"].get("from_logits")
    if schema.labels and (not are_logits or network.layout["outputs"][0].get("probabilities")):
        problem = "the model's answer is not a probability, but its loss had no from_logits=True."
        _refuse((eta < 0) | (eta > 1), problem)
        chances = eta.clip(_LEAST_CHANCE, 1 - _LEAST_CHANCE)
        eta = special.logit(chances) if eta.shape[1] == 1 else np.log(chances)
    return np.diff(eta) if eta.shape[1] == 2 else eta


def _from_answers(outputs: Arrays, family: Family) -> np.ndarray:
    """Recover the linear predictor from a family's means, or from its probabilities."""
    if "probabilities" in outputs:
        logs = np.log(outputs["probabilities"].clip(np.finfo(np.float64).tiny))
        return np.diff(logs) if logs.shape[1] == 2 else logs
    link = LINKS[family.link]
    # The mean of a logged target has a factor, which shifts the predictor.
    eta = (link.eta(outputs["prediction"]) - link.eta(family.mean(np.zeros(1))))[:, None]
    _refuse(np.isinf(eta), "the model's answer is at the very end of its family's range.")
    return eta


def _refuse(marks: np.ndarray, problem: str) -> None:
    if marks.any():
        raise RowError(int(marks.any(axis=1).argmax()), problem)

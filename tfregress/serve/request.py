"""The body of a `:predict` request, read no more leniently than TensorFlow Serving reads it."""

import gc
import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic_core import from_json

from tfregress.errors import DataError, listing
from tfregress.serve.tensors import Shape, is_base64, show
from tfregress.serve.version import DEFAULT_SIGNATURE, Signature


@dataclass(frozen=True)
class Query:
    """A request's nested lists, not yet checked, and their shapes, in the order of the inputs.

    Attributes:
        rows: The length of the inputs' first axis, if the signature leaves that free.
    """

    signature: Signature
    values: list[Any]
    shapes: list[Shape]
    rows: int
    row_form: bool

    @property
    def size(self) -> int:
        return sum(map(math.prod, self.shapes))

    def arrays(self, rows: slice | None = None) -> list[np.ndarray]:
        inputs = zip(self.signature.inputs.values(), self.values, self.shapes, strict=True)
        if rows is None:
            return [spec.array(value, shape) for spec, value, shape in inputs]
        count = len(range(self.rows)[rows])
        return [spec.array(value[rows], (count, *shape[1:])) for spec, value, shape in inputs]


def read_query(body: bytes | bytearray, signatures: Mapping[str, Signature]) -> Query:
    request = parse(body)
    if type(request) is not dict or ("instances" in request) == ("inputs" in request):
        raise DataError('The body must be an object with either "instances" or "inputs".')
    asked = request.get("signature_name", "")
    signature = signatures.get(asked or DEFAULT_SIGNATURE) if type(asked) is str else None
    if signature is None:
        raise DataError(f"There is no signature {show(asked)}, only {listing(signatures, show)}.")

    inputs = signature.inputs
    row_form = "instances" in request
    if row_form:
        columns = _transpose(request["instances"], inputs)
    else:
        columns = _by_name(request["inputs"], inputs, '"inputs"')
    lengths = {
        len(_filled(columns[name], name)): name for name, spec in inputs.items() if spec.has_rows
    }
    if len(lengths) > 1:
        found = listing(lengths, lambda length: f"{show(lengths[length])} has {length}")
        raise DataError(f"Every input must have the same number of rows: {found}.")
    values = [columns[name] for name in inputs]
    shapes = [spec.shape_of(columns[name]) for name, spec in inputs.items()]
    return Query(signature, values, shapes, next(iter(lengths), 1), row_form)


def parse(body: bytes | bytearray) -> Any:
    # JSON has no cycles, and looking for them among a million short rows takes seconds.
    gc.disable()
    try:
        return from_json(body, allow_inf_nan=True)
    except ValueError as error:
        raise DataError(f"The body is not JSON: {error}.") from error
    finally:
        gc.enable()


def _transpose(rows: Any, names: Collection[str]) -> dict[str, Any]:
    if not _is_named(_filled(rows, "instances")[0]):
        return _by_name(rows, names, "Each instance")
    for index, row in enumerate(rows):
        _require_names(row, names, f"Instance {index}")
    return {name: [row[name] for row in rows] for name in names}


def _by_name(value: Any, names: Collection[str], place: str) -> dict[str, Any]:
    """The only input of a signature may go without its name."""
    if len(names) == 1 and not _is_named(value):
        return dict.fromkeys(names, value)
    _require_names(value, names, place)
    return value


def _require_names(value: Any, names: Collection[str], place: str) -> None:
    if not _is_named(value):
        raise DataError(f"{place} must be an object with the inputs {listing(names, show)}.")
    if missing := [name for name in names if name not in value]:
        raise DataError(f"{place} lacks {listing(missing, show)}.")
    if len(value) > len(names):
        unknown = listing((name for name in value if name not in names), show)
        raise DataError(f"{place} has {unknown}, but the inputs are {listing(names, show)}.")


def _filled(value: Any, name: str) -> list[Any]:
    if type(value) is not list or not value:
        raise DataError(f"{show(name)} must be a list of one or more rows, but got {show(value)}.")
    return value


def _is_named(value: Any) -> bool:
    return type(value) is dict and not is_base64(value)

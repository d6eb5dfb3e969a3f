"""The body of a `:predict` request, read no more leniently than TensorFlow Serving reads it."""

import base64
import gc
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic_core import from_json, to_json

from tfregress.errors import DataError, listing

SIGNATURE = "serving_default"


@dataclass(frozen=True)
class Input:
    """An input of the signature. `shape` is that of one row."""

    name: str
    shape: tuple[int, ...]
    is_text: bool

    def array(self, cells: list[Any]) -> np.ndarray:
        checked = [self._check(cell, self.shape) for cell in cells]
        return np.array(checked, object if self.is_text else np.float64)

    def blank(self) -> np.ndarray:
        shape = (1, *self.shape)
        return np.full(shape, "", object) if self.is_text else np.zeros(shape)

    def _check(self, value: Any, shape: tuple[int, ...]) -> Any:
        if shape:
            if type(value) is list and len(value) == shape[0]:
                return [self._check(item, shape[1:]) for item in value]
            wanted = f"a list of {shape[0]} values for each row"
        elif self.is_text:
            if type(value) is str:
                return value
            if _is_base64(value):
                with suppress(ValueError):
                    return base64.b64decode(value["b64"], validate=True)
            wanted = 'a string or {"b64": <base64>}'
        elif type(value) is int:
            if abs(value) < 2**53:
                return value
            wanted = "a decimal point or an exponent in a number of 2^53 or more"
        elif type(value) is float:
            return value
        else:
            wanted = "a number, or NaN for a missing one"
        raise DataError(f"Input {_show(self.name)} needs {wanted}, but got {_show(value)}.")


@dataclass(frozen=True)
class Batch:
    """A request's cells, not yet checked, as a list of length `rows` for each input."""

    columns: dict[str, list[Any]]
    rows: int
    row_form: bool


def read_batch(body: bytes | bytearray, names: Collection[str]) -> Batch:
    request = _parse(body)
    if type(request) is not dict or ("instances" in request) == ("inputs" in request):
        raise DataError('The body must be an object with either "instances" or "inputs".')
    if (signature := request.get("signature_name", "")) not in ("", SIGNATURE):
        raise DataError(f'There is no signature {_show(signature)}, only "{SIGNATURE}".')

    row_form = "instances" in request
    if row_form:
        columns = _transpose(request["instances"], names)
    else:
        columns = _by_name(request["inputs"], names, '"inputs"')
    lengths = {len(_filled(cells, f'Input "{name}"')): name for name, cells in columns.items()}
    if len(lengths) > 1:
        found = listing(lengths, lambda length: f"{_show(lengths[length])} has {length}")
        raise DataError(f"Every input must have the same number of rows: {found}.")
    return Batch(columns, next(iter(lengths)), row_form)


def _parse(body: bytes | bytearray) -> Any:
    # JSON has no cycles, and looking for them among a million short rows takes seconds.
    gc.disable()
    try:
        return from_json(body, allow_inf_nan=True)
    except ValueError as error:
        raise DataError(f"The body is not JSON: {error}.") from error
    finally:
        gc.enable()


def _transpose(rows: Any, names: Collection[str]) -> dict[str, Any]:
    if not _is_named(_filled(rows, '"instances"')[0]):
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
        raise DataError(f"{place} must be an object with the inputs {listing(names, _show)}.")
    if missing := [name for name in names if name not in value]:
        raise DataError(f"{place} lacks {listing(missing, _show)}.")
    if len(value) > len(names):
        unknown = listing((name for name in value if name not in names), _show)
        raise DataError(f"{place} has {unknown}, but the inputs are {listing(names, _show)}.")


def _filled(value: Any, place: str) -> list[Any]:
    if type(value) is not list or not value:
        raise DataError(f"{place} must be a list of one or more rows, but got {_show(value)}.")
    return value


def _is_named(value: Any) -> bool:
    return type(value) is dict and not _is_base64(value)


def _is_base64(value: Any) -> bool:
    return type(value) is dict and len(value) == 1 and type(value.get("b64")) is str


def _show(value: Any, most: int = 60) -> str:
    text = to_json(value).decode()
    return text if len(text) <= most else f"{text[:most]}..."

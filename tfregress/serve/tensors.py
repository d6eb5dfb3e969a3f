"""JSON values to a signature's input arrays, and its output arrays to JSON values."""

import base64
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np
from pydantic_core import to_json

from tfregress.errors import DataError

Shape = tuple[int, ...]

FREE = -1
_JSON_TYPES: dict[str, set[type]] = {"b": {bool}, "i": {int}, "u": {int}, "O": {str}}
_REFUSALS = (TypeError, OverflowError, FloatingPointError)


class SignatureInput:
    """An input of a signature.

    Args:
        shape: With `FREE` for an axis of any length, or `None` if even the rank is free.
        dtype: `object` for text.
    """

    def __init__(self, name: str, shape: Shape | None, dtype: np.dtype) -> None:
        self.name = name
        self.shape = shape
        self.dtype = dtype
        self.has_rows = bool(shape and shape[0] == FREE)
        self._row_shape = shape[1:] if shape and self.has_rows and FREE not in shape[1:] else None
        self._json_types = _JSON_TYPES.get(dtype.kind, {int, float})
        self._may_overflow = float in self._json_types and dtype.itemsize < 8

    def shape_of(self, value: Any) -> Shape:
        """Measure the free axes along the first item of each. `array` checks the other items."""
        if self._row_shape is not None:
            return (len(value), *self._row_shape)
        found: list[int] = []
        while type(value) is list and len(found) < 32:
            found.append(len(value))
            value = value[0] if value else None
        if self.shape is None:
            return tuple(found)
        found += [1] * len(self.shape)
        return tuple(
            n if size == FREE else size for size, n in zip(self.shape, found, strict=False)
        )

    def array(self, value: Any, shape: Shape) -> np.ndarray:
        is_column = self.has_rows and len(shape) == 1
        cells = value if is_column else self._flatten(value, shape)
        try:
            array = self._convert(cells)
        except _REFUSALS:
            raise self._needs(self._wanted, next(filter(self._refuses, cells))) from None
        return array if is_column else array.reshape(shape)

    def blank(self) -> np.ndarray:
        shape = [1 if size == FREE else size for size in self.shape or ()]
        return np.full(shape, "" if self.dtype == object else 0, self.dtype)

    def _flatten(self, value: Any, shape: Shape) -> list[Any]:
        cells = [value]
        for axis, size in enumerate(shape):
            for cell in cells:
                if type(cell) is not list or len(cell) != size:
                    place = "for each row" if axis == 1 else f"on axis {axis}"
                    raise self._needs(f"a list of {size} values {place}", cell)
            cells = list(chain.from_iterable(cells))
        return cells

    def _convert(self, cells: list[Any]) -> np.ndarray:
        if not self._json_types.issuperset(map(type, cells)):
            if str not in self._json_types:
                raise TypeError
            cells = [cell if type(cell) is str else decode(cell) for cell in cells]
        if not self._may_overflow:
            return np.array(cells, self.dtype)
        with np.errstate(over="raise"):
            return np.array(cells, np.float64).astype(self.dtype)

    def _refuses(self, cell: Any) -> bool:
        with suppress(*_REFUSALS):
            self._convert([cell])
            return False
        return True

    @property
    def _wanted(self) -> str:
        match self.dtype.kind:
            case "O":
                return 'a string or {"b64": <base64>}'
            case "b":
                return "true or false"
            case "i" | "u":
                return f"an integer from {np.iinfo(self.dtype).min} to {np.iinfo(self.dtype).max}"
        return f"a number that fits {self.dtype}, or NaN for a missing one"

    def _needs(self, wanted: str, value: Any) -> DataError:
        return DataError(f"Input {show(self.name)} needs {wanted}, but got {show(value)}.")


def output_values(name: str, array: np.ndarray) -> Any:
    """Make nested lists. As in TensorFlow Serving, a name that ends in `_bytes` asks for base64."""
    if array.dtype == object and name.endswith("_bytes"):
        array = np.vectorize(lambda cell: {"b64": base64.b64encode(cell)}, otypes="O")(array)
    return array.tolist()


def is_base64(value: Any) -> bool:
    return type(value) is dict and len(value) == 1 and type(value.get("b64")) is str


def show(value: Any, most: int = 60) -> str:
    text = to_json(value).decode()
    return text if len(text) <= most else f"{text[:most]}..."


def decode(value: Any) -> bytes:
    if is_base64(value):
        with suppress(ValueError):
            return base64.b64decode(value["b64"], validate=True)
    raise TypeError

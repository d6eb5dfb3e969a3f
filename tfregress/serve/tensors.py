"""JSON values to a signature's input arrays, and its output arrays to JSON values."""

import base64
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from pydantic_core import to_json

from tfregress.errors import DataError

Shape = tuple[int, ...]

FREE = -1


@dataclass(frozen=True)
class Input:
    """An input of a signature.

    Attributes:
        shape: With `FREE` for an axis of any length, or `None` if even the rank is free.
        dtype: `object` for text.
    """

    name: str
    shape: Shape | None
    dtype: np.dtype

    @property
    def has_rows(self) -> bool:
        return bool(self.shape and self.shape[0] == FREE)

    def shape_of(self, value: Any) -> Shape:
        """Measure the free axes along the first item of each. `array` checks the other items."""
        if self.shape and FREE not in self.shape[1:] and self.shape[0] == FREE:
            return len(value), *self.shape[1:]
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
        cells = [value]
        for axis, size in enumerate(shape):
            for cell in cells:
                if type(cell) is not list or len(cell) != size:
                    place = "for each row" if axis == 1 else f"on axis {axis}"
                    raise self._needs(f"a list of {size} values {place}", cell)
            cells = list(chain.from_iterable(cells)) if axis else value
        try:
            return self._convert(cells).reshape(shape)
        except (TypeError, OverflowError, FloatingPointError):
            raise self._needs(self._wanted, next(filter(self._refuses, cells))) from None

    def blank(self) -> np.ndarray:
        shape = [1 if size == FREE else size for size in self.shape or ()]
        return np.full(shape, "" if self.dtype == object else 0, self.dtype)

    def _convert(self, cells: list[Any]) -> np.ndarray:
        kind = self.dtype.kind
        if kind == "O":
            return np.array(
                [cell if type(cell) is str else _decode(cell) for cell in cells], object
            )
        if not _JSON_TYPES.get(kind, _NUMBERS).issuperset(map(type, cells)):
            raise TypeError
        if kind in _JSON_TYPES or self.dtype.itemsize == 8:
            return np.array(cells, self.dtype)
        with np.errstate(over="raise"):
            return np.array(cells, np.float64).astype(self.dtype)

    def _refuses(self, cell: Any) -> bool:
        with suppress(TypeError, OverflowError, FloatingPointError):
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


_NUMBERS = {int, float}
_JSON_TYPES: dict[str, set[type]] = {"b": {bool}, "i": {int}, "u": {int}}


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


def _decode(value: Any) -> bytes:
    if is_base64(value):
        with suppress(ValueError):
            return base64.b64decode(value["b64"], validate=True)
    raise TypeError

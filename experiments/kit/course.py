"""The tables of Andrew Ng's Machine Learning course, and stand-ins of the same shape and range."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from tfregress.errors import DataError
from tfregress.lessons import Options
from tfregress.tables import Column, Kind, open_table

from .data import Data, from_file, from_standin
from .files import find


def profits(options: Options) -> Data:
    def standin(rng: np.random.Generator) -> list[np.ndarray]:
        population = np.minimum(5 + rng.exponential(3.2, 97), 22)
        return [population, 1.2 * population - 3.9 + rng.normal(0, 3, 97)]

    return _table("ex1data1.txt", ("population", "profit"), standin, options)


def prices(options: Options) -> Data:
    def standin(rng: np.random.Generator) -> list[np.ndarray]:
        size = np.clip(rng.lognormal(7.53, 0.36, 47), 850, 4500).round()
        bedrooms = np.clip(2 + size / 1700 + rng.normal(0, 0.6, 47), 1, 5).round()
        price = 90_000 + 139 * size - 8700 * bedrooms + rng.normal(0, 60_000, 47)
        return [size, bedrooms, np.clip(price, 170_000, 700_000).round(-2)]

    return _table("ex1data2.txt", ("size", "bedrooms", "price"), standin, options)


def houses(options: Options) -> Data:
    def standin(rng: np.random.Generator) -> list[np.ndarray]:
        size = np.clip(rng.lognormal(7.2, 0.28, 100), 790, 3200).round()
        bedrooms = np.clip(1.4 + size / 1050 + rng.normal(0, 0.5, 100), 1, 4).round()
        floors = 1.0 + (size + rng.normal(0, 400, 100) > 1550)
        age = np.clip(12 + rng.exponential(27, 100), 12, 107).round()
        price = 220 + 0.27 * size - 33 * bedrooms - 67 * floors - 1.5 * age
        return [size, bedrooms, floors, age, price + rng.normal(0, 21, 100)]

    return _table("houses.txt", ("size", "bedrooms", "floors", "age", "price"), standin, options)


def chips(options: Options) -> Data:
    def standin(rng: np.random.Generator) -> list[np.ndarray]:
        radius, angle = np.sqrt(rng.uniform(0, 0.95, 118)), rng.uniform(0, 2 * np.pi, 118)
        passed = radius + rng.normal(0, 0.15, 118) < 0.68
        return [0.1 + radius * np.cos(angle), 0.17 + radius * np.sin(angle), 1.0 * passed]

    data = _table("ex2data2.txt", ("test1", "test2", "passed"), standin, options)
    if not np.isin(data.y, [0, 1]).all():
        raise DataError(f"The last column of {data.origin['source']} must hold only 0 and 1.")
    return data


def _table(
    name: str,
    columns: tuple[str, ...],
    standin: Callable[[np.random.Generator], list[np.ndarray]],
    options: Options,
) -> Data:
    if path := find(name, options):
        rows, origin = read_numbers(path, len(columns), name), from_file(path)
    else:
        rows = np.column_stack(standin(np.random.default_rng(0)))
        origin = from_standin("generated rows", f"the real {name}")
    return Data(rows[:, :-1], rows[:, -1], columns[:-1], columns[-1], origin)


def read_numbers(path: Path, width: int, like: str) -> np.ndarray:
    """Read a file that must be complete, numeric, and as wide as the course's file `like`."""
    table = open_table([path])
    if len(table.names) != width:
        raise DataError(f"{path} has {len(table.names)} columns, but {like} has {width}.")
    rows = np.concatenate(list(table.frames([Column(name, Kind.NUMBER) for name in table.names])))
    if (gaps := np.isnan(rows).any(axis=1)).any():
        raise DataError(f"{path} lacks a number in data row {gaps.argmax() + 1}.")
    if len(rows) < 5:
        raise DataError(f"{path} has {len(rows)} rows; an experiment needs at least 5.")
    return rows

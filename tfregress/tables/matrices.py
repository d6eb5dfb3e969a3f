"""NumPy and MATLAB files: a matrix of features and, if there is one, a vector of targets."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from tfregress.errors import DataError
from tfregress.tables.files import (
    LoadedFile,
    Piece,
    ReadOptions,
    Span,
    TableFile,
    check_width,
    piece_rows,
    reading,
    row_place,
)

#: The names in a file, and a function that loads the dense or sparse array of one.
Contents = tuple[Sequence[str], Callable[[str], Any]]


#: A sparse matrix of up to this many cells is made dense.
DENSE_CELLS = 10_000_000


class SparseFile(TableFile):
    """A large sparse matrix and its targets. `Table.sparse` reads it without making it dense."""

    has_header = False

    def __init__(self, path: Path, names: Sequence[str], x: Any, y: np.ndarray | None) -> None:
        from scipy import sparse

        self.path = path
        self.names = tuple(names)
        whole = x if y is None else sparse.hstack([x, y[:, None].astype(np.float64)])
        self.matrix = sparse.csr_array(whole, dtype=np.float64)
        self.head = next(self.pieces(range(len(names)), Span()))

    def pieces(
        self, positions: Sequence[int], span: Span, plain_numbers: Collection[int] = ()
    ) -> Iterator[Piece]:
        rows = span.of(self.matrix.shape[0])
        step = piece_rows(len(positions))
        for start in rows[::step]:
            block = self.matrix[start : min(start + step, rows.stop)][:, list(positions)]
            yield Piece(list(map(pa.array, block.toarray(order="F").T)), partial(row_place, start))


def open_arrays(path: Path, options: ReadOptions) -> TableFile:
    with _npz(path) if path.suffix.lower() == ".npz" else _mat(path) as (stored, load):
        x_name, y_name = _choose(path, stored, options)
        x = load(x_name)
        large = hasattr(x, "toarray") and min(x.shape) > 1 and prod(x.shape) > DENSE_CELLS
        stays_sparse = large and x.dtype.kind in "biuf"
        if not stays_sparse:
            x = _dense(path, x_name, x)
        y = None if y_name is None else _dense(path, y_name, load(y_name))
    if y is not None:
        if min(y.shape) > 1:
            raise DataError(
                f"{path}: {y_name!r} has shape {y.shape}, and a target is a vector. "
                "Name one with --y-array."
            )
        y = y.ravel()
        if x.shape == (1, len(y)):
            x = x.T
        if x.shape[0] != len(y):
            raise DataError(
                f"{path}: {x_name!r} has {x.shape[0]:,} rows and {y_name!r} has {len(y):,}. Store "
                "one example in each row, or name other arrays with --x-array and --y-array."
            )
    check_width(path, x.shape[1])
    names = [f"x{place + 1}" for place in range(x.shape[1])]
    if y is not None:
        names.append("y")
    with reading(path, "a table"):
        if stays_sparse:
            return SparseFile(path, names, x, y)
        columns = [*np.asfortranarray(x).T, y][: len(names)]
        whole = Piece(list(map(pa.array, columns)), partial(row_place, 0))
    return LoadedFile(path, names, False, whole)


def _choose(path: Path, stored: Sequence[str], options: ReadOptions) -> tuple[str, str | None]:
    listing = ", ".join(map(repr, stored)) or "none"
    for option, name in (("--x-array", options.x_array), ("--y-array", options.y_array)):
        if name is not None and name not in stored:
            raise DataError(f"{path} has no array {name!r} for {option}. It has {listing}.")
    x_name = options.x_array or next((name for name in ("X", "x") if name in stored), None)
    if x_name is None:
        others = [name for name in stored if name != options.y_array]
        candidates = [name for name in others if not name.lower().startswith("y")]
        if len(candidates) != 1:
            raise DataError(
                f"{path}: name the features with --x-array and the target with --y-array. "
                f"Its arrays are {listing}."
            )
        x_name = candidates[0]
    # Xtest goes with ytest, and never with the y of the training rows.
    ending = x_name[1:] if x_name[0] in "Xx" else ""
    partners = (name for name in (f"y{ending}", f"Y{ending}") if name in stored)
    return x_name, options.y_array or next(partners, None)


def _dense(path: Path, name: str, array: Any) -> np.ndarray:
    """Give a matrix in the machine's byte order. A vector becomes one column."""
    if hasattr(array, "toarray") and (min(array.shape) < 2 or prod(array.shape) <= DENSE_CELLS):
        check_width(path, min(array.shape) if 1 in array.shape else array.shape[1])
        array = array.toarray()
    usable = isinstance(array, np.ndarray) and array.dtype.kind in "biufUSM"
    if not usable or array.ndim not in (1, 2) or not array.size:
        raise DataError(
            f"{path}: {name!r} is not a vector or a matrix of real numbers or text. "
            f"It has shape {array.shape} and type {array.dtype}."
        )
    plain = {"S": str, "b": np.uint8}.get(array.dtype.kind, array.dtype.newbyteorder("="))
    if array.dtype == np.float16:
        plain = np.float32
    return array.astype(plain, copy=False).reshape(len(array), -1)


@contextmanager
def _npz(path: Path) -> Iterator[Contents]:
    with (
        reading(path, "a NumPy archive of plain arrays"),
        path.open("rb") as stream,
        np.lib.npyio.NpzFile(stream, allow_pickle=False) as archive,
    ):
        yield archive.files, archive.__getitem__


@contextmanager
def _mat(path: Path) -> Iterator[Contents]:
    import scipy.io

    with reading(path, "a MATLAB file"), path.open("rb") as stream:
        if scipy.io.matlab.matfile_version(stream)[0] < 2:
            stored = [name for name, _, _ in scipy.io.whosmat(stream)]
            yield stored, lambda name: scipy.io.loadmat(stream, variable_names=[name])[name]
        else:
            import h5py

            with h5py.File(stream) as file:
                stored = [name for name in file if not name.startswith("#")]
                yield stored, lambda name: _from_hdf5(file[name])


def _from_hdf5(node: Any) -> Any:
    """Load an array of MATLAB v7.3, which stores the axes in reverse."""
    if "MATLAB_sparse" in node.attrs:
        import scipy.sparse

        shape = (int(node.attrs["MATLAB_sparse"]), len(node["jc"]) - 1)
        return scipy.sparse.csc_array((node["data"][:], node["ir"][:], node["jc"][:]), shape)
    # Text, tables and dates are stored as whole numbers that are not their values.
    form = np.asarray(node.attrs.get("MATLAB_class", "double")).astype(str).item()
    numeric = form.startswith(("double", "single", "int", "uint", "logical"))
    if not numeric or "MATLAB_empty" in node.attrs:
        raise ValueError(f"{node.name[1:]!r} is empty or not numeric (its class is {form})")
    return node[()].T

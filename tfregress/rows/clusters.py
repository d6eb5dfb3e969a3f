"""Numbering the clusters, of which there may be as many as there are rows."""

import numpy as np
import pandas as pd

from tfregress.rows.source import Source
from tfregress.tables.columns import level_name


class Clusters:
    """Numbers each chunk's clusters as it comes, and then all of them in the order of their keys.

    A key has 64 bits, so no table of names is kept or sent to other workers.
    """

    def __init__(self) -> None:
        self._keys = [np.empty(0, np.int64)]
        self._count = 0

    def add(self, cells: pd.Series | np.ndarray) -> np.ndarray:
        """Return provisional numbers, with -1 for a missing cell."""
        local, distinct = pd.factorize(cells)
        self._keys.append(_keys(np.asarray(distinct)))
        first = self._count
        self._count += len(distinct)
        return np.where(local < 0, -1, local + first)

    def agree(self, source: Source) -> tuple[np.ndarray, int]:
        """Return the final number of each provisional one, and how many all workers have."""
        own, table = np.unique(np.concatenate(self._keys), return_inverse=True)
        keys = np.unique(source.join(own))
        return np.searchsorted(keys, own)[table], len(keys)


def pair_keys(first: pd.Series, second: pd.Series) -> np.ndarray:
    """Return a key for each row's pair of clusters. No cell may be missing."""
    keys = {}
    for way, cells in enumerate([first, second]):
        local, distinct = pd.factorize(cells)
        keys[way] = _keys(np.asarray(distinct))[local]
    return pd.util.hash_pandas_object(pd.DataFrame(keys), index=False).to_numpy()


def _keys(values: np.ndarray) -> np.ndarray:
    """A whole number is its own key, and anything else is hashed."""
    if values.dtype.kind in "biu":
        return values.astype(np.int64)
    names = np.array(list(map(level_name, values.tolist())), object)
    keys = pd.util.hash_array(names, categorize=False).view(np.int64)
    if values.dtype.kind == "f":
        whole = (values == values.round()) & (np.abs(values) < 2**63)
        keys[whole] = values[whole]
    return keys

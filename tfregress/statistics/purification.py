"""Giving back to single columns what a smooth of two columns has taken from them.

A fit may put any function of `a` either in `s(a)` or in `s(a, b)`, and the two can then be large
and opposite. The functional analysis of variance (Hooker, 2007) settles it: an interaction keeps
only what a least-squares fit by its columns' own coefficients leaves of it.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from tfregress.rows.block import Block
from tfregress.solvers import MAX_MATRIX_SIDE
from tfregress.terms.basis import Basis
from tfregress.terms.season import Season
from tfregress.terms.smooth import Smooth

_MOST_COEFFICIENTS = 1000


def involvement(basis: Basis) -> sparse.csr_array:
    """Return `basis.powers`, where a smooth's coefficient has only the columns it varies in."""
    if not basis.has_smooths:
        return basis.powers.tocsr()
    rows = [basis.powers[:1]]
    for span, term in basis.placed():
        if isinstance(term, Smooth):
            modes = np.unravel_index(term.rotation.kept, [a.modes.shape[1] for a in term.axes])
            own = np.array(term.columns)[:, None] == list(basis.columns)
            rows.append(sparse.csr_array(np.transpose(modes) > 0) @ sparse.csr_array(own * 1.0))
        else:
            rows.append(basis.powers[span])
    return sparse.vstack(rows, format="csr")


def transfers(
    basis: Basis, coef: np.ndarray, rows: Block
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield each smooth interaction's positions, and the single columns' coefficients for it."""
    involved, matrix = involvement(basis).sign(), basis.matrix(rows)
    is_alone = involved.sum(axis=1) == 1
    for span, term in basis.placed():
        is_alone[span] &= not isinstance(term, Season)
    for span, term in basis.placed():
        if not (term.is_smooth and len(term.columns) == 2):
            continue
        pair = np.isin(list(basis.columns), term.columns).astype(float)
        chosen = np.append(0, np.flatnonzero(is_alone & (involved @ pair > 0)))
        own = np.r_[span][~is_alone[span]]
        stored = sum(one.size for at, one in basis.placed() if np.isin(chosen, np.r_[at]).any())
        if not len(own) or len(chosen) > _MOST_COEFFICIENTS or stored > MAX_MATRIX_SIDE:
            continue
        effect = matrix.select(np.append(0, own)) @ np.vstack([0 * coef[0], coef[own]])
        margins, moved = matrix.select(chosen), np.zeros_like(coef)
        sums = margins.weighted_sums(effect * rows.weight[:, None])
        moved[chosen] = np.linalg.lstsq(margins.gram(rows.weight), sums, rcond=1e-9)[0]
        yield own, moved

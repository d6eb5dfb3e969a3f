"""What the diagnostics and the reports know of smooth terms. `smooths_of` alone picks them out.

A fit may put any function of `a` either in `s(a)` or in `s(a, b)`, and the two can then be large
and opposite. The functional analysis of variance (Hooker, 2007) settles it: an interaction keeps
only what a least-squares fit by its columns' own coefficients leaves of it.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from tfregress.prediction.predictor import Predictor
from tfregress.rows.block import Block
from tfregress.solvers import MAX_MATRIX_SIDE
from tfregress.terms.basis import Basis
from tfregress.terms.season import Season
from tfregress.terms.smooth import Smooth

_MOST_COEFFICIENTS = 1000


class EffectSize(NamedTuple):
    """How far a smooth term moves the linear predictor, which its coefficients do not tell.

    Attributes:
        deviation: The standard deviation of its effect.
        range: Its highest effect less its lowest.
    """

    deviation: float
    range: float


class MainEffects(NamedTuple):
    """The part of a smooth interaction that its columns can fit alone.

    Attributes:
        positions: Those of the interaction's own coefficients.
        coef: `[size, outputs]`: the single columns' coefficients for that part.
    """

    positions: np.ndarray
    coef: np.ndarray


def smooths_of(basis: Basis) -> list[tuple[slice, Smooth]]:
    """List the smooth terms, each after the positions of its coefficients."""
    return [(span, term) for span, term in basis.placed() if isinstance(term, Smooth)]


def involvement(basis: Basis) -> sparse.csr_array:
    """Return `basis.powers`, where a smooth's coefficient has only the columns it varies in."""
    blocks, done = [], 0
    for span, term in smooths_of(basis):
        modes = np.unravel_index(term.rotation.kept, [axis.modes.shape[1] for axis in term.axes])
        own = np.array(term.columns)[:, None] == list(basis.columns)
        varies = sparse.csr_array(np.transpose(modes) > 0) @ sparse.csr_array(own.astype(float))
        blocks += [basis.powers[done : span.start], varies]
        done = span.stop
    if not blocks:
        return basis.powers.tocsr()
    return sparse.vstack([*blocks, basis.powers[done:]], format="csr")


def main_effects(basis: Basis, coef: np.ndarray, rows: Block) -> list[MainEffects]:
    """Find them for each smooth interaction that is not too large for that."""
    smooths = smooths_of(basis)
    pairs = [(span, term) for span, term in smooths if len(term.columns) == 2]
    if not pairs:
        return []
    involved = involvement(basis).sign()
    is_alone = involved.sum(axis=1) == 1
    for span, term in smooths:
        is_alone[span] &= not isinstance(term, Season)
    matrix = basis.matrix(rows)
    found = []
    for span, term in pairs:
        pair = np.isin(list(basis.columns), term.columns).astype(float)
        chosen = np.append(0, np.flatnonzero(is_alone & (involved @ pair > 0)))
        own = np.r_[span][~is_alone[span]]
        stored = sum(one.size for at, one in basis.placed() if np.isin(chosen, np.r_[at]).any())
        if not len(own) or len(chosen) > _MOST_COEFFICIENTS or stored > MAX_MATRIX_SIDE:
            continue
        effect = matrix.select(np.append(0, own)) @ np.vstack([0 * coef[0], coef[own]])
        margins = matrix.select(chosen)
        sums = margins.weighted_sums(effect * rows.weight[:, None])
        moved = np.zeros_like(coef)
        moved[chosen] = np.linalg.lstsq(margins.gram(rows.weight), sums, rcond=1e-9)[0]
        found.append(MainEffects(own, moved))
    return found


def effect_sizes(predictor: Predictor, rows: Block) -> dict[str, EffectSize]:
    """Measure each smooth term on some rows. A softmax's classes add up in the variance."""
    basis = predictor.basis
    smooths = smooths_of(basis)
    if not smooths:
        return {}
    slopes = centred_slopes(predictor)
    mains = main_effects(basis, slopes, rows)
    given = slopes + sum(main.coef for main in mains)
    matrix = basis.matrix(rows)
    sizes = {}
    for span, term in smooths:
        coef = np.zeros_like(slopes)
        coef[span] = given[span]
        coef -= sum(main.coef for main in mains if span.start <= main.positions[0] < span.stop)
        used = np.union1d(0, np.flatnonzero(coef.any(axis=1)))
        effect = matrix.select(used) @ coef[used]
        effect -= np.average(effect, 0, rows.weight)
        variance = np.average(np.square(effect).sum(axis=1), weights=rows.weight)
        sizes[term.label] = EffectSize(float(variance**0.5), float(np.ptp(effect, axis=0).max()))
    return sizes


def centred_slopes(predictor: Predictor) -> np.ndarray:
    """Leave out the intercept, and what all of a softmax's classes share: neither varies."""
    coef = predictor.coef
    slopes = coef - (coef.mean(axis=1, keepdims=True) if coef.shape[1] > 1 else 0)
    slopes[0] = 0
    return slopes

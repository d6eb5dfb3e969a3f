"""The strengths of the smooth terms' penalties, by restricted maximum likelihood (REML).

A penalty is read as a normal prior on its coefficients, and the loss is replaced by its quadratic
model. The strengths that make the rows most likely then follow from one Hessian, with no pass over
the rows, by the Fellner-Schall update (Wood and Fasiolo, 2017):

    strength ← strength * (the degrees of freedom that it allows) / (its penalty / noise)
"""

import abc
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from tfregress.solvers.factor import positive_factor, submatrix

_MOST_UPDATES = 60
# The search ends when an update would gain less than this in the log of the restricted likelihood.
_SETTLED = 0.3
_LONGEST_STEP = 3.0
# A coefficient whose penalty is this many times its curvature hardly moves the others.
_STIFF = 6.0


class Optimum(NamedTuple):
    """The least of a `QuadraticModel` plus a ridge.

    Attributes:
        edf: Each coefficient's effective degrees of freedom, the diagonal of `(H + ridge)⁻¹ H`.
        roots: For each of the model's blocks, the positions that were solved together, and the
            inverse of the Cholesky factor of their penalised Hessian.
    """

    coef: np.ndarray
    edf: np.ndarray
    roots: list[tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class QuadraticModel(abc.ABC):
    """The mean loss near `coef`. Vectors are flat, with the coefficients output by output.

    Attributes:
        diagonal: That of the Hessian, with 0 for a coefficient that is held.
        blocks: Positions, each with their Hessian. Other coefficients count as independent.
    """

    coef: np.ndarray
    gradient: np.ndarray
    diagonal: np.ndarray
    blocks: list[tuple[np.ndarray, np.ndarray]]

    @abc.abstractmethod
    def noise(self, optimum: Optimum) -> float:
        """Return the factor that turns the inverse penalised Hessian into a covariance."""

    def times(self, vector: np.ndarray) -> np.ndarray:
        """Multiply by the Hessian."""
        product = self.diagonal * vector
        for positions, hessian in self.blocks:
            product[positions] = hessian @ vector[positions]
        return product

    def optimum(self, ridge: np.ndarray, start: np.ndarray | None = None) -> Optimum:
        """Minimise. From a `start` nearby, stiff coefficients are left out of the factorisation."""
        coef = self.coef if start is None else start
        total = np.where(self.diagonal > 0, self.diagonal + ridge, np.inf)
        edf, roots = self.diagonal / total, []
        loose = (ridge < _STIFF * self.diagonal) | (start is None)

        def pull(at: np.ndarray) -> np.ndarray:
            return self.gradient + self.times(at - self.coef) + ridge * at

        alone = np.ones(len(coef), bool)
        for positions, _ in self.blocks:
            alone[positions] = ~loose[positions]
        if alone.any():
            coef = coef - alone * pull(coef) / total
        residual, coef = pull(coef), coef.copy()
        for positions, hessian in self.blocks:
            own = positions[chosen := loose[positions]]
            root = _inverse_root(hessian, chosen, ridge[own], rough=start is not None)
            coef[own] -= root @ (residual[own].astype(root.dtype) @ root)
            edf[own] = np.maximum(1 - ridge[own] * np.einsum("ij,ij->i", root, root), 0)
            roots.append((own, root))
        return Optimum(coef, edf, roots)


def _inverse_root(
    hessian: np.ndarray, chosen: np.ndarray, ridge: np.ndarray, rough: bool
) -> np.ndarray:
    """Return the inverse Cholesky factor of some rows and columns of a Hessian, plus a ridge.

    Args:
        rough: Whether three digits will do. Then float32 is tried first, which is twice as fast.
    """
    matrix = submatrix(hessian, chosen)
    matrix[np.diag_indices_from(matrix)] += ridge
    if not len(matrix):
        return matrix
    if rough and len(matrix) > 100:
        scale = matrix.diagonal() ** -0.5
        matrix *= scale
        scaled = np.multiply(matrix, scale[:, None], np.empty(matrix.shape, np.float32))
        scaled[np.abs(scaled) < 1e-9] = 0  # Their products would be subnormal, and slow.
        factor, failed = lapack.spotrf(scaled.T, overwrite_a=True)
        if not failed and factor.diagonal().min() > 0.01:
            return lapack.strtri(factor, overwrite_c=True)[0] * scale[:, None]
        matrix /= scale
    factor = positive_factor(matrix)
    return np.triu(lapack.dtrtri(factor, overwrite_c=True)[0])


def fellner_schall(
    model: QuadraticModel,
    penalties: sparse.csr_array,
    strengths: np.ndarray,
    fixed: np.ndarray,
    sizes: np.ndarray,
) -> np.ndarray:
    """Return better strengths for the ridge `strengths @ penalties + fixed`.

    A strength that keeps moving the same way takes ever longer steps, since it may be on its way
    to zero or infinity, where the plain update is slow.

    Args:
        penalties: `[penalties, coefficients]`, the diagonal of each.
        sizes: Each coefficient's mean square, over the variance of a half-normal prior on the size
            of its term's effect. With zeros there is no such prior.
    """
    coef, last, boost = model.coef, np.zeros(len(strengths)), np.ones(len(strengths))
    for update in range(_MOST_UPDATES):
        ridge = strengths @ penalties + fixed
        coef, edf, _ = optimum = model.optimum(ridge, coef)
        noise, variances = model.noise(optimum), np.divide(1, ridge, where=ridge > 0, out=0 * edf)
        allowed = strengths * (penalties @ (variances * (edf + sizes * noise * variances)))
        used = strengths * (penalties @ coef**2) / noise
        step = np.log((allowed + 1e-8) / (used + 1e-8))
        # An earlier Hessian may have shut a term off. So far out, no step would gain anything.
        if not update and (shut := (penalties.sign() @ edf < 0.1) & (used > 1.02 * allowed)).any():
            strengths = strengths * np.where(shut, np.clip(allowed, 1e-8, 1), 1)
            continue
        boost = np.where(step * last > 0, np.minimum(boost * 1.6, 30), 1)
        last = np.clip(step * boost, -_LONGEST_STEP, _LONGEST_STEP)
        strengths = strengths * np.exp(last)
        if (allowed - used) @ last / 2 < _SETTLED:
            break
    return strengths

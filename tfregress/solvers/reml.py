"""The strengths of the smooth terms' penalties, by restricted maximum likelihood (REML).

A penalty is read as a normal prior on its coefficients, and the loss is replaced by its quadratic
model. The strengths that make the rows most likely then follow from one Hessian, with no pass over
the rows, by the Fellner-Schall update (Wood and Fasiolo, 2017):

    λⱼ ← λⱼ σ² (tr(S⁻ Sⱼ) - tr((H + S)⁻¹ Sⱼ)) / (βᵀ Sⱼ β)

Here `H` is the Hessian, `S = Σ λⱼ Sⱼ` the total penalty, `β` the optimum and `σ²` the `noise`.
Each `Sⱼ` is diagonal, so the traces follow from each coefficient's effective degrees of freedom.
"""

import abc
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from tfregress.rows.threads import threads_to_factor
from tfregress.solvers.factor import add_to_diagonal, positive_factor, submatrix

_MOST_UPDATES = 60
# The search ends when an update would gain less than this in the log of the restricted likelihood.
_SETTLED = 0.3
_LONGEST_STEP = 3.0  # In the log of a strength.
# A coefficient whose penalty is this many times its curvature hardly moves the others.
_STIFF = 6.0
# With no more coefficients than this, factoring them all is as quick.
_FEW = 200


class RemlOptimum(NamedTuple):
    """The minimum of a `QuadraticModel` plus a ridge.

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
    def noise(self, optimum: RemlOptimum) -> float:
        """Return the factor that turns the inverse penalised Hessian into a covariance."""

    def times(self, vector: np.ndarray) -> np.ndarray:
        """Multiply by the Hessian."""
        product = self.diagonal * vector
        for positions, hessian in self.blocks:
            product[positions] = hessian @ vector[positions]
        return product

    def optimum(self, ridge: np.ndarray) -> RemlOptimum:
        """Minimise, to full precision."""
        return self._step(ridge, self.coef, coupled=np.ones(len(ridge), bool))

    def rough_optimum(self, ridge: np.ndarray, start: np.ndarray) -> RemlOptimum:
        """Come close to the optimum from a start nearby. Stiff coefficients are not factored."""
        if np.count_nonzero(self.diagonal) <= _FEW:
            return self.optimum(ridge)
        return self._step(ridge, start, coupled=ridge < _STIFF * self.diagonal)

    def _step(self, ridge: np.ndarray, start: np.ndarray, coupled: np.ndarray) -> RemlOptimum:
        """Take Newton's step in each block's `coupled` coefficients. The rest first move alone."""
        alone = np.ones(len(start), bool)
        for positions, _ in self.blocks:
            alone[positions] = ~coupled[positions]
        total = np.where(self.diagonal > 0, self.diagonal + ridge, np.inf)
        coef = start - alone * self._gradient_at(start, ridge) / total
        edf = self.diagonal / total

        gradient = self._gradient_at(coef, ridge)
        roots = []
        for positions, hessian in self.blocks:
            chosen = coupled[positions]
            own = positions[chosen]
            root = _inverse_root(submatrix(hessian, chosen), ridge[own])
            coef[own] -= root @ (gradient[own] @ root)
            edf[own] = np.maximum(1 - ridge[own] * np.einsum("ij,ij->i", root, root), 0)
            roots.append((own, root))
        return RemlOptimum(coef, edf, roots)

    def _gradient_at(self, coef: np.ndarray, ridge: np.ndarray) -> np.ndarray:
        return self.gradient + self.times(coef - self.coef) + ridge * coef


def _inverse_root(hessian: np.ndarray, ridge: np.ndarray) -> np.ndarray:
    """Return the inverse Cholesky factor of a Hessian plus a ridge, which is added in place."""
    if not len(hessian):
        return hessian
    add_to_diagonal(hessian, ridge)
    with threads_to_factor(len(hessian)):
        factor, failed = lapack.dpotrf(hessian.T)
        if failed:
            factor = np.triu(positive_factor(hessian))
        return lapack.dtrtri(factor, overwrite_c=True)[0]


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
    coef = model.coef
    last = np.zeros(len(strengths))
    speed_up = np.ones(len(strengths))
    for update in range(_MOST_UPDATES):
        ridge = strengths @ penalties + fixed
        optimum = model.rough_optimum(ridge, coef)
        coef, edf, _ = optimum
        noise = model.noise(optimum)
        variances = np.divide(1, ridge, where=ridge > 0, out=np.zeros_like(edf))
        expected = strengths * (penalties @ (variances * (edf + sizes * noise * variances)))
        observed = strengths * (penalties @ coef**2) / noise
        step = np.log((expected + 1e-8) / (observed + 1e-8))
        # The likelihood is flat where an earlier round has shrunk a term away, so jump back.
        shut = (penalties.sign() @ edf < 0.1) & (observed > 1.02 * expected)
        if not update and shut.any():
            strengths = strengths * np.where(shut, np.clip(expected, 1e-8, 1), 1)
            continue
        speed_up = np.where(step * last > 0, np.minimum(speed_up * 1.6, 30), 1)
        last = np.clip(step * speed_up, -_LONGEST_STEP, _LONGEST_STEP)
        strengths = strengths * np.exp(last)
        if (expected - observed) @ last / 2 < _SETTLED:
            break
    return strengths

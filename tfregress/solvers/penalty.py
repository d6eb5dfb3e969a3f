"""The elastic net penalty."""

from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class Penalty:
    """`alpha * (l1_ratio * |w|₁ + (1 - l1_ratio) / 2 * |w|²)`: ridge by default, lasso at 1.

    Attributes:
        ridges: For gradient descent, what takes its place on each smooth term, by the term's
            position: `ridge / 2 * w²`, with a ridge for each coefficient.
    """

    alpha: float = 0.0
    l1_ratio: float = 0.0
    ridges: dict[int, np.ndarray] = field(default_factory=dict, compare=False)

    @property
    def l1(self) -> float:
        return self.alpha * self.l1_ratio

    @property
    def l2(self) -> float:
        return self.alpha * (1 - self.l1_ratio)

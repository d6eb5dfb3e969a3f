"""The elastic net penalty."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Penalty:
    """`alpha * (l1_ratio * |w|₁ + (1 - l1_ratio) / 2 * |w|²)`: ridge by default, lasso at 1."""

    alpha: float = 0.0
    l1_ratio: float = 0.0

    @property
    def l1(self) -> float:
        return self.alpha * self.l1_ratio

    @property
    def l2(self) -> float:
        return self.alpha * (1 - self.l1_ratio)

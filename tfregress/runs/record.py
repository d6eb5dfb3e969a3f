"""What `run.json` says of a linear model's run, beyond what the model itself determines."""

from dataclasses import dataclass, field, fields
from typing import Any, Self, TypedDict


class Line(TypedDict):
    w: list[float]
    b: float


class Seconds(TypedDict):
    train: float


@dataclass
class Record:
    """How a model was fitted, and how well. The manual's page on run folders describes each field.

    Every fit fills the first group of fields, `tfregress fit` the second, and a lesson the third.
    """

    rows: int
    settings: dict[str, Any]
    seed: int
    alpha: float
    stop: str
    metrics: dict[str, float]
    seconds: Seconds
    notices: list[str]

    data: dict[str, Any] = field(default_factory=dict)
    holdout: dict[str, Any] = field(default_factory=dict)
    baseline: dict[str, float] = field(default_factory=dict)
    class_shares: list[float] | None = None
    rare_class: Any = None
    importances: dict[str, float] | None = None
    warnings: list[str] | None = None
    compare: dict[str, Any] | None = None

    experiment: str | None = None
    standin: bool | None = None
    trained_weights: Line | None = None

    def to_json(self) -> dict[str, Any]:
        """Leave out the fields that were not filled."""
        return {name: value for name, value in vars(self).items() if value not in (None, {})}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        return cls(**{part.name: saved[part.name] for part in fields(cls) if part.name in saved})

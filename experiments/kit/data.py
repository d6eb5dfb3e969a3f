"""An experiment's rows, and where they came from."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from tfregress.runs.manifest import sha256


@dataclass(frozen=True)
class Data:
    """Features `[rows, columns]` and targets `[rows]`.

    Attributes:
        names: The served inputs. Without them the model takes one `features` matrix.
        origin: What `run.json` says of the data.
    """

    x: np.ndarray
    y: np.ndarray
    names: tuple[str, ...] = ()
    target: str = "y"
    origin: dict[str, Any] = field(
        default_factory=lambda: {"source": "generated", "standin": False}
    )

    @classmethod
    def curve(cls, x: np.ndarray, y: np.ndarray) -> Self:
        return cls(x[:, None], y, ("x",))

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        return replace(self, x=self.x[rows], y=self.y[rows])


def from_file(path: Path) -> dict[str, Any]:
    return {"source": path.name, "file": path.name, "sha256": sha256(path), "standin": False}


def from_standin(what: str, real: str) -> dict[str, Any]:
    note = f"STAND-IN DATA: {what}. For {real}, use --download or --data-dir."
    return {"source": "stand-in", "standin": True, "note": note}

"""The options of a run."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Options:
    """What is `None` follows each experiment's own recipe."""

    data_dir: Path | None = None
    data: Path | None = None
    download: bool = False
    out: Path = Path("saved_models")
    learning_rate: float | None = None
    epochs: int | None = None
    seed: int = 0
    compare: bool = False
    eager: bool = False
    tensorboard: bool = False

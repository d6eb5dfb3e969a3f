"""The options of one run of a lesson."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import keras


@dataclass(frozen=True)
class Options:
    """A lesson's recipe, with whatever the command line changed.

    Attributes:
        data_dir, data, download: Where the real data comes from.
        optimizer: The name of a Keras optimizer.
        seed: For shuffles and random starts.
        mode, device, verbose: As for `tfregress.train`.
    """

    data_dir: Path | None = None
    data: Path | None = None
    download: bool = False
    learning_rate: float = 0.01
    epochs: int = 1
    optimizer: str = "sgd"
    seed: int = 0
    mode: str = "auto"
    device: str = "auto"
    verbose: bool = True

    def make_optimizer(self, learning_rate: Any = None) -> "keras.Optimizer":
        """Return a new optimizer, at the recipe's rate unless another or a schedule is given."""
        from tfregress.training.optimizers import as_optimizer

        return as_optimizer(self.optimizer, learning_rate=learning_rate or self.learning_rate)

    @property
    def loop(self) -> dict[str, Any]:
        """The arguments for `tfregress.train` that every lesson passes alike."""
        return {
            "mode": self.mode,
            "device": self.device,
            "verbose": self.verbose,
            "score_start": True,
        }

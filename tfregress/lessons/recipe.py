"""A lesson is a function from its options to its result."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import keras
    from matplotlib.figure import Figure

    from tfregress.experiments.kit.data import Data
    from tfregress.lessons.optimum import Optimum
    from tfregress.training.training_run import TrainingRun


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


@dataclass(frozen=True)
class Result:
    """What a lesson hands to the runner, which adds the loss curve and exports it all.

    Attributes:
        run: What `tfregress.train` returned.
        data: The training rows, in their own units.
        figures: Saved in the run folder under these names.
        exact: The exact optimum, to print and to mark on the loss curve.
        served: The model to export, if that is not the one that was trained.
        classes: The labels, if the model's outputs are their logits.
        notes: Lines to print under the result.
        plain: The loss of each of the first epochs, from the lesson's plain TensorFlow. The runner
            says whether they are those of `run`.
    """

    run: "TrainingRun"
    data: "Data"
    figures: Mapping[str, "Figure"] = field(default_factory=dict)
    exact: "Optimum | None" = None
    served: "keras.Model | None" = None
    classes: Sequence[int] | None = None
    notes: Sequence[str] = ()
    plain: Sequence[float] = ()


@dataclass(frozen=True)
class Lesson:
    """A lesson with its recipe. Call it with any `Options` to change, as keywords."""

    function: Callable[[Options], Result]
    recipe: Options

    def __call__(self, **changes: Any) -> Result:
        import keras

        options = replace(self.recipe, **changes)
        keras.utils.set_random_seed(options.seed)
        return self.function(options)

    @property
    def name(self) -> str:
        return Path(inspect.getfile(self.function)).stem

    @property
    def title(self) -> str:
        """The first line of its file's docstring."""
        return title_of(self.function.__globals__.get("__doc__") or self.name)


def title_of(docstring: str) -> str:
    return docstring.strip('"\n').partition("\n")[0].removesuffix(".")

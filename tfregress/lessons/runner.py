"""Runs lessons, exports them and reports."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf
from matplotlib.figure import Figure

from tfregress.errors import DivergenceError, SettingError
from tfregress.export.network_writer import Examples, export_network
from tfregress.export.writer import export_run
from tfregress.lessons.linear_export import linear_model
from tfregress.lessons.recipe import Lesson, Options, Result
from tfregress.reports import plots
from tfregress.runs.codec import encode_record
from tfregress.runs.model import Line, Record
from tfregress.solvers.history import StopReason
from tfregress.training.snapshots import read

#: Plain TensorFlow works in float32, so over many steps its loss strays this far.
_FLOAT32_DRIFT = 1e-3


@dataclass(frozen=True)
class Runner:
    """What the command line asked for.

    Attributes:
        changes: The `Options` that differ from the recipe's.
        rates, optimizers: Each pair of them is tried, and the best run is exported: that with the
            lowest validation loss or, without validation, the lowest loss.
    """

    changes: dict[str, Any]
    rates: Sequence[float]
    optimizers: Sequence[str]
    out: Path
    compare: bool
    tensorboard: bool

    def run_all(self, lessons: Iterable[Lesson]) -> None:
        rows = [self.run_one(lesson) for lesson in lessons]
        if len(rows) > 1:
            print(pd.DataFrame(rows).to_string(index=False))

    def run_one(self, lesson: Lesson) -> dict[str, str]:
        """Train, export and report one lesson, and return its row of the summary."""
        print(f"{lesson.name}: {lesson.title}", flush=True)
        options, result, figures = self._train(lesson)
        run = result.run
        origin = result.data.origin
        exact = result.exact
        if options.data and "file" not in origin:
            raise SettingError(f"{lesson.name} generates its own data, so --data does not apply.")
        lines = [origin.get("note", f"data: {origin['source']}, {len(result.data.y):,} rows")]
        if result.plain:
            lines.append(_check_plain(result, options))
        lines.append(f"descent: {_describe(read(run.model.trainable_variables), run.scores)}")
        if exact:
            lines.append(f"exact:   {_describe(exact.weights, {'loss': exact.loss})}")
        lines += result.notes
        if self.compare:
            comparison = run.compare_with_keras()
            lines.append(repr(comparison))
            figures["compare"] = comparison.plot()
        folder = self._export(lesson, options, result, figures)
        steps = run.history["step"].iloc[-1]
        if run.stop == StopReason.EARLY_STOP:
            last = run.history.iloc[-1]
            best = run.history.loc[run.history["val_loss"].idxmin()] if "val_loss" in last else last
            lines.append(
                f"stopped after epoch {last['epoch']:.0f}, "
                f"with the weights of epoch {best['epoch']:.0f}"
            )
        lines.append(f"{steps:,} steps in {run.seconds:.2f} s; exported to {folder}")
        if self.tensorboard:
            run.write_tensorboard(self.out / "tensorboard" / folder.parent.name / folder.name)
            lines.append(f"see it with: tensorboard --logdir {self.out / 'tensorboard'}")
        print(*(f"  {line}" for line in lines), sep="\n", end="\n\n", flush=True)
        accuracy = run.scores.get("test_accuracy", run.scores.get("accuracy"))
        return {
            "experiment": lesson.name,
            "data": origin["source"],
            "steps": f"{steps:,}",
            "loss": f"{run.scores['loss']:.6g}",
            "exact loss": f"{exact.loss:.6g}" if exact else "",
            "accuracy": "" if accuracy is None else f"{accuracy:.4f}",
            "seconds": f"{run.seconds:.2f}",
        }

    def _train(self, lesson: Lesson) -> tuple[Options, Result, dict[str, Figure]]:
        recipe = replace(lesson.recipe, **self.changes)
        pairs = itertools.product(self.optimizers or ["sgd"], self.rates or [recipe.learning_rate])
        variants = {
            f"{name}, rate {rate:g}": replace(recipe, optimizer=name, learning_rate=rate)
            for name, rate in pairs
        }
        if len(variants) == 1:
            (options,) = variants.values()
            return options, lesson(**vars(options)), {}

        results: dict[str, Result] = {}
        runs: dict[str, Any] = {}
        for label, options in variants.items():
            try:
                results[label] = lesson(**vars(options) | {"verbose": False})
                runs[label] = results[label].run
                measure = "val_loss" if "val_loss" in runs[label].scores else "loss"
                print(f"  {label}: {measure} {runs[label].scores[measure]:.6g}", flush=True)
            except DivergenceError as error:
                runs[label] = error
                print(f"  {label}: {error}", flush=True)
        if not results:
            raise DivergenceError("Every run diverged, so there is nothing to export.")
        best = min(results, key=lambda label: results[label].run.scores[measure])
        print(f"  the lowest {measure} is that of {best}; runs.png shows them all")
        exact = results[best].exact
        name = "loss" if measure == "loss" else "validation loss"
        optimum = exact.loss if exact and measure == "loss" else None
        curves = plots.plot_runs(runs, f"{lesson.name}: the {name} of each run", optimum, measure)
        return variants[best], results[best], {"runs": curves}

    def _export(
        self, lesson: Lesson, options: Options, result: Result, more: dict[str, Figure]
    ) -> Path:
        run = result.run
        origin = result.data.origin
        exact = result.exact
        figures = {"loss": run.plot(exact.loss if exact else None), **result.figures, **more}
        name = lesson.name
        if origin["standin"]:
            name += "-standin"
            for figure in figures.values():
                figure.supxlabel("Stand-in data, not the tutorial's", color="C3", size=14)
        training = run.record
        if exact:
            training["metrics"] = run.scores | {"exact_loss": exact.loss}
        record = Record(
            len(result.data.y),
            seed=options.seed,
            alpha=0.0,
            data=origin,
            experiment=lesson.name,
            standin=origin["standin"],
            trained_weights=_as_line(read(run.model.trainable_variables)),
            **training,
        )
        parent = self.out / name
        if model := linear_model(result, options, record):
            return export_run(model, parent, figures)
        network = result.served or run.model
        data = result.data
        examples = Examples(batch=tf.constant(data.x[:32]), columns=data.names, target=data.target)
        return export_network(
            network, examples, run.history, encode_record(record), parent, figures
        )


def _check_plain(result: Result, options: Options) -> str:
    """Say whether the lesson's plain TensorFlow had the losses that the run had."""
    # With one batch an epoch, the history has the loss of step k in the row of epoch k - 1.
    history = result.run.history.set_index("epoch")["loss"]
    is_early = result.run.batch_size is None and history.index[0] == 0
    expected = history.loc[0 if is_early else 1 :].to_numpy()[: len(result.plain)]
    plain = np.array(result.plain[: len(expected)])
    text = f"plain:   loss {plain[-1]:.6g} in epoch {len(plain):,}"
    if options.optimizer.lower() != "sgd":
        return f"{text}, by plain descent and not by {options.optimizer}"
    if np.allclose(plain, expected, rtol=_FLOAT32_DRIFT, atol=0):
        return f"{text}; tfregress has the same losses"
    return f"{text}; this DIFFERS from tfregress, which has {expected[-1]:.6g} there"


def _as_line(weights: list[np.ndarray]) -> Line | None:
    """Return w and b, if the weights are those of one output."""
    if len(weights) != 2 or weights[1].size != 1:
        return None
    return {"w": weights[0].ravel().tolist(), "b": weights[1].item()}


def _describe(weights: list[np.ndarray], scores: dict[str, float]) -> str:
    parts = [f"{name.replace('_', ' ')} {value:.8g}" for name, value in scores.items()]
    if line := _as_line(weights):
        slopes = [f"{value:.8g}" for value in line["w"]]
        listed = ", ".join(slopes if len(slopes) <= 4 else [*slopes[:3], "..."])
        parts[:0] = [f"w [{listed}]", f"b {line['b']:.8g}"]
    return ", ".join(parts)

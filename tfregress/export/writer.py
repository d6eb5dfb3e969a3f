"""Writing a whole run folder."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

import tensorflow as tf

from tfregress.errors import RunFolderError
from tfregress.export.run import Run, save_run
from tfregress.export.saved_model import write_saved_model
from tfregress.export.versions import publish
from tfregress.model import LinearModel
from tfregress.objectives import ElasticNet

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def export_run(run: Run, parent: Path, figures: Mapping[str, "Figure"] | None = None) -> Path:
    """Write the next version under `parent`, whole or not at all, and return its folder."""
    libraries = {name: version(name) for name in ("tfregress", "keras", "numpy")}
    record = run.record | {"versions": libraries | {"tensorflow": tf.__version__}}

    def write(folder: Path) -> None:
        model = keras_model(run)
        write_saved_model(model, run.predictor.schema, folder)
        model.save(folder / "model.keras")
        for name, figure in (figures or {}).items():
            figure.savefig(folder / f"{name}.png")
        save_run(replace(run, record=record), folder)

    try:
        # A new thread is outside any `tf.distribute` scope, so the model's variables are plain.
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(publish, parent, write).result()
    except tf.errors.OpError as error:
        raise RunFolderError(f"Cannot write to {parent}: {error.message}") from error


def keras_model(run: Run) -> LinearModel:
    settings, predictor = run.record["settings"], run.predictor
    penalty = ElasticNet(run.record["alpha"], settings["l1_ratio"]) if run.record["alpha"] else None
    return LinearModel.from_basis(
        predictor.basis, predictor.coef, settings["fit_intercept"], penalty
    )

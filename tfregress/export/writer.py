"""Writing a whole run folder."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

import tfregress.process.backend  # noqa: F401

import numpy as np
import tensorflow as tf

from tfregress.errors import RunFolderError
from tfregress.export.saved_model import write_saved_model
from tfregress.layers import ElasticNet
from tfregress.model import LinearModel
from tfregress.process.forks import refuse_after_fork
from tfregress.reports.page import PAGE
from tfregress.reports.page.document import Page, network_document
from tfregress.runs.codec import save_run
from tfregress.runs.model import Model
from tfregress.runs.network import Network
from tfregress.runs.versions import publish
from tfregress.terms.smooth import Smooth
from tfregress.terms.term import Term

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def export_run(
    model: Model,
    parent: Path,
    figures: Mapping[str, "Figure"] | None = None,
    page: Page | None = None,
) -> Path:
    """Write a linear model's next version under `parent`, and return its folder."""

    def write(folder: Path) -> None:
        layers = keras_model(model)
        predictor = model.predictor
        write_saved_model(layers, predictor.schema, predictor.family, folder, predictor.floor)
        layers.save(folder / "model.keras")
        save_run(model, folder, **library_versions())

    return export_version(parent, write, figures, page or Page(model))


def export_version(
    parent: Path,
    write: Callable[[Path], None],
    figures: Mapping[str, "Figure"] | None,
    page: Page | None = None,
) -> Path:
    """Let `write` fill the next version under `parent`, whole or not at all.

    Then add the figures and the report, which without a `page` is that of any Keras model.
    """
    refuse_after_fork("export a model")

    def write_all(folder: Path) -> None:
        write(folder)
        images = {}
        for name, figure in (figures or {}).items():
            file = folder / f"{name}.png"
            figure.savefig(file)
            images[name] = file.read_bytes()
        report = page.document(images) if page else network_document(Network(folder), images)
        (folder / PAGE).write_text(report, encoding="utf-8", newline="\n")

    try:
        # A new thread is outside any `tf.distribute` scope, so the model's variables are plain.
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(publish, parent, write_all).result()
    except tf.errors.OpError as error:
        raise RunFolderError(f"Cannot write to {parent}: {error.message}") from error


def library_versions() -> dict[str, dict[str, str]]:
    libraries = {name: version(name) for name in ("tfregress", "keras", "numpy")}
    return {"versions": libraries | {"tensorflow": tf.__version__}}


def keras_model(model: Model) -> LinearModel:
    """Return the layers, whose `losses` add up to the penalty that the fit had."""
    settings = model.record.settings
    basis = model.predictor.basis
    alpha = model.record.alpha
    if settings["solver"] == "auto":
        units = basis.penalty_unit(settings["standardize"])[:, 0]
    else:  # Gradient descent penalises the kernels as they are.
        units = np.ones(basis.size)

    def penalty(term: Term, unit: np.ndarray) -> ElasticNet | None:
        if isinstance(term, Smooth):
            return (
                None if term.ridge is None else ElasticNet(1.0, 0.0, np.sqrt(term.ridge).tolist())
            )
        scales = None if (unit == 1).all() else unit.tolist()
        return ElasticNet(alpha, settings["l1_ratio"], scales) if alpha else None

    penalties = [penalty(term, units[span]) for span, term in basis.placed()]
    predictor = model.predictor
    # The floor comes after any offset, which the layers do not have.
    has_floor = predictor.floor > -np.inf and not predictor.schema.offset_columns
    floor = predictor.floor if has_floor else None
    return LinearModel.from_basis(
        basis, predictor.coef, settings["fit_intercept"], penalties, floor, predictor.correction
    )

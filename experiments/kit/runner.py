"""Runs experiments, exports them and reports."""

import importlib
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf
from matplotlib.figure import Figure

from tfregress import plots
from tfregress.estimators.fitting import Settings
from tfregress.export.run import Run
from tfregress.export.writer import export_run
from tfregress.history import thin
from tfregress.inference import Estimates

from .. import TITLES
from .lab import Lab, Outcome, Trained
from .options import Options


def run_all(names: list[str], options: Options) -> None:
    rows = [run_one(name, options) for name in names]
    if len(rows) > 1:
        print(pd.DataFrame(rows).fillna("").to_string(index=False))


def run_one(name: str, options: Options) -> dict[str, str]:
    """Train, export and report one experiment, and return its row of the summary."""
    outcome: Outcome = importlib.import_module(f"..{name}", __package__).run(Lab(name, options))
    trained, origin = outcome.trained, outcome.trained.data.origin
    last = trained.history.iloc[-1].dropna()
    metrics = last.filter(regex="loss|accuracy").to_dict() | {"loss": trained.result.loss}
    lines = [
        origin.get("note", f"data: {origin['source']}, {len(trained.data.y):,} rows"),
        f"descent: {_describe(trained.result.coef, metrics)}",
    ]
    if outcome.solve_exactly:
        coef, metrics["exact_loss"] = trained.exact()
        lines.append(f"exact:   {_describe(coef, {'loss': metrics['exact_loss']})}")
    lines += [*outcome.notes, *filter(None, [trained.comparison])]

    parent = options.out / (f"{name}-standin" if origin["standin"] else name)
    folder = export_run(_as_run(name, trained, metrics), parent, _figures(outcome))
    lines.append(f"{last['step']:,.0f} steps in {trained.seconds:.2f} s; exported to {folder}")
    if options.tensorboard:
        logs = options.out / "tensorboard"
        _log(trained.history, logs / parent.name / folder.name)
        lines.append(f"see the history with: tensorboard --logdir {logs}")
    print(f"{name}: {TITLES[name]}", *lines, sep="\n  ", end="\n\n", flush=True)
    accuracy = metrics.get("test_accuracy", metrics.get("accuracy"))
    return {
        "experiment": name,
        "data": origin["source"],
        "steps": f"{last['step']:,.0f}",
        "loss": f"{metrics['loss']:.6g}",
        "exact loss": f"{metrics['exact_loss']:.6g}" if outcome.solve_exactly else "",
        "accuracy": "" if accuracy is None else f"{accuracy:.4f}",
        "seconds": f"{trained.seconds:.2f}",
    }


def _describe(coef: np.ndarray, metrics: dict[str, float]) -> str:
    parts = [f"{name.replace('_', ' ')} {value:.8g}" for name, value in metrics.items()]
    if coef.shape[1] == 1:
        bias, *weights = (f"{value:.8g}" for value in coef[:, 0])
        listed = ", ".join(weights if len(weights) <= 4 else [*weights[:3], "..."])
        parts[:0] = [f"w [{listed}]", f"b {bias}"]
    return ", ".join(parts)


def _figures(outcome: Outcome) -> dict[str, Figure]:
    trained = outcome.trained
    along = "step" if trained.descent.batch_size is None else "epoch"
    figures = {"loss": plots.history_curves(trained.history, along), **outcome.figures}
    if comparison := trained.comparison:
        curves = {"tape loop": comparison.losses, "Keras fit": comparison.keras_losses}
        figures["compare"] = plots.loss_curves(curves, along)
    if trained.data.origin["standin"]:
        for figure in figures.values():
            figure.suptitle("Stand-in data, not the tutorial's", color="C3")
    return figures


def _as_run(name: str, trained: Trained, metrics: dict[str, float]) -> Run:
    predictor, alpha, weights = trained.predictor, trained.model.penalty.alpha, trained.result.coef
    standardized = len(trained.model.steps) > 1 + (not predictor.basis.monomials.linear)
    settings = Settings(
        predictor.basis.monomials.degree, alpha, standardize=standardized, solver=trained.descent
    )
    record: dict[str, Any] = {
        "experiment": name,
        "data": trained.data.origin,
        "standin": trained.data.origin["standin"],
        "rows": len(trained.data.y),
        "settings": settings.to_json(),
        "seed": trained.descent.seed,
        "alpha": alpha,
        "stop": trained.result.stop.value,
        "metrics": metrics,
        "seconds": {"train": trained.seconds},
        "notices": [],
    }
    if weights.shape[1] == 1:
        record["trained_weights"] = {"w": weights[1:, 0].tolist(), "b": weights[0, 0]}
    if trained.comparison:
        record["compare"] = trained.comparison.to_json()
    estimates = Estimates.without_errors(predictor.basis.in_own_units(predictor.coef))
    return Run(predictor, estimates, trained.history, record)


def _log(history: pd.DataFrame, folder: Path) -> None:
    with tf.summary.create_file_writer(str(folder)).as_default():
        for step, row in thin(history).set_index("step").drop(columns="epoch").iterrows():
            for name, value in row.dropna().items():
                tf.summary.scalar(name, value, step)

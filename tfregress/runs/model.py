"""A finished run, and the files that hold it."""

import json
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tfregress.diagnostics.census import Census
from tfregress.diagnostics.checks import Checks
from tfregress.diagnostics.histograms import Histograms
from tfregress.diagnostics.smooth_terms import EffectSize
from tfregress.errors import RunFolderError
from tfregress.families import Family, family_for, family_from_json
from tfregress.families.logged import Logged
from tfregress.inference.estimates import Estimates
from tfregress.prediction.predictor import Predictor
from tfregress.prediction.ranges import Ranges
from tfregress.process.forks import cached_property
from tfregress.rows.schema import Schema
from tfregress.runs.manifest import (
    FORMAT,
    checked_manifest,
    holds_network,
    write_json,
    write_manifest,
)
from tfregress.runs.record import Record
from tfregress.runs.spreadsheet import to_csv
from tfregress.runs.versions import locate
from tfregress.solvers.solution import History, write_history
from tfregress.terms.saving import from_arrays, to_arrays


@dataclass(frozen=True)
class Model:
    """Everything that a fit leaves behind.

    Attributes:
        record: The contents of `run.json` that the model does not itself determine.
        census: Where the training rows lie and how the model errs, for the report.
    """

    predictor: Predictor
    estimates: Estimates
    steps: History
    record: Record
    census: Census = field(default_factory=Census)

    @cached_property
    def history(self) -> pd.DataFrame:
        return self.steps.to_frame()

    def summary(self, confidence: float = 0.95, ratios: bool = False) -> pd.DataFrame:
        run, intercept = self.as_reported(), self.record.settings["fit_intercept"]
        return run.estimates.table(run.predictor, intercept, confidence, ratios)

    @property
    def statistics(self) -> dict[str, float]:
        return {"rows": self.record.rows, **self.estimates.statistics}

    @property
    def effect_sizes(self) -> dict[str, EffectSize]:
        return self.census.histograms.swings if self.predictor.basis.has_smooths else {}

    def as_reported(self) -> "Model":
        """Restate the model as the log odds of the positive class, if that is the first of two."""
        predictor, schema = self.predictor, self.predictor.schema
        if not schema.positive_is_first:
            return self
        schema = replace(schema, classes=np.array(schema.labels[::-1]))
        shares = self.record.class_shares
        return replace(
            self,
            record=replace(self.record, class_shares=shares and shares[::-1]),
            predictor=replace(predictor, schema=schema, coef=0 - predictor.coef),
            estimates=replace(self.estimates, coef=0 - self.estimates.coef),
        )


def save_run(run: Model, folder: Path, **more: Any) -> None:
    """Write the run's own files, and a `run.json` that vouches for all else in the folder."""
    predictor, schema, basis = run.predictor, run.predictor.schema, run.predictor.basis
    np.savez(
        folder / "parameters.npz",
        allow_pickle=False,
        **to_arrays(basis),
        scaled_coef=predictor.coef,
        **(predictor.ranges.to_arrays() if predictor.ranges else {}),
        **run.estimates.to_arrays(),
        **run.census.histograms.to_arrays(),
        **run.census.checks.to_arrays(),
    )
    write_json(folder / "schema.json", schema.to_json())
    write_history(run.history, folder)
    (folder / "coefficients.csv").write_bytes(to_csv(run.summary().reset_index()))

    inputs = schema.input_names if schema.named else {"features": "features"}
    record = {
        "format": FORMAT,
        **run.record.to_json(),
        **more,
        "family": predictor.family.to_json(),
        "statistics": run.statistics,
        "target": schema.target,
        "inputs": inputs,
    }
    if schema.classes is not None:
        record["classes"] = schema.classes.tolist()
    if schema.positive is not None:
        record |= {"positive": schema.positive, "threshold": schema.threshold}
    if schema.outputs == 1:
        intercept, *slopes = run.as_reported().estimates.coef[:, 0].tolist()
        coefficients = dict(zip(predictor.term_names[1:], slopes, strict=True))
        record |= {"intercept": intercept, "coefficients": coefficients}
    write_manifest(folder, record)


def read_run(path: Path) -> Model:
    """Open a version folder, or the newest version under `path`."""
    if holds_network(folder := locate(path)):
        raise RunFolderError(
            f"{folder} holds a Keras model from tfregress.train, and not a linear model."
        )
    with checked_manifest(folder) as record:
        return _read(folder, record)


def _family(saved: dict[str, Any]) -> Family:
    if "base" in saved:
        return Logged(family_from_json(saved["base"]), **saved["parameters"])
    return family_from_json(saved)


def _read(folder: Path, record: dict[str, Any]) -> Model:
    schema = Schema.from_json(json.loads((folder / "schema.json").read_bytes()))
    is_saved = "family" in record and schema.classes is None
    family = _family(record["family"]) if is_saved else family_for(schema)
    with np.load(folder / "parameters.npz") as saved:
        basis = from_arrays(saved, schema)
        predictor = Predictor(
            schema, basis, saved["scaled_coef"], family, Ranges.from_arrays(saved)
        )
        estimates = Estimates.from_arrays(saved)
        census = Census(Histograms.from_arrays(saved), Checks.from_arrays(saved))
    steps = History.of(pd.read_csv(folder / "history.csv"))
    return Model(predictor, estimates, steps, Record.from_json(record), census)

"""A finished run, and the files that hold it."""

import hashlib
import json
import math
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tfregress.errors import RunFolderError
from tfregress.export.spreadsheet import to_csv
from tfregress.export.versions import locate
from tfregress.history import thin
from tfregress.inference import Estimates
from tfregress.predictor import Predictor
from tfregress.tables.schema import Schema
from tfregress.terms.basis import Basis
from tfregress.terms.monomials import Monomials
from tfregress.terms.scaling import Scaling

FORMAT = 1


@dataclass(frozen=True)
class Run:
    """Everything that a fit leaves behind.

    Attributes:
        record: The contents of `run.json` that the model does not itself determine.
    """

    predictor: Predictor
    estimates: Estimates
    history: pd.DataFrame
    record: dict[str, Any]

    def summary(self, confidence: float = 0.95) -> pd.DataFrame:
        intercept = self.record["settings"]["fit_intercept"]
        return self.estimates.table(self.predictor, intercept, confidence)


def save_run(run: Run, folder: Path) -> None:
    """Write the run's own files, and a `run.json` that vouches for all else in the folder."""
    predictor, schema, basis = run.predictor, run.predictor.schema, run.predictor.basis
    optional = {"std_err": run.estimates.std_err, "dependent": run.estimates.dependent}
    np.savez(
        folder / "parameters.npz",
        allow_pickle=False,
        fill=basis.fill,
        column_scaling=[basis.column_scaling.center, basis.column_scaling.scale],
        degrees=[basis.monomials.degree, basis.monomials.min_degree],
        term_scaling=[basis.term_scaling.center, basis.term_scaling.scale],
        shares=np.concatenate([[], *basis.shares]),
        scaled_coef=predictor.coef,
        coef=run.estimates.coef,
        freedom=run.estimates.freedom,
        note=run.estimates.note,
        **{name: array for name, array in optional.items() if array is not None},
    )
    _write_json(folder / "schema.json", schema.to_json())
    thin(run.history).to_csv(folder / "history.csv", index=False, lineterminator="\n")
    (folder / "coefficients.csv").write_bytes(to_csv(run.summary().reset_index()))

    inputs = schema.input_names if schema.named else {"features": "features"}
    record = {"format": FORMAT, **run.record, "target": schema.target, "inputs": inputs}
    if schema.classes is not None:
        record["classes"] = schema.classes.tolist()
    if schema.outputs == 1:
        intercept, *slopes = run.estimates.coef[:, 0].tolist()
        coefficients = dict(zip(predictor.term_names[1:], slopes, strict=True))
        record |= {"intercept": intercept, "coefficients": coefficients}
    files = sorted(path for path in folder.rglob("*") if path.is_file() and path.suffix != ".png")
    record["files"] = {path.relative_to(folder).as_posix(): sha256(path) for path in files}
    _write_json(folder / "run.json", record)


def read_run(path: Path) -> Run:
    """Open a version folder, or the newest version under `path`."""
    folder = locate(path)
    try:
        record = json.loads((folder / "run.json").read_bytes())
        if record["format"] > FORMAT:
            raise RunFolderError(
                f"{folder} has format {record['format']}, but this tfregress reads up to "
                f"{FORMAT}. Upgrade tfregress."
            )
        for name, digest in record["files"].items():
            if sha256(folder / name) != digest:
                raise RunFolderError(f"{folder} is damaged: {name} has changed since the export.")
        return _read_format_1(folder, record)
    except OSError as error:
        name = Path(error.filename).name
        raise RunFolderError(f"{folder} is damaged: {name}: {error.strerror}.") from error
    except (AttributeError, KeyError, TypeError, ValueError, zipfile.BadZipFile) as error:
        raise RunFolderError(f"{folder} is damaged: run.json is not valid ({error!r}).") from error


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _read_format_1(folder: Path, record: dict[str, Any]) -> Run:
    schema = Schema.from_json(json.loads((folder / "schema.json").read_bytes()))
    with np.load(folder / "parameters.npz") as saved:
        edges = np.cumsum([len(levels) for levels in schema.levels.values()], dtype=int)
        basis = Basis(
            saved["fill"],
            Scaling(*saved["column_scaling"]),
            Monomials(len(schema.number_names), *saved["degrees"].tolist()),
            Scaling(*saved["term_scaling"]),
            tuple(np.split(saved["shares"], edges)[:-1]),
        )
        predictor = Predictor(schema, basis, saved["scaled_coef"])
        freedom, note = float(saved["freedom"]), str(saved["note"])
        estimates = Estimates(
            saved["coef"], saved.get("std_err"), freedom, note, saved.get("dependent")
        )
    history = pd.read_csv(folder / "history.csv")
    if lacking := {"rows", "settings", "alpha", "stop", "metrics", "notices"} - set(record):
        raise KeyError(*lacking)
    return Run(predictor, estimates, history, record)


def to_json(value: Any) -> str:
    return json.dumps(_strict(value), indent=2, ensure_ascii=False)


def _write_json(path: Path, value: Any) -> None:
    path.write_text(to_json(value) + "\n", encoding="utf-8", newline="\n")


def _strict(value: Any) -> Any:
    """Make NumPy's scalars plain, and NaN `null`, which JSON can say."""
    if isinstance(value, dict):
        return {_strict(key): _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    if isinstance(value, np.generic):
        return _strict(value.item())
    return None if isinstance(value, float) and not math.isfinite(value) else value

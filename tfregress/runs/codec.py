"""A model as the files of a run folder, and back. The keys of the format are all here.

Each `_encode_...` stands above its `_decode_...`. A value of `None` is not written, and a key that
an older folder lacks is read as empty. Only the terms describe themselves, in `terms/saving.py`.
"""

import json
from collections.abc import Mapping
from dataclasses import asdict, astuple, fields
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.linalg import bandwidth

from tfregress.diagnostics.checks import Checks
from tfregress.diagnostics.diagnostics import Diagnostics, LazyDiagnostics
from tfregress.diagnostics.distributions import Distributions
from tfregress.diagnostics.grids import Extent
from tfregress.diagnostics.histograms import Histograms
from tfregress.diagnostics.smooth_terms import EffectSize
from tfregress.diagnostics.totals import TableTotals
from tfregress.errors import Listed, Notice, RunFolderError
from tfregress.families import family_for, family_from_json
from tfregress.inference.additive import Additive
from tfregress.inference.covariance import AbsorbedCovariance, Covariance
from tfregress.inference.drift import Drift
from tfregress.inference.estimates import Estimates, Noise
from tfregress.inference.shapes import Shapes
from tfregress.inference.spread import Spread
from tfregress.prediction.correction import Correction
from tfregress.prediction.embedding import Embedding
from tfregress.prediction.predictor import Predictor
from tfregress.prediction.ranges import Ranges
from tfregress.rows.schema import Schema
from tfregress.runs.manifest import (
    FORMAT,
    checked_manifest,
    holds_network,
    write_json,
    write_manifest,
)
from tfregress.runs.model import Model, Record
from tfregress.runs.spreadsheet import to_csv
from tfregress.runs.versions import locate
from tfregress.solvers.absorbed import LevelMeans
from tfregress.solvers.history import History, write_history
from tfregress.solvers.sums import Parts
from tfregress.terms.saving import from_arrays, to_arrays

#: The contents of `parameters.npz`, or of `run.json`, by key.
Keyed: TypeAlias = Mapping[str, Any]

_NETWORK_HISTORY = "network_history.csv"


def save_run(model: Model, folder: Path, **more: Any) -> None:
    """Write the model's own files, and a `run.json` that vouches for all else in the folder."""
    arrays = {
        **_encode_predictor(model.predictor),
        **_encode_estimates(model.estimates),
        **_encode_diagnostics(model.diagnostics),
        **_encode_totals(model.totals),
        **_encode_notices(model.record),
    }
    filled = {key: value for key, value in arrays.items() if value is not None}
    np.savez(folder / "parameters.npz", allow_pickle=False, **filled)
    write_json(folder / "schema.json", model.predictor.schema.to_json())
    write_history(model.history, folder)
    if model.network_history is not None:
        model.network_history.to_csv(folder / _NETWORK_HISTORY, index=False, lineterminator="\n")
    (folder / "coefficients.csv").write_bytes(to_csv(model.summary().reset_index()))
    manifest = {"format": FORMAT, **encode_record(model.record), **more, **_description(model)}
    write_manifest(folder, manifest)


def read_run(path: Path) -> Model:
    """Open a version folder, or the newest version under `path`."""
    folder = locate(path)
    if holds_network(folder):
        raise RunFolderError(
            f"{folder} holds a Keras model from tfregress.train, and not a linear model."
        )
    with checked_manifest(folder) as manifest, np.load(folder / "parameters.npz") as saved:
        schema = Schema.from_json(json.loads((folder / "schema.json").read_bytes()))
        trained = folder / _NETWORK_HISTORY
        return Model(
            _decode_predictor(saved, schema, manifest),
            _decode_estimates(saved),
            History.of(pd.read_csv(folder / "history.csv")),
            _decode_record(manifest, _decode_notices(saved)),
            _decode_diagnostics(saved),
            totals=_decode_totals(saved),
            network_history=pd.read_csv(trained) if _NETWORK_HISTORY in manifest["files"] else None,
        )


def _description(model: Model) -> Keyed:
    """Return what `run.json` says of the model itself. Only the family is read back from it."""
    predictor = model.predictor
    schema = predictor.schema
    described: dict[str, Any] = {
        "family": predictor.family.to_json(),
        "statistics": model.statistics,
        "target": schema.target,
        "inputs": schema.input_names if schema.named else {"features": "features"},
    }
    if schema.classes is not None:
        described["classes"] = schema.classes.tolist()
    if schema.positive is not None:
        described |= {"positive": schema.positive, "threshold": schema.threshold}
    if schema.outputs == 1:
        intercept, *slopes = model.as_reported().estimates.coef[:, 0].tolist()
        coefficients = dict(zip(predictor.term_names[1:], slopes, strict=True))
        described |= {"intercept": intercept, "coefficients": coefficients}
    return described


def encode_record(record: Record) -> dict[str, Any]:
    """Leave out the fields that were not filled, and give each notice as its text."""
    filled = {name: value for name, value in vars(record).items() if value not in (None, {})}
    for name in filled.keys() & {"notices", "warnings"}:
        filled[name] = [notice.text for notice in filled[name]]
    return filled


def _decode_record(manifest: Keyed, known: Mapping[str, Notice]) -> Record:
    filled = {part.name: manifest[part.name] for part in fields(Record) if part.name in manifest}
    for name in filled.keys() & {"notices", "warnings"}:
        filled[name] = tuple(known.get(text, Notice(text)) for text in filled[name])
    return Record(**filled)


def _encode_notices(record: Record) -> Keyed:
    """Keep the notices whole, so that `show` can shorten them as `fit` did."""
    notices = [*record.notices, *(record.warnings or ())]
    return {"notices": json.dumps([astuple(notice) for notice in notices]).encode()}


def _decode_notices(saved: Keyed) -> dict[str, Notice]:
    """Return the notices by their text."""
    notices = [
        Notice(wording, tuple(Listed(tuple(first), total) for first, total in lists), is_warning)
        for wording, lists, is_warning in _json(saved, "notices")
    ]
    return {notice.text: notice for notice in notices}


def _encode_predictor(predictor: Predictor) -> Keyed:
    ranges = predictor.ranges
    return {
        **to_arrays(predictor.basis),
        "scaled_coef": predictor.coef,
        "ranges": [ranges.least, ranges.greatest, ranges.mean] if ranges else None,
        "floor": predictor.floor if predictor.floor > -np.inf else None,
        **_encode_correction(predictor.correction),
    }


def _decode_predictor(saved: Keyed, schema: Schema, manifest: Keyed) -> Predictor:
    if "family" in manifest and schema.classes is None:
        family = family_from_json(manifest["family"])
    else:
        family = family_for(schema)
    ranges = Ranges(*saved["ranges"]) if "ranges" in saved else None
    basis, floor = from_arrays(saved, schema), float(saved.get("floor", -np.inf))
    correction = _decode_correction(saved)
    return Predictor(schema, basis, saved["scaled_coef"], family, ranges, floor, correction)


def _encode_correction(correction: Correction | None) -> Keyed:
    if correction is None:
        return {}
    return {
        "network_replaced": correction.replaced,
        **{f"network_{name}": array for name, array in vars(correction.embedding).items()},
        **{f"network_kernel_{at}": kernel for at, kernel in enumerate(correction.kernels)},
        **{f"network_bias_{at}": bias for at, bias in enumerate(correction.biases)},
    }


def _decode_correction(saved: Keyed) -> Correction | None:
    layers = range(sum(key.startswith("network_kernel_") for key in saved))
    if not layers:
        return None
    return Correction(
        Embedding(*(saved[f"network_{part.name}"] for part in fields(Embedding))),
        tuple(saved[f"network_kernel_{at}"] for at in layers),
        tuple(saved[f"network_bias_{at}"] for at in layers),
        float(saved["network_replaced"]),
    )


def _encode_estimates(estimates: Estimates) -> Keyed:
    """A covariance that is also the posterior's, or the noise's, is written once."""
    arrays = {
        "coef": estimates.coef,
        "std_err": estimates.std_err,
        "freedom": estimates.freedom,
        "note": estimates.note,
        "dependent": estimates.dependent,
        "statistics": json.dumps(estimates.statistics),
        "edf": json.dumps(estimates.edf) if estimates.edf else None,
        "reference_df": json.dumps(estimates.reference_df) if estimates.reference_df else None,
        **_encode_covariance(estimates.covariance, "covariance"),
    }
    if estimates.posterior is not estimates.covariance:
        arrays |= _encode_covariance(estimates.posterior, "posterior")
    if noise := estimates.noise:
        arrays["noise"] = [noise.dispersion, noise.freedom]
        arrays["rates"] = True if noise.rates else None
        arrays["prior"] = noise.prior
        arrays |= _encode_spread(noise.spread)
        if noise.covariance is not estimates.covariance:
            arrays |= _encode_covariance(noise.covariance, "noise")
    return arrays


def _decode_estimates(saved: Keyed) -> Estimates:
    covariance = _decode_covariance(saved, "covariance")
    edf = _json(saved, "edf")
    implied = _decode_covariance(saved, "noise") or covariance
    noise = None
    if "noise" in saved and implied:
        dispersion, freedom = saved["noise"].tolist()
        prior, spread = saved.get("prior"), _decode_spread(saved)
        noise = Noise(dispersion, freedom, implied, prior, "rates" in saved, spread)
    return Estimates(
        coef=saved["coef"],
        std_err=saved.get("std_err"),
        freedom=float(saved["freedom"]),
        note=str(saved["note"]),
        dependent=saved.get("dependent"),
        statistics=_json(saved, "statistics"),
        edf=edf,
        reference_df=_json(saved, "reference_df"),
        covariance=covariance,
        posterior=_decode_covariance(saved, "posterior") or (covariance if edf else None),
        noise=noise,
    )


def _encode_spread(spread: Spread | None) -> Keyed:
    if spread is None:
        return {}
    parts = {name: value for name, value in asdict(spread).items() if value is not None}
    return {"spread": json.dumps(parts, default=np.ndarray.tolist).encode()}


def _decode_spread(saved: Keyed) -> Spread | None:
    def arrays(lists: Keyed) -> dict[str, np.ndarray]:
        return {name: np.array(values) for name, values in lists.items()}

    def additive(part: Keyed) -> Additive:
        return Additive(part["intercept"], arrays(part["knots"]), arrays(part["effects"]))

    parts = _json(saved, "spread")
    if not parts:
        return None
    drift = arrays(parts["drift"])
    drift["columns"] = drift["columns"].astype(np.intp)
    return Spread(
        scale=additive(parts["scale"]),
        shapes=Shapes(**arrays(parts["shapes"])),
        drift=Drift(**drift),
        is_log=parts["is_log"],
        step=parts["step"],
        events=additive(parts["events"]) if "events" in parts else None,
        shift=additive(parts["shift"]) if "shift" in parts else None,
    )


def _encode_covariance(covariance: Covariance | None, name: str) -> Keyed:
    """Of a triangular root, as every inverse Hessian has, keep only the triangle."""
    if covariance is None:
        return {}
    root = covariance.root
    if root.shape[0] == root.shape[1] and not bandwidth(root)[0]:
        root = root[_upper_triangle(len(root))]
    arrays: list[Any] = [covariance.positions, root]
    if isinstance(covariance, AbsorbedCovariance):
        absorbed = covariance.levels
        numbers, cells = absorbed.means
        arrays += [absorbed.which, absorbed.inverse, numbers]
        arrays += [cells.data, cells.indices, cells.indptr, cells.shape[1]]
    return {f"{name}_{number}": array for number, array in enumerate(arrays)}


def _decode_covariance(saved: Keyed, name: str) -> Covariance | None:
    count = sum(key.startswith(f"{name}_") for key in saved)
    if not count:
        return None
    positions, root, *absorbed = (saved[f"{name}_{number}"] for number in range(count))
    if root.ndim == 1:
        triangle = root
        root = np.zeros((len(positions), len(positions)))
        root[_upper_triangle(len(root))] = triangle
    if not absorbed:
        return Covariance(positions, root)
    which, inverse, numbers, data, indices, indptr, width = absorbed
    cells = sparse.csr_array((data, indices, indptr), shape=(len(numbers), int(width)))
    levels = LevelMeans(int(which), inverse, Parts(numbers, cells))
    return AbsorbedCovariance(positions, root, levels)


def _upper_triangle(side: int) -> np.ndarray:
    return ~np.tri(side, k=-1, dtype=bool)


def _encode_diagnostics(diagnostics: Diagnostics | LazyDiagnostics) -> Keyed:
    histograms = diagnostics.histograms
    index = {
        "extents": histograms.extents,
        "levels": histograms.levels,
        "swings": histograms.swings,
        "panels": list(histograms.shares),
        "importances": histograms.importances,
    }
    checks = {name: value for name, value in vars(diagnostics.checks).items() if value != []}
    return {
        **{f"histogram_{at}": shares for at, shares in enumerate(histograms.shares.values())},
        "histograms": json.dumps(index).encode(),
        **_encode_distributions(histograms.distributions),
        "checks": json.dumps(checks).encode() if diagnostics.checks.rows else None,
    }


def _decode_diagnostics(saved: Keyed) -> Diagnostics:
    histograms = Histograms()
    if index := _json(saved, "histograms"):
        histograms = Histograms(
            extents={name: Extent(*extent) for name, extent in index["extents"].items()},
            levels=index["levels"],
            shares={key: saved[f"histogram_{at}"] for at, key in enumerate(index["panels"])},
            swings={label: EffectSize(*swing) for label, swing in index["swings"].items()},
            importances=index.get("importances", {}),
            distributions=_decode_distributions(saved),
        )
    return Diagnostics(histograms, Checks(**_json(saved, "checks")))


def _encode_distributions(found: Distributions | None) -> Keyed:
    if found is None:
        return {}
    return {
        "decile_edges": found.edges,
        "decile_shares": found.number_shares,
        "level_bins": json.dumps([found.levels, found.level_shares]).encode(),
    }


def _decode_distributions(saved: Keyed) -> Distributions | None:
    if "decile_edges" not in saved:
        return None
    return Distributions(saved["decile_edges"], saved["decile_shares"], *_json(saved, "level_bins"))


def _encode_totals(totals: TableTotals) -> Keyed:
    index = {"overall": totals.overall, "tables": list(totals.cells), "booleans": totals.booleans}
    return {
        **{f"totals_{start}": cells for start, cells in totals.cells.items()},
        "totals": json.dumps(index).encode() if totals.overall else None,
    }


def _decode_totals(saved: Keyed) -> TableTotals:
    index = _json(saved, "totals")
    if not index:
        return TableTotals()
    cells = {start: saved[f"totals_{start}"] for start in index["tables"]}
    return TableTotals(index["overall"], cells, index["booleans"])


def _json(saved: Keyed, key: str) -> Any:
    """Read an array that holds JSON, as text or as bytes."""
    return json.loads(saved[key].item()) if key in saved else {}

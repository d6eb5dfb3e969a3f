"""A model as SQL or as ONNX. Each is checked against `predict` before it is returned."""

import importlib.util
import warnings
from collections.abc import Iterable
from pathlib import Path

from tfregress.convert.probes import Probes
from tfregress.convert.program import ScoringProgram
from tfregress.convert.trials import try_graph, try_query
from tfregress.errors import SettingError, TFRegressWarning, listing
from tfregress.prediction.predictor import Predictor
from tfregress.process.drafts import write_whole
from tfregress.runs.model import Model


def to_sql(model: Model, table: str, dialect: str, keep: str | Iterable[str] = ()) -> str:
    """Return a SELECT of a table's kept columns and its predictions."""
    predictor = _formula_of(model, "SQL")
    _require("SQL", "sqlglot", *([] if dialect == "sqlite" else ["duckdb"]))
    from tfregress.convert.dialects import TESTED, dialect_named
    from tfregress.convert.sql import query

    chosen = dialect_named(dialect)
    kept = [keep] if isinstance(keep, str) else list(dict.fromkeys(keep))
    program = ScoringProgram.of(predictor)
    sql = query(program, table, chosen, kept)

    engine = chosen
    places = {name: name for name in program.columns}
    if chosen.name not in ("duckdb", "sqlite"):
        # DuckDB stands in for a server, under names of which it cannot confuse two.
        engine = TESTED["duckdb"]
        places = {name: f"column_{at}" for at, name in enumerate(places)}
    trial = query(program, "probes", engine, places=places)
    try_query(Probes.of(predictor, program), trial, engine.name, places)
    if chosen.name not in TESTED:
        warnings.warn(
            f"The dialect {chosen.name} is not tested, as {listing(TESTED, str)} are. Compare its "
            "answers with predict's before you rely on them.",
            TFRegressWarning,
            stacklevel=3,
        )
    return sql


def to_onnx(model: Model) -> bytes:
    """Return the contents of an ONNX file."""
    predictor = _formula_of(model, "ONNX")
    _require("ONNX", "onnx", "onnxruntime")
    from tfregress.convert.graph import graph_of

    program = ScoringProgram.of(predictor)
    graph = graph_of(program)
    try_graph(Probes.of(predictor, program), graph)
    return graph


def write_file(path: Path, contents: bytes) -> Path:
    """Write a file whole, or leave what was there."""
    if (path.parent / "saved_model.pb").exists():
        raise SettingError(f"{path.parent} is an exported model, which never changes.")
    if path.exists() and not path.is_file():
        raise SettingError(f"Cannot write {path}: it is not a plain file.")
    try:
        return write_whole(path, lambda file: file.write(contents))
    except OSError as error:
        raise SettingError(f"Cannot write {path}: {error.strerror}.") from error


def _formula_of(model: Model, what: str) -> Predictor:
    """A network that was dropped is refused too, or the next fit could fail where this did not."""
    if model.record.network is not None or model.predictor.correction:
        raise SettingError(
            f"A model with a network cannot be written as {what}. Fit it without network=True or "
            "--network, or serve its SavedModel."
        )
    return model.predictor


def _require(what: str, *packages: str) -> None:
    if not all(map(importlib.util.find_spec, packages)):
        raise SettingError(
            f"Writing {what} needs the convert extra: pip install '.[convert]' in the checkout."
        )

"""Reading the column of `evaluate --by`."""

from collections.abc import Sequence

import pandas as pd

from tfregress.cli.new_rows import columns_of, places_of, rows_of
from tfregress.diagnostics.segments import Segments
from tfregress.errors import DataError
from tfregress.rows.schema import Schema
from tfregress.runs.model import Model
from tfregress.runs.network import Network
from tfregress.tables import Column, Kind, Table


def read_segments(
    by: str, table: Table, model: Model | Network, target: Column, labels: list[object]
) -> Segments:
    """Find the segment of each row that has a target. The model's own columns keep their kinds."""
    if isinstance(model, Network):
        columns = columns_of(model)
        schema, trained = columns.schema, {"spelling": columns.spelling}
    else:
        schema, trained = model.predictor.schema, dict(model.record.data)
    wanted = (*schema.inputs, target)
    places = places_of(schema, trained, table, wanted)
    place = table.find(by)
    own = dict(zip(places, wanted, strict=True)).get(place)
    column = own or table.infer(place)

    # From here on, both columns go by the file's names for them.
    levels = {place: schema.levels.get(column.name, ()), places[-1]: tuple(map(str, labels))}
    others = () if place == places[-1] else (Column(place, column.kind),)
    spelling = {**trained.get("spelling", {}), "percentages": None}
    chunks = rows_of(
        Schema(others, target=places[-1], levels=levels),
        {"columns": table.names, "spelling": spelling},
        table,
        Column(places[-1], target.kind),
    )
    pieces = [chunk.features[place] for chunk, _ in chunks]
    if not pieces:
        raise DataError(f"{table.path} has no row with a {target.name!r}.")
    if column.kind == Kind.CATEGORY:
        cells = _joined_levels(pieces, table.declared_order(place) or levels[place])
    elif column.kind == Kind.DATE:
        cells = pd.to_datetime(pd.concat(pieces), utc=True).dt.tz_convert(table.zone(place))
    elif table.holds_booleans(place):
        cells = pd.concat(pieces).astype("boolean")
    else:
        cells = pd.concat(pieces)
    return Segments.of(column.name, cells, schema.missing, own.kind if own else None)


def _joined_levels(pieces: list[pd.Series], order: Sequence[str]) -> pd.Series:
    """Join text as codes, which take little memory. Levels that are not in `order` come last."""
    found = {level for piece in pieces for level in piece.dropna().unique()}
    kind = pd.CategoricalDtype([*order, *sorted(found.difference(order))], ordered=True)
    return pd.concat([piece.astype(kind) for piece in pieces])

"""Reading the column of `evaluate --by`."""

import pandas as pd

from tfregress.cli.new_rows import columns_of, places_of, rows_of
from tfregress.diagnostics.segments import Segments
from tfregress.rows.schema import Schema
from tfregress.runs.model import Model
from tfregress.runs.network import Network
from tfregress.tables import Column, Kind, Table


def read_segments(
    by: str, table: Table, model: Model | Network, target: Column, labels: list[object]
) -> Segments:
    """Find the segment of each row that has a target. The model's own columns keep their kinds."""
    if isinstance(model, Network):
        schema, trained = columns_of(model).schema, {}
    else:
        schema, trained = model.predictor.schema, dict(model.record.data)
    wanted = (*schema.inputs, target)
    places = places_of(schema, trained, table, wanted)
    place = table.find(by)
    own = dict(zip(places, wanted, strict=True)).get(place)
    column = own or table.infer(place)

    # From here on, both columns go by the file's names for them.
    levels = {place: schema.levels.get(column.name, ()), places[-1]: tuple(map(str, labels))}
    columns = () if place == places[-1] else (Column(place, column.kind),)
    spelling = {**trained.get("spelling", {}), "percentages": None}
    chunks = rows_of(
        Schema(columns, target=places[-1], levels=levels),
        {"columns": table.names, "spelling": spelling},
        table,
        Column(places[-1], target.kind),
    )
    pieces = [chunk.features[place] for chunk, _ in chunks]
    cells = pd.concat(pieces, ignore_index=True) if pieces else pd.Series()
    if column.kind == Kind.CATEGORY:
        order = table.declared_order(place) or schema.levels.get(column.name, ())
        found = cells.astype("category")
        places_in_order = {level: at for at, level in enumerate(order)}
        ordered = sorted(
            found.cat.categories, key=lambda v: (places_in_order.get(v, len(order)), v)
        )
        cells = found.cat.reorder_categories(ordered)
    elif column.kind == Kind.DATE:
        cells = pd.to_datetime(cells, utc=True).dt.tz_convert(table.zone(place))
    elif table.holds_booleans(place):
        cells = cells.astype("boolean")
    return Segments.of(column.name, cells, schema.missing, own.kind if own else None)

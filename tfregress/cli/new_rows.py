"""Reading a file for a model that is already fitted."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from tfregress.errors import DataError
from tfregress.export.run import Run
from tfregress.tables import Column, ReadOptions, Table, open_table
from tfregress.tables.spelling import Spelling


def frames_for(
    run: Run, path: Path, reading: ReadOptions, target: Column | None = None
) -> Iterator[pd.DataFrame]:
    """Yield the model's columns, and the target if one is given, under the model's own names."""
    wanted = [*run.predictor.schema.columns, *filter(None, [target])]
    table = open_table([path], reading)
    places = _places(run, table, [column.name for column in wanted], path)
    Spelling(**run.record.get("data", {}).get("spelling", {})).carry_over(table, wanted, places)
    asked = [Column(place, column.kind) for place, column in zip(places, wanted, strict=True)]
    # A row of empty cells keeps its place, so that the answers line up with the rows.
    frames = table.frames(asked, keep_empty_rows=target is None)
    return (frame.set_axis([column.name for column in wanted], axis=1) for frame in frames)


def _places(run: Run, table: Table, wanted: list[str], path: Path) -> list[str]:
    """Match by name, or by position if this file or the training file had no names."""
    schema, trained = run.predictor.schema, run.record.get("data", {})
    had_names = schema.named and trained.get("has_header", True)
    if table.has_header and (had_names or set(wanted) <= set(table.names)):
        return [table.find(name) for name in wanted]
    everything = trained.get("columns", [*schema.names, schema.target])
    for layout in (everything, [name for name in everything if name != schema.target], wanted):
        if len(layout) == len(table.names) and set(wanted) <= set(layout):
            by_position = dict(zip(layout, table.names, strict=True))
            if table.has_header and any(n in layout and n != at for at, n in by_position.items()):
                break  # The file's own names contradict their positions.
            return [by_position[name] for name in wanted]
    if table.has_header and set(wanted) & set(table.names):
        return [table.find(name) for name in wanted]
    raise DataError(
        f"{path} has {len(table.names):,} columns, which are matched by position since it or the "
        f"training file has no header. The model needs {len(wanted):,}, or the "
        f"{len(everything):,} of the training file."
    )

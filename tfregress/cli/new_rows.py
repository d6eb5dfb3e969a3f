"""Reading a file for a model that is already fitted."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pandas as pd

from tfregress.errors import DataError
from tfregress.rows.block import Matrix
from tfregress.runs.run import Run
from tfregress.tables import Column, Kind, ReadOptions, Table, open_table
from tfregress.tables.spelling import Spelling


def rows_for(
    run: Run, path: Path, reading: ReadOptions, target: Column | None = None
) -> Iterator[tuple[pd.DataFrame | Matrix, pd.Series | None]]:
    """Yield the model's columns under the model's own names, and the target if one is given."""
    schema = run.predictor.schema
    wanted = [*schema.columns, *filter(None, [target])]
    table = open_table([path], replace(reading, missing=schema.missing))
    names = [column.name for column in wanted]
    places = _places(run, table, names, path)
    Spelling(**run.record.data.get("spelling", {})).carry_over(table, wanted, places)
    asked = [Column(place, column.kind) for place, column in zip(places, wanted, strict=True)]
    for name, column in zip(names, asked, strict=True):
        if column.kind == Kind.CATEGORY:
            table.expect_levels(column.name, schema.levels.get(name) or schema.labels)

    is_linear = run.predictor.basis.monomials.linear
    if is_linear and (matrix := table.sparse(asked[: len(schema.columns)])) is not None:
        answers = target and pd.concat(table.frames(asked[-1:]), ignore_index=True).iloc[:, 0]
        return iter([(matrix, answers)])
    # A row of empty cells keeps its place, so that the answers line up with the rows.
    frames = table.frames(asked, keep_empty_rows=target is None)
    renamed = (frame.set_axis(names, axis=1) for frame in frames)
    return ((frame, target and frame[target.name]) for frame in renamed)


def _places(run: Run, table: Table, wanted: list[str], path: Path) -> list[str]:
    """Match by name, or by position if this file or the training file had no names."""
    schema, trained = run.predictor.schema, run.record.data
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

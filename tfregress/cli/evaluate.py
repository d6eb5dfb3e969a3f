"""`tfregress evaluate`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from tfregress.cli.options import Json, Model, reads_files
from tfregress.errors import DataError, listing
from tfregress.reports.terminal import warn

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

    from tfregress.tables import ReadOptions

#: Rows beyond this many bytes wait on disk, since they are read only once.
_MEMORY = 2**28


@reads_files
def evaluate(
    model: Model,
    file: Annotated[Path, Argument(help="Rows with their targets.")],
    reading: "ReadOptions",
    json: Json = False,
) -> None:
    """Score a model on a file that holds the target."""
    from tfregress.cli.new_rows import rows_for
    from tfregress.families.targets import row_check
    from tfregress.reports.report import score_table
    from tfregress.rows.cache import Cache
    from tfregress.rows.runtime import Runtime
    from tfregress.runs.manifest import to_json
    from tfregress.runs.run import read_run
    from tfregress.statistics.scores import score
    from tfregress.tables import Column, Kind

    run, cache, rows, skipped = read_run(model), Cache(_MEMORY), 0, 0
    predictor, schema = run.predictor, run.predictor.schema
    numeric = schema.classes is None or schema.classes.dtype.kind in "biuf"
    target = Column(schema.target, Kind.NUMBER if numeric else Kind.CATEGORY)
    check = row_check(predictor.family, schema)
    for chunk, without_target in rows_for(run, file, reading, target):
        rows, skipped = rows + len(chunk.target), skipped + without_target
        if len(chunk.target):
            answers = _encode_target(chunk.target, schema.labels, file)
            with chunk.blamed():
                check(block := replace(predictor.encode(chunk.features), target=answers))
            cache.add(block)
    if not rows:
        raise DataError(f"{file} has no row with a {target.name!r}.")
    if skipped:
        warn(f"Left out {skipped:,} row(s) with no {target.name!r}.")
    source = cache.source(schema.outputs, Runtime())
    scores, _, rare = score(predictor, source, run.record.class_shares)
    table = f"Scores on {rows:,} rows\n{score_table({'model': scores}, rare, schema.positive)}"
    found = {"rows": rows, "metrics": scores} | ({} if rare is None else {"rare_class": rare})
    print(to_json(found) if json else table)


def _encode_target(cells: "pd.Series", labels: list[object], file: Path) -> "np.ndarray":
    import pandas as pd

    from tfregress.tables.columns import level_name

    if not labels:
        return cells.to_numpy(copy=True)
    codes = pd.Index(labels, float if cells.dtype == float else str).get_indexer(cells)
    if unknown := [level_name(label) for label in cells[codes < 0].unique()]:
        raise DataError(
            f"{file} has labels that the model does not: {listing(unknown)}. "
            f"The model's are {listing(labels)}."
        )
    return codes.astype("int32")

"""`tfregress evaluate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from tfregress.cli.options import Json, reads_files
from tfregress.reports.terminal import warn

if TYPE_CHECKING:
    from tfregress.tables import ReadOptions

#: Rows beyond this many bytes wait on disk.
_MEMORY = 2**28


@reads_files
def evaluate(
    models: Annotated[list[Path], Argument(help="Models' folders, or versions of them.")],
    file: Annotated[Path, Argument(help="Rows with their targets.")],
    reading: "ReadOptions",
    target: Annotated[
        str | None, Option(metavar="COLUMN", help="The target column. Default: as in training.")
    ] = None,
    weights: Annotated[
        str | None, Option(metavar="COLUMN", help="The row weights. Default: as in training.")
    ] = None,
    json: Json = False,
) -> None:
    """Score a model on a file that holds the target, or compare several models."""
    from tfregress.cli.comparison import Comparison, check_comparable
    from tfregress.cli.network_rows import open_model
    from tfregress.cli.scored import score_file, scored_model
    from tfregress.cli.weighting import Weighting
    from tfregress.reports.terminal.report import score_table
    from tfregress.runs.manifest import to_json

    names, opened = list(map(str, models)), list(map(open_model, models))
    predictors = [scored_model(model, file, reading, target) for model in opened]
    check_comparable(names, predictors)
    weighting = Weighting.of(opened, file, reading, weights)
    scored = [
        score_file(model, predictor, file, reading, _MEMORY / len(models), weighting)
        for model, predictor in zip(opened, predictors, strict=True)
    ]
    first, schema = scored[0], predictors[0].schema
    if first.skipped:
        warn(f"Left out {first.skipped:,} row(s) with no {schema.target!r}.")
    named = {"weights": weighting.column} if weighting else {}
    title = f"Scores on {first.rows:,} rows"
    title += f", weighted by {weighting.column!r}" if weighting else ""
    if len(scored) > 1:
        comparison = Comparison(names, scored)
        print(to_json(comparison.to_json() | named) if json else f"{title}\n{comparison}")
    elif json:
        print(to_json({"rows": first.rows, **first.to_json(), **named}))
    else:
        table = score_table(
            {"model": first.scores.values},
            first.scores.rare_class,
            schema.positive,
            first.is_network,
        )
        print(f"{title}\n{table}")

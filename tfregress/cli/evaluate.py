"""`tfregress evaluate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from tfregress.cli.options import Json, reads_files

if TYPE_CHECKING:
    from tfregress.tables import ReadOptions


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
    from tfregress.cli.scored import score_file
    from tfregress.diagnostics.paired import compare
    from tfregress.reports import evaluation
    from tfregress.runs.manifest import to_json

    scored = score_file(models, file, reading, target, weights)
    first, *others = scored.models.values()
    if json:
        if others:
            found = evaluation.comparison_json(compare(scored.models))
        else:
            found = evaluation.scores_json(first)
        if scored.weights is not None:
            found["weights"] = scored.weights
        print(to_json({"rows": scored.rows, **found}))
    else:
        if others:
            table = evaluation.comparison_text(compare(scored.models), scored.first_is_network)
        else:
            table = evaluation.scores_text(first, scored.first_is_network)
        print(evaluation.title(scored.rows, scored.weights), table, sep="\n")

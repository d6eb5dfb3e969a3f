"""`tfregress evaluate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from tfregress.cli.options import Json, reads_files
from tfregress.errors import SettingError

if TYPE_CHECKING:
    from tfregress.cli.scored import Scored
    from tfregress.reports.validation_report import ValidationReport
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
    by: Annotated[
        str | None, Option(metavar="COLUMN", help="Do all that --full does for each segment too.")
    ] = None,
    full: Annotated[
        bool, Option("--full", help="Add actual over expected, lift, coverage and drift.")
    ] = False,
    page: Annotated[
        Path | None, Option(metavar="FILE", help="Also write all that as a web page, with charts.")
    ] = None,
    json: Json = False,
) -> None:
    """Score a model on a file that holds the target, or compare several models."""
    from tfregress.cli.scored import score_file
    from tfregress.diagnostics.paired import compare
    from tfregress.reports import evaluation
    from tfregress.runs.manifest import to_json

    if page is not None and page.suffix.lower() not in (".html", ".htm"):
        raise SettingError(f"--page writes a web page, so its name must end in .html, not {page}.")
    scored = score_file(models, file, reading, target, weights, by)
    reports = _validated(scored) if full or by is not None or page is not None else {}
    if page is not None:
        from tfregress.reports.validation_report import write_page

        write_page(reports, page)

    first, *others = scored.models.values()
    if json:
        if others:
            found = evaluation.comparison_json(compare(scored.models))
        else:
            found = evaluation.scores_json(first)
        for entry, report in zip(found.get("models", [found]), reports.values(), strict=False):
            entry.update(report.to_dict())
        if scored.weights is not None:
            found["weights"] = scored.weights
        print(to_json({"rows": scored.rows, **found}))
    else:
        if others:
            table = evaluation.comparison_text(compare(scored.models), scored.first_is_network)
        else:
            table = evaluation.scores_text(first, scored.first_is_network)
        print(evaluation.title(scored.rows, scored.weights), table, sep="\n")
        for name, report in reports.items():
            print("", report.to_text(name), sep="\n")


def _validated(scored: "Scored") -> dict[str, "ValidationReport"]:
    from tfregress.reports.validation_report import ValidationReport

    return {
        name: ValidationReport.of(model, assessment, scored.segments)
        for (name, assessment), model in zip(scored.models.items(), scored.opened, strict=True)
    }

"""`tfregress predict`."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from tfregress.cli.options import ModelArgument, reads_files
from tfregress.errors import SettingError
from tfregress.process.drafts import write_whole

if TYPE_CHECKING:
    from tfregress.tables import ReadOptions


@reads_files
def predict(
    model: ModelArgument,
    file: Annotated[Path, Argument(help="The rows to predict.")],
    reading: "ReadOptions",
    out: Annotated[Path | None, Option(help="A CSV file. Default: standard output.")] = None,
    interval: Annotated[
        float | None, Option(help="Add the bounds of a prediction interval, such as 0.9.")
    ] = None,
    explain: Annotated[
        bool, Option("--explain", help="Add each term's part in the linear predictor.")
    ] = False,
    reasons: Annotated[
        bool, Option("--reasons", help="Add each column's part in the linear predictor.")
    ] = False,
    keep: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="Copy a column of the file, such as an ID. May be repeated."),
    ] = None,
) -> None:
    """Write one row of CSV for each row of a file."""
    from tfregress.cli.answers import linear_csv, network_csv
    from tfregress.cli.new_rows import open_model, table_for
    from tfregress.inference.estimates import check_level
    from tfregress.inference.intervals import check_intervals
    from tfregress.runs.network import Network

    if explain and reasons:
        raise SettingError("Give --explain for the terms' parts, or --reasons for the columns'.")
    opened = open_model(model)
    if isinstance(opened, Network):
        if interval is not None:
            raise SettingError(
                "--interval does not apply: a Keras model has no prediction intervals."
            )
        if explain or reasons:
            option = "--explain" if explain else "--reasons"
            raise SettingError(f"{option} does not apply: a Keras model is not a sum of terms.")
        pieces = network_csv(opened, table_for(opened, file, reading), keep or [])
    else:
        if interval is not None:
            check_level("--interval", interval)
            check_intervals(opened.estimates, opened.predictor.family, interval)
        by = "term" if explain else "column" if reasons else None
        pieces = linear_csv(opened, table_for(opened, file, reading), keep or [], interval, by)
    if out is None:
        sys.stdout.buffer.writelines(pieces)
    else:
        _check_destination(out, file)
        _write(out, pieces)


def _check_destination(out: Path, file: Path) -> None:
    from tfregress.tables.table import BINARY_FORMATS

    if out.exists() and out.samefile(file):
        raise SettingError(f"--out {out} is the input file. Choose another name.")
    if out.suffix.lower() in (*BINARY_FORMATS, ".gz", ".json", ".tsv"):
        raise SettingError(f"Predictions are written as CSV, so --out cannot end in {out.suffix}.")
    if (out.parent / "saved_model.pb").exists():
        raise SettingError(f"{out.parent} is an exported model, which never changes.")


def _write(out: Path, pieces: Iterable[bytes]) -> None:
    """Replace a file only once every row has been predicted. A pipe or a device is written to."""
    try:
        if out.exists() and not out.is_file():
            with out.open("wb") as stream:
                stream.writelines(pieces)
        else:
            write_whole(out, lambda file: file.writelines(pieces), durable=False)
    except OSError as error:
        raise SettingError(f"Cannot write {out}: {error.strerror}.") from error

"""`tfregress convert`."""

import enum
import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from tfregress.cli.options import ModelArgument
from tfregress.errors import SettingError


class Format(enum.StrEnum):
    SQL = "sql"
    ONNX = "onnx"
    XLSX = "xlsx"


def convert(
    model: ModelArgument,
    to: Annotated[Format, Option(help="A query, an ONNX graph, or a workbook of its tables.")],
    out: Annotated[
        Path | None,
        Option(help="The file. Default: standard output for SQL, and else the model's name."),
    ] = None,
    table: Annotated[
        str | None, Option(help="The table that the query reads. Default: the model's name.")
    ] = None,
    dialect: Annotated[
        str | None, Option(help="The query's dialect: duckdb (the default), postgres or sqlite.")
    ] = None,
    keep: Annotated[
        list[str] | None,
        Option(
            metavar="COLUMN", help="Copy a column of the table, such as a key. May be repeated."
        ),
    ] = None,
) -> None:
    """Write a model as SQL, as ONNX or as a workbook."""
    from tfregress.cli.new_rows import open_model
    from tfregress.convert import to_onnx, to_sql, write_file
    from tfregress.runs.network import Network

    for option, value in {"--table": table, "--dialect": dialect, "--keep": keep}.items():
        if value and to != Format.SQL:
            raise SettingError(f"{option} applies only to --to sql.")
    opened = open_model(model)
    if isinstance(opened, Network):
        raise SettingError(
            f"{model} holds a Keras model. Only a sum of terms can be written as {to}."
        )
    name = _name_of(model)
    if to == Format.SQL:
        # In quotes, a dot in the model's name does not part a schema from a table.
        table = '"{}"'.format(name.replace('"', '""')) if table is None else table
        contents = f"{to_sql(opened, table, dialect or 'duckdb', keep or [])}\n".encode()
    elif to == Format.ONNX:
        contents = to_onnx(opened)
    else:
        from tfregress.reports.workbook import workbook_bytes

        contents = workbook_bytes(opened)
    if out is None and to == Format.SQL:
        sys.stdout.buffer.write(contents)
    else:
        written = write_file(out or Path(f"{name}.{to}"), contents)
        print(f"Wrote {written}", file=sys.stderr)


def _name_of(model: Path) -> str:
    """A version's folder is a number, so it takes the name of the folder above."""
    folder = model.resolve()
    return folder.parent.name if folder.name.isdigit() else folder.name

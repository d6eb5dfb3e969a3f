"""`tfregress convert`."""

import enum
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from tfregress.cli.options import ModelArgument
from tfregress.errors import SettingError
from tfregress.process.drafts import write_whole

if TYPE_CHECKING:
    from tfregress.runs.model import Model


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
) -> None:
    """Write a model as SQL, as ONNX or as a workbook."""
    from tfregress.cli.new_rows import open_model
    from tfregress.runs.network import Network

    opened = open_model(model)
    if isinstance(opened, Network):
        raise SettingError(
            f"{model} holds a Keras network. Only a sum of terms can be written as {to}."
        )
    if out is None and to != Format.SQL:
        out = Path(f"{_name_of(model)}.{to}")
    if out is not None and (out.parent / "saved_model.pb").exists():
        raise SettingError(f"{out.parent} is an exported model, which never changes.")
    contents = _contents(opened, to)
    if out is None:
        sys.stdout.buffer.write(contents)
        return
    try:
        write_whole(out, lambda file: file.write(contents))
    except OSError as error:
        raise SettingError(f"Cannot write {out}: {error.strerror}.") from error
    print(f"Wrote {out}", file=sys.stderr)


def _contents(model: "Model", to: Format) -> bytes:
    raise SettingError(f"--to {to} is not available.")


def _name_of(model: Path) -> str:
    """A version's folder is a number, so it takes the name of the folder above."""
    folder = model.resolve()
    return folder.parent.name if folder.name.isdigit() else folder.name

"""A model's tables as an Excel workbook: a sheet that says how to use them, and one for each."""

import io
import math
import re
from collections.abc import Iterable
from typing import Any

import pandas as pd
import xlsxwriter

from tfregress.errors import SettingError
from tfregress.reports import overview
from tfregress.reports.effects.tables import effect_tables
from tfregress.reports.effects.term_table import PER_UNIT
from tfregress.runs.model import Model

_FIRST_SHEET = "Model"
# Excel's limits, and the name that it keeps for itself.
_MOST_ROWS, _LONGEST_NAME, _RESERVED = 1_048_575, 31, "History"
_NUMBER_FORMATS = {"rows": "#,##0", "weight": "#,##0.00", "exposure": "#,##0.00"}
# The widths of the first sheet's columns, in characters.
_WIDTHS = 34, 34, 10, 70


def workbook_bytes(model: Model) -> bytes:
    tables = effect_tables(model)
    for label, table in tables.items():
        if len(table) > _MOST_ROWS:
            raise SettingError(
                f"The table of {label} has {len(table):,} rows, and a sheet holds {_MOST_ROWS:,}. "
                "Pool its rare levels with lump, or use tables() in Python."
            )
    sheets = dict(zip(tables, sheet_names(tables), strict=True))
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"in_memory": True}) as book:
        writer = _Writer(book)
        writer.first_sheet(model.as_reported(), tables, sheets)
        for label, table in tables.items():
            writer.table_sheet(sheets[label], table)
    return buffer.getvalue()


def sheet_names(labels: Iterable[str]) -> list[str]:
    """Make names that Excel takes: short, without its signs, and distinct in any letter case."""
    taken = {_FIRST_SHEET.casefold(), _RESERVED.casefold()}
    names = []
    for label in labels:
        legal = re.sub(r"[\[\]*?/\\]", "_", label.replace(":", " x "))
        legal = "".join(letter if letter.isprintable() else "_" for letter in legal)
        name, copy = _cut(legal, _LONGEST_NAME), 1
        while name.casefold() in taken:
            copy += 1
            name = f"{_cut(legal, _LONGEST_NAME - len(f' ({copy})'))} ({copy})"
        taken.add(name.casefold())
        names.append(name)
    return names


def _cut(name: str, most: int) -> str:
    """Excel counts in units of UTF-16, and takes no apostrophe at either end."""
    cut = name.encode("utf-16-le")[: 2 * most].decode("utf-16-le", "ignore")
    return cut.strip("' ") or "term"


class _Writer:
    def __init__(self, book: xlsxwriter.Workbook) -> None:
        self._book = book
        self._formats: dict[str, Any] = {}

    def first_sheet(
        self, model: Model, tables: dict[str, pd.DataFrame], sheets: dict[str, str]
    ) -> None:
        sheet = self._sheet(_FIRST_SHEET)
        sheet.hide_gridlines(2)
        for column, width in enumerate(_WIDTHS):
            sheet.set_column(column, column, width)
        self._cell(sheet, 0, 0, overview.title(model), bold=True, font_size=14)
        facts = {"Formula": overview.formula(model), **overview.facts(model)}
        facts["Notes"] = " ".join(overview.notes(model, brief=True))
        row = 2
        for heading, lines in {"The model": facts, "How to use it": _guide(model, tables)}.items():
            self._heading(sheet, row, [heading, "", "", ""])
            row += 1
            for name, text in lines.items():
                if text:
                    self._cell(sheet, row, 0, name, bold=True, valign="top")
                    sheet.merge_range(row, 1, row, 3, "", self._format())
                    self._cell(sheet, row, 1, text, text_wrap=True, valign="top")
                    _fit_height(sheet, row, [text], [sum(_WIDTHS[1:])])
                    row += 1
            row += 1
        self._heading(sheet, row, ["Term", "Sheet", "Table", "Notes"])
        for at, (label, table) in enumerate(tables.items(), row + 1):
            kind = "exact" if table.attrs["exact"] else "sampled"
            cells = [label, sheets[label], kind, table.attrs["note"]]
            for column, text in enumerate(cells):
                self._cell(sheet, at, column, text, text_wrap=True, valign="top")
            _fit_height(sheet, at, cells, _WIDTHS)

    def table_sheet(self, name: str, table: pd.DataFrame) -> None:
        """Write a plain table from the first cell, for lookups and for other programs."""
        sheet = self._sheet(name)
        keys = table.index.nlevels
        sheet.freeze_panes(1, keys)
        sheet.repeat_rows(0)
        self._heading(sheet, 0, list(map(str, table.index.names)))
        self._heading(sheet, 0, list(table.columns), keys, align="right")
        for column, key in enumerate(table.index.names):
            labels = table.index.get_level_values(column)
            if isinstance(labels, pd.DatetimeIndex):  # Excel has no date before 1900.
                labels = labels.astype(str)
            longest = max(len(str(label)) for label in [key, *labels])
            sheet.set_column(column, column, min(max(longest + 3, 12), 60))
            for row, label in enumerate(labels.tolist(), 1):
                # With this format, a level such as 007 stays text even when it is edited.
                shown = "@" if isinstance(label, str) else "General"
                self._cell(sheet, row, column, label, num_format=shown, align="left")
        # A slope or a base may be of any size, and is shown with all the digits that fit.
        is_any_size = PER_UNIT in table.index.names or "intercept" in table.index.names
        for column, (heading, values) in enumerate(table.items(), keys):
            shown = _NUMBER_FORMATS.get(str(heading), "General" if is_any_size else "0.0000")
            sheet.set_column(column, column, 16 if str(heading) in _NUMBER_FORMATS else 14)
            for row, value in enumerate(values.tolist(), 1):
                self._cell(sheet, row, column, value, num_format=shown, bold=heading == "ratio")

    def _sheet(self, name: str) -> Any:
        sheet = self._book.add_worksheet(name)
        sheet.set_landscape()
        sheet.fit_to_pages(1, 0)
        sheet.set_footer("&L&A&RPage &P of &N")
        return sheet

    def _heading(
        self, sheet: Any, row: int, texts: list[str], first: int = 0, **style: Any
    ) -> None:
        for column, text in enumerate(texts, first):
            self._cell(sheet, row, column, text, bold=True, bg_color="#DDE6F0", bottom=1, **style)

    def _cell(self, sheet: Any, row: int, column: int, value: Any, **style: Any) -> None:
        """Write by type, and never with `write`, which makes formulas and links of some text."""
        form = self._format(**style)
        if isinstance(value, bool):
            sheet.write_boolean(row, column, value, form)
        elif isinstance(value, int | float) and math.isfinite(value):
            sheet.write_number(row, column, value, form)
        elif value == "" or pd.isna(value):
            sheet.write_blank(row, column, None, form)
        elif str(value).startswith("<r>"):  # XlsxWriter would take it for its own markup.
            sheet.write_rich_string(row, column, "<", "r", value[2:], form)
        else:
            sheet.write_string(row, column, str(value), form)

    def _format(self, **style: Any) -> Any:
        key = repr(style)
        if key not in self._formats:
            self._formats[key] = self._book.add_format(style)
        return self._formats[key]


def _fit_height(sheet: Any, row: int, texts: Iterable[str], widths: Iterable[int]) -> None:
    """Excel does not grow a row for the text in merged cells."""
    lines = max(math.ceil(len(text) / width) for text, width in zip(texts, widths, strict=True))
    sheet.set_row(row, min(15 * max(lines, 1), 409))


def _guide(model: Model, tables: dict[str, pd.DataFrame]) -> dict[str, str]:
    """Say how the tables make a prediction, and what their columns are."""
    schema, link = model.predictor.schema, model.predictor.family.link
    base = tables["intercept"]
    if "ratio" in base:
        steps = "Take the intercept's ratio, and multiply it by the ratio from each other table."
        slopes = "raise the ratio to the power of that number first."
        if schema.exposure is not None:
            steps += f" Then multiply by {schema.exposure}."
        if schema.offset is not None:
            steps += f" Then multiply by exp({schema.offset})."
    else:
        steps = "Take the intercept's effect, and add the effect from each other table."
        slopes = "multiply the effect by that number first."
        if schema.offset is not None:
            steps += f" Then add {schema.offset}."

    labels = schema.labels
    if len(labels) > 2:
        result = (
            f"Done for each class, that gives its odds against {labels[0]}. Divide each by their "
            "sum for the probabilities."
        )
    elif labels:
        result = f"That gives the odds of {labels[1]}. Its probability is odds / (1 + odds)."
    elif link in ("identity", "log"):
        result = f"That gives the predicted {schema.target}."
    else:
        result = f"That gives the linear predictor, which is the {link} of the predicted mean."

    has_intervals = any(table["ci_low"].notna().any() for table in tables.values())
    has_slopes = any(PER_UNIT in table.index.names for table in tables.values())
    is_exact = all(table.attrs["exact"] for table in tables.values())
    commonest = f"the most {base.columns[-1]}"
    return {
        "A prediction": f"{steps} {result}",
        "Slopes": f'Where a table says "{PER_UNIT}" a number, {slopes}' if has_slopes else "",
        "Curves": ""
        if is_exact
        else "A sampled table is exact at the values that it lists. Between them, interpolate its "
        "effect, which comes close to the model's.",
        "Base levels": f"Each table of levels is measured from the one that has {commonest}.",
        "Intervals": "The low and high columns are 95% confidence intervals of that comparison."
        if has_intervals
        else "This fit has none.",
        "Totals": "They are sums over all the training rows. A blank cell is not known.",
    }

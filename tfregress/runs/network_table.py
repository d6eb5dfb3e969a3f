"""A network with named columns: from a table's cells to its inputs, and on to its answers."""

import warnings
from collections.abc import Callable, Container, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from tfregress.errors import DataError, RowError, TFRegressWarning, first_failure, listing
from tfregress.families import family_from_json
from tfregress.rows.encoding import column_numbers
from tfregress.rows.raw_columns import as_frame, by_name, iso_text, read_cells
from tfregress.rows.schema import Schema
from tfregress.tables.columns import MISSING_LEVEL, Column, Kind, level_name, shown_level
from tfregress.tables.levels import LevelStyle, respell

Arrays = dict[str, np.ndarray]

NO_COLUMNS = (
    "It was not fitted to a table with named columns, and its inputs are not named single "
    "values, so it takes tensors and not columns."
)


def unknown_notice(column: str, texts: Iterable[str]) -> str:
    names = listing(dict.fromkeys(texts), lambda text: repr(shown_level(text)[:80]))
    return f"Column {column!r} has levels that are not in the network's vocabulary: {names}."


class NetworkTable:
    """How a network reads the rows of a table.

    Args:
        layout: The contents of `network.json`, which must have a `table`.

    Attributes:
        schema: The columns. Text that no exact fit knows has no levels, and is read as written.
        target: The target column's name, if it is known.
        levels: The texts that the network looks up.
        looked_up: The columns in which it does.
        is_ordered: Whether the columns have a known order, as those of one matrix do.
        fitted: The schema of an exact fit that the network is built on. Its columns are read as
            that fit reads them. Without such a fit it has none.
        spelling: How that fit's file wrote its numbers and dates.
        family, response: If the network was trained on a family's loss, that family and the
            target's schema. Its outputs are then those of an exact fit.
    """

    def __init__(self, layout: dict[str, Any]) -> None:
        self._inputs = layout["inputs"]
        about = layout["table"]
        self.fitted = Schema.from_json(about["schema"]) if "schema" in about else Schema(())
        self.spelling: dict[str, Any] = about.get("spelling", {})
        loss = about.get("loss")
        self.family = family_from_json(loss["family"]) if loss else None
        self.response = Schema.from_json(loss["schema"]) if loss else None
        self.target: str | None = about["target"]
        # A fit to a target without a name leaves that open, unless its columns go by position too.
        if self.target is None and (self.fitted.target != Schema.target or not self.fitted.named):
            self.target = self.fitted.target
        self.levels = frozenset(about["levels"])
        self.is_ordered = len(self._inputs) == 1
        self._style = LevelStyle(known=about["levels"])
        self._looks_for_gaps = about["looks_for_gaps"]
        known = {column.name: column for column in self.fitted.inputs}
        columns = [
            known.get(
                name, Column(name, Kind.CATEGORY if part["dtype"] == "string" else Kind.NUMBER)
            )
            for part in self._inputs
            for name in part["columns"]
        ]
        self.schema = replace(
            self.fitted,
            columns=tuple(columns),
            target=self.target or "y",
            classes=None,
            exposure=None,
            offset=None,
        )
        self._known = [name for name in self.schema.names if name in known]
        self.looked_up = [
            name for name in self.schema.names if name in (*about["looked_up"], *self.fitted.levels)
        ]

    def framed(self, x: Any) -> Any:
        """Make a frame of a dict, if an exact fit reads its columns. Leave any other as it is."""
        if isinstance(x, pd.DataFrame) or not (self.fitted.columns and self.fitted.named):
            return x
        return as_frame(by_name(x))

    def cells(self, frame: pd.DataFrame) -> Arrays:
        """Find the columns in a frame, whatever their order, letter case and padding.

        A warning names any level that the network does not know.
        """
        binding = self.schema.bind(frame.columns.tolist())
        positions = [binding.position(name) for name in self.schema.names]
        found = read_cells(frame, self.schema, self._known) if self._known else {}
        for column, position in zip(self.schema.columns, positions, strict=True):
            if column.name in found:
                continue
            cells = frame.iloc[:, position]
            if column.kind is Kind.CATEGORY:
                found[column.name] = cells.to_numpy(object, na_value=MISSING_LEVEL)
            elif cells.dtype.kind in "iu" and not cells.hasnans:
                found[column.name] = cells.to_numpy()  # A float64 would round a long id.
            else:
                found[column.name] = column_numbers(column, cells)
        for name, texts in self.unknown(found).items():
            warnings.warn(unknown_notice(name, texts), TFRegressWarning, stacklevel=2)
        return found

    def unknown(self, cells: Arrays) -> dict[str, list[str]]:
        """List by column the texts that the network will look up and not find."""
        found = {}
        for name in self.looked_up:
            levels = self.levels_of(name)
            texts = cells[name]
            if name not in self.fitted.levels:
                texts = self._texts(texts)
            elif not all(text in levels for text in texts):
                texts = read_cells(pd.DataFrame({name: texts}), self.schema, [name])[name]
            found[name] = [text for text in texts if text not in levels]
        return {name: texts for name, texts in found.items() if texts}

    def levels_of(self, column: str) -> Container[str]:
        return self.fitted.level_codes.get(column, self.levels)

    def answers(self, cells: Arrays, run: Callable[[Arrays], Arrays]) -> Arrays:
        """Return the outputs by name, given what runs the SavedModel.

        Raises:
            RowError: For a cell that the network cannot take, or an answer that is NaN.
        """
        given = {}
        for part in self._inputs:
            columns = [self._column(name, cells[name], part["dtype"]) for name in part["columns"]]
            given[part["name"]] = np.stack(columns, 1) if len(part["shape"]) > 1 else columns[0]
        rows = len(cells[self.schema.names[0]])
        try:
            outputs = run(given)
        except DataError as error:  # Such as an id past the end of an embedding.
            row, problem = first_failure(lambda at: run({n: given[n][at] for n in given}), rows)
            raise RowError(row, problem or str(error)) from None
        for name, values in outputs.items():
            if values.shape[:1] != (rows,):
                raise DataError(f"The network's output {name!r} has no answer for each row.")
            if values.dtype.kind == "f" and np.isnan(values).any():
                raise self._no_answer(cells, int(np.argwhere(np.isnan(values))[0, 0]))
        return outputs

    def _column(self, name: str, cells: np.ndarray, dtype: str) -> np.ndarray:
        if name in self.schema.date_names:
            return iso_text(cells)
        if dtype == "string":
            return cells if name in self.fitted.levels else self._texts(cells)
        with np.errstate(invalid="ignore", over="ignore"):
            converted = cells.astype(dtype)
        if converted.dtype.kind == "f":
            refused = np.isinf(converted) if self._looks_for_gaps else ~np.isfinite(converted)
            wanted = f"a number that fits {dtype}"
        elif converted.dtype.kind == "b":
            refused = converted != cells
            wanted = "true or false"
        else:
            # Past 2⁵³, a number that was read as a float may have lost its last digits.
            most = 2**53 - 1 if cells.dtype.kind == "f" else np.inf
            low = max(np.iinfo(dtype).min, -most)
            high = min(np.iinfo(dtype).max, most)
            refused = (converted != cells) | (cells < low) | (cells > high)
            wanted = f"a whole number from {low} to {high}"
        if not refused.any():
            return converted
        row = int(refused.argmax())
        if np.isnan(cells[row]):
            raise _gap(row, name)
        raise RowError(
            row, f"column {name!r} is {cells[row]:.15g}, but the network needs {wanted}."
        )

    def _texts(self, cells: np.ndarray) -> np.ndarray:
        """Keep each text, unless the network knows only another spelling, such as a trimmed one."""
        texts = [c.decode(errors="replace") if type(c) is bytes else level_name(c) for c in cells]
        unknown = list(set(texts) - self.levels)
        if self.levels and unknown:
            levels = respell(pa.array(unknown, pa.string()), self._style).fill_null(MISSING_LEVEL)
            pairs = zip(unknown, levels.to_pylist(), strict=True)
            closer = {text: level for text, level in pairs if level in self.levels}
            texts = [closer.get(text, text) for text in texts]
        return np.array(texts, object)

    def _no_answer(self, cells: Arrays, row: int) -> RowError:
        for name in self.schema.number_names:
            if np.isnan(cells[name][row]):
                return _gap(row, name)
        return RowError(row, "the network answers NaN. Look for a number outside its range.")


def _gap(row: int, column: str) -> RowError:
    return RowError(row, f"column {column!r} is missing, and the network does not fill it in.")

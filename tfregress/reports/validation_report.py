"""What `tfregress.assess` returns, and what `tfregress evaluate` prints and writes of it."""

import os
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any, Self

import pandas as pd

from tfregress.diagnostics.assessment import Assessment
from tfregress.diagnostics.segments import Segments
from tfregress.diagnostics.validation import Validation, validate
from tfregress.errors import SettingError
from tfregress.process.drafts import write_whole
from tfregress.reports import text, validation_tables
from tfregress.runs.model import Model
from tfregress.runs.network import Network

_MOST_PRINTED = 20


class ValidationReport(Validation):
    """A `Validation` that prints as tables, shows in a notebook, and writes a page."""

    @classmethod
    def of(cls, model: Model | Network, assessment: Assessment, segments: Segments | None) -> Self:
        """Validate a model on its assessment's rows. A Keras model has no coverage or drift."""
        if isinstance(model, Network):
            found = validate(assessment, segments)
        else:
            found = validate(assessment, segments, model.estimates, model.diagnostics.histograms)
        return cls(**vars(found))

    def __repr__(self) -> str:
        return self.to_text()

    def to_text(self, model: str = "") -> str:
        """Return the tables as they print, under the model's name if one is given."""
        name = f"{text.cut(model, 60)}: " if model else ""
        parts = [text.wrap(name + validation_tables.title(self))]
        for title, cells, key in validation_tables.sections(self, _MOST_PRINTED):
            parts.append("\n".join(filter(None, [title, text.table(cells), text.wrap(key)])))
        return "\n\n".join([*parts, *map(text.wrap, self.notes)])

    def _repr_html_(self) -> str:
        from tfregress.reports.page import validation_page

        return validation_page.fragment(self)

    def to_html(self, path: str | os.PathLike[str] | None = None) -> str:
        """Return a page of charts and tables that needs no other file.

        Args:
            path: A file to write it to as well.
        """
        return write_page({"": self}, None if path is None else Path(path))

    def to_dict(self) -> dict[str, Any]:
        """Return plain values. Each table that applies is a list of its rows."""
        found: dict[str, Any] = {"by": self.by, "event": self.event, "notes": list(self.notes)}
        for part in fields(self):
            table = getattr(self, part.name)
            if isinstance(table, pd.DataFrame) and len(table):
                if part.name == "drift_by_segment":  # A column may itself be called "segment".
                    table = table.stack().to_frame("psi")
                records = table.reset_index().to_dict("records")
                found[part.name] = [{k: _plain(v) for k, v in row.items()} for row in records]
        return {name: value for name, value in found.items() if value not in (None, [])}


def write_page(models: Mapping[str, Validation], path: Path | None) -> str:
    """Return one page of some models' validations, by their names, and write it to any path."""
    from tfregress.reports.page import markup, validation_page

    fragments = [validation_page.fragment(found, name) for name, found in models.items()]
    page = markup.document(validation_tables.title(next(iter(models.values()))), "".join(fragments))
    if path is not None:
        if (path.parent / "saved_model.pb").exists():
            raise SettingError(f"{path.parent} is an exported model, which never changes.")
        try:
            write_whole(path, lambda file: file.write(page.encode()), durable=False)
        except OSError as error:
            raise SettingError(f"Cannot write {path}: {error.strerror}.") from error
    return page


def _plain(value: Any) -> Any:
    """A segment's label may be any object, such as an interval from `pd.cut`."""
    return value if isinstance(value, int | float | str) else str(value)

"""The methods that give a fitted model to other programs."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from tfregress.estimators.attributes import Attributes

if TYPE_CHECKING:
    import keras
    from matplotlib.figure import Figure


class Exporting(Attributes):
    def export(
        self, path: str | os.PathLike[str], figures: Mapping[str, "Figure"] | None = None
    ) -> Path | None:
        """Write the next version of a run folder, with its SavedModel and `report.html`.

        Args:
            path: The model's folder, which holds its numbered versions.
            figures: More Matplotlib figures to save, by name.

        Returns:
            The new version's folder. Of several workers only the chief writes, and the others
            return `None`.
        """
        from tfregress.export.writer import export_run

        model = self._fitted()
        return export_run(model, Path(path), figures) if self._is_chief else None

    def to_keras(self, raw: bool = False) -> "keras.Model":
        """Return a Keras model of the linear predictor, whose `losses` add up to the fit's penalty.

        Args:
            raw: Take a dict of the table's own columns, exposure and offset included, and come
                compiled with the fit's loss. Otherwise it takes numbers and the levels' positions,
                and adds no offset.
        """
        from tfregress.export.raw_model import raw_model
        from tfregress.export.writer import keras_model

        return raw_model(self._fitted()) if raw else keras_model(self._fitted())

    def to_sql(self, table: str, dialect: str = "duckdb", keep: str | Iterable[str] = ()) -> str:
        """Return one SELECT that gives the columns of `tfregress predict` for a table's rows.

        Args:
            table: The table or view, such as `"policies"` or `"sales.policies"`.
            dialect: `"duckdb"`, `"postgres"` or `"sqlite"`. SQLGlot's others are not tested.
            keep: Columns of the table to put first, such as its key.
        """
        from tfregress.convert import to_sql

        return to_sql(self._fitted(), table, dialect, keep)

    def to_onnx(self, path: str | os.PathLike[str]) -> Path:
        """Write the model as ONNX, with the SavedModel's inputs and outputs. A date is in days.

        Args:
            path: The file, which is replaced if it exists.

        Returns:
            That file's path.
        """
        from tfregress.convert import to_onnx, write_file

        return write_file(Path(path), to_onnx(self._fitted()))

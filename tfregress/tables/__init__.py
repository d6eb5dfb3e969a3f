"""Reading files, and telling what their columns hold. Nothing here imports TensorFlow."""

from tfregress.tables.columns import Column, Kind
from tfregress.tables.files import ReadOptions
from tfregress.tables.table import Table, open_table, read_table

__all__ = ["Column", "Kind", "ReadOptions", "Table", "open_table", "read_table"]

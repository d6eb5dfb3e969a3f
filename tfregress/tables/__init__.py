"""File readers and the column schema. Nothing here imports TensorFlow."""

from tfregress.tables.columns import Column, Kind
from tfregress.tables.read_options import ReadOptions
from tfregress.tables.table import Table, open_table, read_table

__all__ = ["Column", "Kind", "ReadOptions", "Table", "open_table", "read_table"]

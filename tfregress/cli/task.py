"""Telling regression from classification, and checking the labels."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from tfregress.errors import DataError, SettingError, listing
from tfregress.rows.block import Block
from tfregress.rows.runtime import Arrays
from tfregress.rows.schema import Schema
from tfregress.rows.source import Source
from tfregress.tables.columns import MAX_CLASSES, loose
from tfregress.tables.kinds import is_identifier

# Up to this many repeated whole numbers may be labels or amounts.
_FEW_VALUES = 20


def decide_task(source: Source, schema: Schema, task: str | None) -> tuple[Source, Schema]:
    """Turn a numeric target into classes if it has two values, or if `--task` asks for that.

    It looks at all rows, since the head of a sorted file would mislead.
    """
    most = MAX_CLASSES if task else _FEW_VALUES

    def distinct(block: Block) -> Arrays:
        return pd.unique(block.target[block.weight > 0])[: most + 1], len(block)

    def merge(left: Arrays, right: Arrays) -> Arrays:
        return np.union1d(left[0], right[0])[: most + 1], left[1] + right[1]

    values, rows = source.fold(distinct, merge)
    values, name = np.sort(values), schema.target
    whole = bool((values == values.round()).all() and np.abs(values).max(initial=0) < 2**53)
    if len(values) < 2:
        raise DataError(f"The target {name!r} has only one value, so there is nothing to learn.")
    if task and (len(values) > most or (not whole and len(values) > max(2, rows / 3))):
        raise DataError(
            f"The target {name!r} has too many values to be classes (the limit is {most:,}, "
            "and fractions must repeat). Use --task regression."
        )
    if not task and len(values) > 2:
        if whole and len(values) <= min(most, rows / 2):
            raise SettingError(
                f"The target {name!r} has {len(values)} whole numbers, from {values[0]:g} to "
                f"{values[-1]:g}, which could be labels or amounts. "
                "Add --task classification or --task regression, or for counts --family poisson."
            )
        return source, schema

    def number_classes(block: Block) -> None:
        block.target[:] = np.searchsorted(values, block.target).clip(max=len(values) - 1)

    source.gather(number_classes)
    source = source.map(lambda block: replace(block, target=block.target.astype(np.int32)))
    classes = values.astype(np.int64) if whole else values
    return source.cut_for(outputs=len(classes)), replace(schema, classes=classes)


def check_labels(source: Source, schema: Schema) -> None:
    """Refuse labels that are nearly all distinct, or that differ only in case or spacing."""
    if is_identifier(len(schema.labels), source.count_rows()):
        raise DataError(
            f"The target {schema.target!r} is text that is nearly all distinct: "
            f"{listing(schema.labels)}. Name another with --target, or write it as numbers."
        )
    if twins := lookalikes(schema.labels):
        raise DataError(
            f"The target {schema.target!r} has labels that differ only in case or spacing: "
            f"{listing(twins)}. Spell them alike, or add --task classification to keep them apart."
        )


def lookalikes(levels: Sequence[str]) -> list[str]:
    spellings = Counter(map(loose, levels))
    return [level for level in levels if spellings[loose(level)] > 1]

"""Checking that a model's rows suit its family."""

from collections.abc import Callable

from tfregress.errors import RowError, SettingError
from tfregress.families.family import Family
from tfregress.rows.block import Block
from tfregress.rows.schema import Schema


def row_check(family: Family, schema: Schema) -> Callable[[Block], None]:
    """Return what raises a `RowError` at a block's first target outside the family's range."""
    if schema.exposure is not None and family.link != "log":
        raise SettingError(
            f"An exposure needs a family with a log link, such as poisson, and not {family.name}. "
            "To add a column to the linear predictor, make it the offset."
        )

    def check(block: Block) -> None:
        allowed = family.allows(block.target)
        if not allowed.all():
            row = int(allowed.argmin())
            raise RowError(
                row,
                f"the target {schema.target!r} is {block.target[row]:.15g}, but for the "
                f"{family.name} family it must be {family.targets}.",
            )

    return check

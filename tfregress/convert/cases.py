"""Searches as trees of CASE, whose time and depth grow with the log of their size."""

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

from sqlglot import exp

Branch: TypeAlias = tuple[exp.Expr, exp.Expr]

#: The most branches of one CASE. SQLite's parser takes only about 15 inside each other.
BRANCHES = 8


def case(branches: Iterable[Branch], default: exp.Expr | None = None) -> exp.Case:
    return exp.Case(ifs=[exp.If(this=when, true=then) for when, then in branches], default=default)


def below(left: exp.Expr, right: exp.Expr) -> exp.Expr:
    return exp.LT(this=left.copy(), expression=right.copy())


def value_of(key: exp.Expr, entries: Sequence[Branch], ascending: bool = True) -> exp.Expr:
    """Give the value of the entry whose constant equals the key, or else NULL.

    Args:
        ascending: Whether the database finds the constants in ascending order.
    """

    def leaf(start: int, stop: int) -> exp.Expr:
        found = case(entries[start:stop])
        found.set("this", key.copy())
        return found

    if not ascending:
        return leaf(0, len(entries))
    return _tree(key, [constant for constant, _ in entries], leaf, 0, len(entries), BRANCHES)


def interval_of(key: exp.Expr, edges: Sequence[exp.Expr]) -> exp.Expr:
    """Count the ascending edges that the key has reached."""
    starts = [exp.null(), *edges]
    return _tree(key, starts, lambda start, _: exp.convert(start), 0, len(starts), 1)


def _tree(
    key: exp.Expr,
    starts: Sequence[exp.Expr],
    leaf: Callable[[int, int], exp.Expr],
    start: int,
    stop: int,
    leaf_size: int,
) -> exp.Expr:
    if stop - start <= leaf_size:
        return leaf(start, stop)
    # An even tree: 20 entries are 4 groups of 5, and not 7 of 3.
    leaves = math.ceil((stop - start) / leaf_size)
    branches = math.ceil(leaves ** (1 / math.ceil(math.log(leaves, BRANCHES))))
    size = leaf_size * math.ceil(leaves / branches)
    *firsts, last = range(start, stop, size)
    part = functools.partial(_tree, key, starts, leaf, leaf_size=leaf_size)
    return case(
        [(below(key, starts[at + size]), part(at, at + size)) for at in firsts], part(last, stop)
    )

"""A program as one SELECT. A row that `predict` would refuse gets NULL in every answer."""

import csv
import functools
import math
import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from sqlglot import ErrorLevel, UnsupportedError, exp

from tfregress.convert.cases import BRANCHES, Branch, below, case, interval_of, value_of
from tfregress.convert.dialects import Dialect
from tfregress.convert.program import ProgramStep, ScoringProgram
from tfregress.convert.sql_inputs import CellReader, text_literal
from tfregress.convert.stages import Stages, source_column
from tfregress.errors import SettingError
from tfregress.terms.form import nested

_ARITHMETIC: dict[str, Any] = {
    "subtract": exp.Sub,
    "multiply": exp.Mul,
    "divide": functools.partial(exp.Div, typed=True),
}
# These write each operand once. The operands of any other operation are named first.
_WRITE_ONCE = {*_ARITHMETIC, "add", "weighted_sum", "pair", "fill", "is_missing"}
# An expression is named once it is this deep, or has this many operands, to suit SQLite's limits.
_DEEPEST = 8
_WIDEST = 8
# A chain of additions is as deep as it is long, so a longer one is a sum of sums.
_LONGEST_CHAIN = 32
# PostgreSQL raises an error where EXP overflows or underflows.
_LEAST_EXPONENT = -700.0
_MOST_EXPONENT = 709.78
_LARGEST = 1e308


def query(
    program: ScoringProgram,
    table: str,
    dialect: Dialect,
    keep: Sequence[str] = (),
    places: Mapping[str, str] | None = None,
) -> str:
    """Return the query's text.

    Args:
        keep: Columns of the table that go before the answers.
        places: What the table calls the model's columns, if not by their names.
    """
    places = places or {name: name for name in program.columns}
    names = ["prediction", *(f"probability_{label}" for label in program.schema.labels)]
    _check_distinct(places.values(), dialect)
    _check_kept(keep, names, dialect)
    stages = Stages()
    kept = [stages.read(source_column(name), "kept") for name in keep]
    answers = _QueryWriter(program, places, dialect, stages).answers()
    columns = [
        exp.Alias(this=value, alias=exp.to_identifier(name, quoted=True))
        for value, name in zip([*kept, *answers], [*keep, *names], strict=True)
    ]
    select = stages.select(columns, _table(table), dialect)
    try:
        return select.sql(
            dialect.name,
            copy=False,
            pretty=True,
            max_text_width=sys.maxsize,
            unsupported_level=ErrorLevel.RAISE,
        )
    except UnsupportedError as error:
        raise SettingError(f"SQLGlot cannot write this query for {dialect.name}: {error}") from None


def _check_distinct(names: Iterable[str], dialect: Dialect) -> None:
    seen: dict[bytes, str] = {}
    for name in names:
        other = seen.setdefault(dialect.identity(name.encode()), name)
        if other != name:
            raise SettingError(
                f"To {dialect.name}, {other!r} and {name!r} are one column. Rename one of them, "
                "and fit again."
            )


def _check_kept(keep: Iterable[str], answers: Iterable[str], dialect: Dialect) -> None:
    taken = {dialect.identity(name.encode()) for name in answers}
    for name in keep:
        if not isinstance(name, str) or not name:
            raise SettingError(f"Cannot keep {name!r}: give the name of a column of the table.")
        identity = dialect.identity(name.encode())
        if identity in taken:
            raise SettingError(f"Cannot keep {name!r}: the answers have a column of that name.")
        taken.add(identity)


def _table(name: str) -> exp.Table:
    """Dots part a catalog, a schema and a table, unless they are within double quotes."""
    try:
        (parts,) = csv.reader([name], delimiter=".", strict=True)
    except (csv.Error, ValueError):
        parts = []
    if not (1 <= len(parts) <= 3 and all(parts)):
        raise SettingError(f"The table must be a name such as sales.policies, not {name!r}.")
    quoted = [exp.to_identifier(part, quoted=True) for part in reversed(parts)]
    return exp.Table(**dict(zip(["this", "db", "catalog"], quoted, strict=False)))


class _QueryWriter:
    """Writes each step where it is used, or names it if that would repeat it or nest too deep."""

    def __init__(
        self, program: ScoringProgram, places: Mapping[str, str], dialect: Dialect, stages: Stages
    ) -> None:
        self._program = program
        self._dialect = dialect
        self._stages = stages
        self._inputs = CellReader(program.schema, places, dialect, stages)

    def answers(self) -> list[exp.Expr]:
        program = self._program
        repeated = _repeated_steps(program)
        values: list[exp.Expr] = []
        depths: list[int] = []

        def value(at: int) -> exp.Expr:
            """A name or a constant has no depth. Only those are used more than once."""
            return values[at] if depths[at] else values[at].copy()

        for at, step in enumerate(program.steps):
            written = self._written(step, list(map(value, step.operands)))
            depth = 1 + max((depths[operand] for operand in step.operands), default=0)
            if step.operation == "constant":
                depth = 0
            elif at in repeated or depth >= _DEEPEST or self._is_large(step):
                written = self._stages.named(written, step.operation)
                depth = 0
            values.append(written)
            depths.append(depth)

        prediction = value(program.prediction)
        if not program.probabilities:
            return [exp.cast(prediction, "double")]
        label = _cell_at(prediction, list(map(self._label, program.schema.labels)))
        answered = value(program.probabilities[0]).is_(exp.null()).not_()
        probabilities = [exp.cast(value(at), "double") for at in program.probabilities]
        return [case([(answered, label)]), *probabilities]

    def _is_large(self, step: ProgramStep) -> bool:
        if step.operation in ("lookup", "recode") and not self._dialect.has_arrays:
            return len(step.data) > BRANCHES**2
        return len(step.operands) >= _WIDEST

    def _label(self, label: Any) -> exp.Expr:
        if isinstance(label, float):
            return exp.cast(self._dialect.double(label), "double")
        return exp.convert(label) if isinstance(label, int) else text_literal(str(label))

    def _written(self, step: ProgramStep, operands: list[exp.Expr]) -> exp.Expr:
        double = self._dialect.double
        x = operands[0] if operands else exp.null()
        match step.operation:
            case "constant":
                return double(step.data)
            case "number":
                return self._inputs.number(step.data)
            case "level":
                return self._inputs.level(step.data)
            case "fill":
                return exp.Coalesce(this=x, expressions=[double(step.data)])
            case "add":
                return _sum(operands)
            case "weighted_sum":
                pairs = zip(step.data, operands, strict=True)
                return _sum([_binary(exp.Mul, double(weight), one) for weight, one in pairs])
            case "subtract" | "multiply" | "divide":
                return _binary(_ARITHMETIC[step.operation], *operands)
            case "modulo":
                return self._modulo(x, step.data)
            case "clip":  # LEAST and GREATEST would skip a NULL.
                low, high = step.data
                ends: list[Branch] = []
                if math.isfinite(low):
                    ends.append((x < double(low), double(low)))
                if math.isfinite(high):
                    ends.append((x > double(high), double(high)))
                return case(ends, x)
            case "greater":
                return case([(below(*operands), operands[1])], x)
            case "log":
                return case([(x > 0, exp.Ln(this=x))])
            case "sqrt":
                return case([(x >= 0, exp.Sqrt(this=x))])
            case "exp":
                vanishes = x < double(_LEAST_EXPONENT), double(0.0)
                return case([vanishes, (x < double(_MOST_EXPONENT), exp.Exp(this=x))])
            case "finite":
                is_finite = exp.Abs(this=x.copy()) <= double(_LARGEST)
                return case([(exp.and_(self._inputs.readable.eq(1), is_finite), x)])
            case "interval":
                return interval_of(x, list(map(double, step.data)))
            case "position":
                entries = [(double(value), exp.convert(at)) for at, value in enumerate(step.data)]
                last = exp.convert(len(entries))
                return exp.Coalesce(this=value_of(x, entries), expressions=[last])
            case "is_missing":
                return case([(x.is_(exp.null()), exp.convert(1))], exp.convert(0))
            case "first_equal":
                return case((x.eq(other), exp.convert(at)) for at, other in enumerate(operands[1:]))
            case "pair":
                return _sum([_binary(exp.Mul, x, exp.convert(step.data)), operands[1]])
            case "lookup":
                return self._lookup(list(map(double, step.data)), "double", x)
            case "recode":
                return self._lookup(list(map(exp.convert, step.data)), "int", x)
        raise NotImplementedError(step.operation)

    def _modulo(self, x: exp.Expr, period: float) -> exp.Expr:
        """Take off the period's first digits and then its others, so that no product is rounded."""
        double = self._dialect.double
        turns = exp.Floor(this=_binary(_ARITHMETIC["divide"], x.copy(), double(period)))
        first_digits = float(np.float32(period))
        for part in (first_digits, period - first_digits):
            if part != 0:
                x = _binary(exp.Sub, x, _binary(exp.Mul, turns.copy(), double(part)))
        return x

    def _lookup(self, cells: list[exp.Expr], kind: str, index: exp.Expr) -> exp.Expr:
        if not self._dialect.has_arrays:
            return _cell_at(index, cells)
        array = exp.Paren(this=exp.cast(exp.Array(expressions=cells), f"array<{kind}>", copy=False))
        return exp.Bracket(this=array, expressions=[index + 1], offset=1)


def _repeated_steps(program: ScoringProgram) -> set[int]:
    """Find the steps whose values the query writes in more than one place, and the answers."""
    uses = Counter(operand for step in program.steps for operand in step.operands)
    repeated = {at for at, count in uses.items() if count > 1}
    for step in program.steps:
        if step.operation not in _WRITE_ONCE:
            repeated.update(step.operands)
    return repeated | {program.prediction, *program.probabilities}


def _cell_at(index: exp.Expr, cells: list[exp.Expr]) -> exp.Expr:
    return value_of(index, [(exp.convert(at), cell) for at, cell in enumerate(cells)])


def _binary(kind: Any, left: exp.Expr, right: exp.Expr) -> exp.Expr:
    """Unlike SQLGlot's operators, this does not copy its operands, which may be large."""
    left, right = (exp.Paren(this=x) if isinstance(x, exp.Binary) else x for x in (left, right))
    return kind(this=left, expression=right)


def _sum(parts: list[exp.Expr]) -> exp.Expr:
    return nested(parts, _LONGEST_CHAIN, _chain)


def _chain(parts: Sequence[exp.Expr]) -> exp.Expr:
    terms = (exp.Paren(this=x) if isinstance(x, exp.Add | exp.Sub) else x for x in parts)
    return functools.reduce(lambda left, right: exp.Add(this=left, expression=right), terms)

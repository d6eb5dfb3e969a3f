"""A chain of subqueries, in which a value that is used many times is computed once."""

from collections import defaultdict
from collections.abc import Sequence

from sqlglot import exp

from tfregress.convert.dialects import Dialect
from tfregress.errors import SettingError

# A subquery computes at most so many new values, so that a wide model's are not all held at once.
_MOST_NEW = 200
_SOURCE = "source"


def source_column(name: str) -> exp.Column:
    """Name a column of the user's table. Without the table, SQLite takes a wrong name for text."""
    return exp.Column(this=exp.to_identifier(name, quoted=True), table=exp.to_identifier(_SOURCE))


class Stages:
    """The first stage reads the user's table. Each later one reads only the stage before it."""

    def __init__(self) -> None:
        self._made: dict[int, list[exp.Expr]] = defaultdict(list)
        self._stage_of: dict[str, int] = {}
        self._last_read: dict[str, int] = {}

    def read(self, value: exp.Expr, stem: str) -> exp.Column:
        """Give a name to an expression of the table's own columns."""
        return self._add(value, stem, 0)

    def named(self, value: exp.Expr, stem: str) -> exp.Column:
        """Give a name to an expression of earlier names, in the first stage that has room."""
        reads = _names_in(value)
        stage = 1 + max((self._stage_of[name] for name in reads), default=0)
        while len(self._made[stage]) >= _MOST_NEW:
            stage += 1
        for name in reads:
            self._last_read[name] = max(self._last_read[name], stage)
        return self._add(value, stem, stage)

    def select(self, answers: Sequence[exp.Expr], table: exp.Table, dialect: Dialect) -> exp.Select:
        count = 1 + max(self._stage_of.values())
        for answer in answers:
            self._last_read |= dict.fromkeys(_names_in(answer), count)
        source = table.copy()
        source.set("alias", exp.TableAlias(this=exp.to_identifier(_SOURCE)))
        subqueries = []
        for stage in range(count):
            columns: list[exp.Expr] = [
                exp.column(name)
                for name, made in self._stage_of.items()
                if made < stage < self._last_read[name]
            ]
            columns += self._made[stage]
            if dialect.most_columns and len(columns) > dialect.most_columns:
                raise SettingError(
                    f"The query needs {len(columns):,} columns at once, and {dialect.name} "
                    f"allows {dialect.most_columns:,}. Use duckdb, or ONNX."
                )
            subquery = exp.Select(expressions=columns).from_(source, copy=False)
            if dialect.inlines:  # No database merges a subquery that has an OFFSET.
                subquery = subquery.offset(0, copy=False)
            if dialect.name == "sqlite":  # There an OFFSET needs a LIMIT, and this one is none.
                subquery = subquery.limit(-1, copy=False)
            name = exp.to_identifier(f"tfregress_{stage + 1}")
            subqueries.append(exp.CTE(this=subquery, alias=exp.TableAlias(this=name)))
            source = exp.Table(this=name.copy())
        select = exp.Select(expressions=list(answers)).from_(source, copy=False)
        select.set("with_", exp.With(expressions=subqueries))
        return select

    def _add(self, value: exp.Expr, stem: str, stage: int) -> exp.Column:
        name = f"{stem}_{len(self._stage_of) + 1}"
        self._made[stage].append(exp.Alias(this=value, alias=exp.to_identifier(name)))
        self._stage_of[name] = stage
        self._last_read[name] = stage
        return exp.column(name)


def _names_in(value: exp.Expr) -> set[str]:
    return {column.name for column in value.find_all(exp.Column)}

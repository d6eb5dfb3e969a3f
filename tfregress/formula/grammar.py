"""Wilkinson notation, as in R, read by recursive descent. Nothing in it is evaluated.

formula     = [factor "~"] sum
sum         = [signs] summand {signs summand}
signs       = ("+" | "-") {"+" | "-"}
summand     = "0" | "1" | crossing
crossing    = interaction {("*" | "/") interaction}
interaction = group {":" group}
group       = ("." | "(" sum ")") [("^" | "**") number] | factor
factor      = name ["(" argument {"," argument} ")"]
argument    = [name "="] (name | number | text)

The one call that may be an argument is `clip`, in `log` or `sqrt`.
"""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from tfregress.errors import SettingError
from tfregress.terms.call import Call
from tfregress.terms.product import TRANSFORMS

MAX_INTERACTIONS = 2_000
MAX_FACTORS = 10
_DEEPEST = 50

# A report prints an invisible character, such as a zero-width joiner, as Python would escape it.
_ESCAPE = re.compile(r"\\(?:x[0-9a-f]{2}|u[0-9a-f]{4}|U00(?:0[0-9a-f]|10)[0-9a-f]{4})")
# Any character outside ASCII may be part of a name, as the vowel signs of many scripts must be.
_NAME = rf"(?:[\w.]|[^\x00-\x7f\s]|{_ESCAPE.pattern})+"
_NUMBER = re.compile(r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_TOKEN = re.compile(
    rf"""`(?:[^`]|``)+`|"[^"]*"|'[^']*'|{_NUMBER.pattern}(?!{_NAME})|{_NAME}|\*\*|\S"""
)


class Name(str):
    """A column's name, as opposed to quoted text."""


Argument: TypeAlias = Name | str | float


class Factor(NamedTuple):
    """A call such as `poly(a, 3)`, or a bare column, whose `function` is empty.

    Attributes:
        clip: The call that stands in the place of its column, as in `log(clip(a, 1, 9))`.
    """

    function: str
    arguments: tuple[Argument, ...]
    options: tuple[tuple[str, Argument], ...] = ()
    clip: "Factor | None" = None

    @classmethod
    def bare(cls, column: str) -> "Factor":
        return cls("", (Name(column),))

    @property
    def columns(self) -> list[str]:
        given = *self.arguments, *dict(self.options).values()
        return [str(value) for value in given if isinstance(value, Name)]

    @property
    def signature(self) -> tuple[object, ...]:
        """What two calls share if they differ only in their values."""
        options = ((key, type(value)) for key, value in self.options)
        return self.function, *map(type, self.arguments), *options

    @property
    def call(self) -> Call:
        """What a kind of term is told of it."""
        return Call(str(self), self.function, self.arguments, dict(self.options), self.columns)

    def __str__(self) -> str:
        given = [*map(_spelled, self.arguments)]
        if self.clip:
            given[0] = str(self.clip)
        given += [f"{key}={_spelled(value)}" for key, value in self.options]
        return f"{self.function}({', '.join(given)})" if self.function else given[0]


#: The factors that a term multiplies.
Factors: TypeAlias = tuple[Factor, ...]


def columns_of(factors: Iterable[Factor]) -> list[str]:
    return list(dict.fromkeys(name for factor in factors for name in factor.columns))


def text_of(factors: Factors) -> str:
    return ":".join(map(str, factors))


class Parsed(NamedTuple):
    """A formula, multiplied out.

    Attributes:
        mentioned: Every factor on the right side, even one that is only subtracted.
    """

    left: Factor | None
    terms: list[Factors]
    intercept: bool
    mentioned: list[Factor]


def parse(text: str, dot: Sequence[str] = ()) -> Parsed:
    """Read a formula in which `.` stands for the columns in `dot`."""
    return _Parser(text, dot).formula()


class _Parser:
    def __init__(self, text: str, dot: Sequence[str]) -> None:
        self.dot = dot
        self.tokens = [*_TOKEN.findall(text), ""]
        self.position = 0
        self.intercept = True
        self.mentioned: list[Factor] = []

    def formula(self) -> Parsed:
        left = None
        if not self.accept("~") and "~" in self.tokens:
            left = self.factor()
            self.expect("~")
        terms = self.sum(0)
        if self.next:
            raise self.error("+, -, * or :")
        return Parsed(left, terms, self.intercept, self.mentioned)

    def sum(self, depth: int) -> list[Factors]:
        if depth > _DEEPEST:
            raise SettingError(f"The formula has brackets more than {_DEEPEST} deep.")
        terms: dict[frozenset[Factor], Factors] = {}
        sign = self.sign() or "+"
        while sign:
            if not depth and self.next in ("0", "1"):
                self.intercept = sign + self.take() in ("+1", "-0")
            else:
                for term in self.crossing(depth):
                    if sign == "+":
                        terms.setdefault(frozenset(term), term)
                    else:
                        terms.pop(frozenset(term), None)
            sign = self.sign()
        return list(terms.values())

    def sign(self) -> str:
        """Read any run of signs as one, so that `+ -1` is `- 1`."""
        sign = self.accept("+", "-")
        while following := self.accept("+", "-"):
            sign = "+" if following == sign else "-"
        return sign

    def crossing(self, depth: int) -> list[Factors]:
        terms = self.interaction(depth)
        while sign := self.accept("*", "/"):
            others = self.interaction(depth)
            if sign == "*":
                terms = distinct([*terms, *others, *_products(terms, others)])
            else:
                terms = distinct([*terms, *_products([sum(terms, ())], others)])
        return terms

    def interaction(self, depth: int) -> list[Factors]:
        terms = self.group(depth)
        while self.accept(":"):
            terms = _products(terms, self.group(depth))
        return terms

    def group(self, depth: int) -> list[Factors]:
        if self.accept("."):
            return self.power([(Factor.bare(column),) for column in self.dot])
        if self.accept("("):
            terms = self.sum(depth + 1)
            self.expect(")")
            # R reads `(a)^2` as `a`, which is never what was meant.
            return terms if len(terms) == 1 else self.power(terms)
        factor = self.factor()
        self.mentioned.append(factor)
        return [(factor,)]

    def power(self, terms: list[Factors]) -> list[Factors]:
        """Read any `^n`, which crosses some terms with themselves up to order n."""
        if not self.accept("^", "**"):
            return terms
        order = self.accept(*map(str, range(1, MAX_FACTORS + 1)))
        if not order:
            raise self.error(f"a whole number from 1 to {MAX_FACTORS}")
        crossed = terms
        for _ in range(int(order) - 1):
            crossed = distinct([*crossed, *_products(crossed, terms)])
        return crossed

    def factor(self) -> Factor:
        name = self.name()
        if not self.accept("("):
            return Factor.bare(name)
        if name in TRANSFORMS and self.tokens[self.position : self.position + 2] == ["clip", "("]:
            clip = self.factor()
            self.mentioned.append(clip)
            self.expect(")")
            return Factor(str(name), clip.arguments[:1] or (Name(""),), clip=clip)
        arguments: list[Argument] = []
        options: dict[str, Argument] = {}
        while not (arguments or options) or self.accept(","):
            value = self.argument()
            if isinstance(value, Name) and value not in options and self.accept("="):
                options[str(value)] = self.argument()
            else:
                arguments.append(value)
        self.expect(")")
        return Factor(str(name), tuple(arguments), tuple(sorted(options.items())))

    def argument(self) -> Argument:
        if len(self.next) > 1 and self.next[0] in "\"'":
            return _unescaped(self.take()[1:-1])
        sign = self.accept("-")
        if _NUMBER.fullmatch(self.next):
            if np.isinf(float(self.next)):
                raise SettingError(f"The formula's number {self.next} is too large.")
            return float(sign + self.take())
        if sign:
            raise self.error("a number")
        return self.name()

    def name(self) -> Name:
        if len(self.next) > 1 and self.next[0] == "`":
            return Name(_unescaped(self.take()[1:-1].replace("``", "`")))
        if not _is_bare(self.next):
            raise self.error("a column")
        return Name(_unescaped(self.take()))

    @property
    def next(self) -> str:
        return self.tokens[self.position]

    def take(self) -> str:
        self.position += 1
        return self.tokens[self.position - 1]

    def accept(self, *tokens: str) -> str:
        return self.take() if self.next in tokens else ""

    def expect(self, token: str) -> None:
        if not self.accept(token):
            raise self.error(repr(token))

    def error(self, wanted: str) -> SettingError:
        before = "".join(self.tokens[max(self.position - 5, 0) : self.position])
        place = f"after {before!r}" if before else "at its start"
        found = f"has {self.next!r}" if self.next else "ends"
        hint = " Put a column's name in backticks if it has spaces or signs, or is a number."
        if self.next in ("^", "**"):
            hint = " For powers, write poly(a, 2)."
        elif "|" in self.tokens:
            hint = " For a random effect of each level, write shrunk(c)."
        elif wanted == "a column" and self.next in ("0", "1"):
            hint = (
                " Add or remove the intercept outside any brackets, as in (a + b) * c - 1."
                " Put a column's name in backticks if it is a number."
            )
        elif wanted == "')'" and self.next in ("+", "-", "*", "/", "("):
            hint = " A function takes a column, and not another call or arithmetic."
            if before.endswith("clip"):
                hint += " Only log and sqrt can take a clip."
        elif not self.next or before.endswith("("):
            hint = ""
        return SettingError(f"The formula needs {wanted} {place}, but it {found}.{hint}")


def _products(left: list[Factors], right: list[Factors]) -> list[Factors]:
    if len(left) * len(right) > MAX_INTERACTIONS:
        raise SettingError(f"The formula makes more than {MAX_INTERACTIONS:,} interactions.")
    products = distinct(tuple(dict.fromkeys(a + b)) for a in left for b in right)
    if any(len(product) > MAX_FACTORS for product in products):
        raise SettingError(f"The formula has an interaction of more than {MAX_FACTORS} columns.")
    return products


def distinct(terms: Iterable[Factors]) -> list[Factors]:
    """Keep the first of `a:b` and `b:a`."""
    firsts: dict[frozenset[Factor], Factors] = {}
    for term in terms:
        firsts.setdefault(frozenset(term), term)
    return list(firsts.values())


def _is_bare(name: str) -> bool:
    return bool(re.fullmatch(_NAME, name)) and name != "." and not _NUMBER.fullmatch(name)


def _spelled(value: Argument) -> str:
    if not isinstance(value, str):
        return np.format_float_positional(value, trim="-")
    text = _escaped(value)
    if isinstance(value, Name):
        return text if _is_bare(value) else f"`{text.replace('`', '``')}`"
    return f"'{text}'" if '"' in text else f'"{text}"'


def _escaped(text: str) -> str:
    """Escape what could not be read back from a report: a tab, a return, or a seeming escape."""
    text = _ESCAPE.sub(lambda found: r"\x5c" + found[0][1:], text)
    return text.replace("\t", r"\x09").replace("\r", r"\x0d")


def _unescaped(text: str) -> str:
    """Read the escapes of backslashes and invisible characters. Any other backslash is itself."""

    def character(found: re.Match[str]) -> str:
        meant = chr(int(found[0][2:], 16))
        return meant if meant == "\\" or not meant.isprintable() else found[0]

    return _ESCAPE.sub(character, text)

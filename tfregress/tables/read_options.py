"""The choices that settle what a file leaves open."""

from dataclasses import dataclass

from tfregress.errors import SettingError

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file. What is left as None is taken from the file itself."""

    encoding: str = "utf-8"
    header: bool | None = None
    separator: str | None = None
    decimal: str | None = None
    day_first: bool | None = None
    sheet: str | None = None
    x_array: str | None = None
    y_array: str | None = None
    #: Further codes for a missing value, such as -999, in every column.
    missing: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        codes = [self.missing] if isinstance(self.missing, str) else self.missing
        object.__setattr__(self, "missing", tuple(str(code).strip() for code in codes))
        try:
            "a".encode(self.encoding)
        except (LookupError, ValueError):
            raise SettingError(
                f"--encoding {self.encoding!r} is not known. Try utf-8, cp1252 or utf-16."
            ) from None
        if self.decimal not in (None, ".", ","):
            raise SettingError(f"--decimal is a point or a comma, not {self.decimal!r}.")
        if self.separator is not None:
            separator = _SEPARATOR_NAMES.get(self.separator, self.separator)
            if len(separator) != 1 or not separator.isascii() or separator in '"\r\n\0':
                raise SettingError(
                    f"--separator is one ASCII character, 'tab' or 'space', not {separator!r}."
                )
            object.__setattr__(self, "separator", separator)

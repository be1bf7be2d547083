"""Finds the Arrow type that holds some JSON values unchanged. A string is never taken for more."""

from itertools import chain
from types import NoneType
from typing import Any

import pyarrow as pa

from ...ops.errors import InputError, quote

_KINDS = {
    bool: "true or false",
    int: "a number",
    float: "a number",
    str: "a string",
    list: "a list",
    dict: "an object",
}
_MAX_DIGITS = 38  # of Arrow's decimal128


class JsonType:
    """What the values at one place in a file's objects have been so far."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._first_lines: dict[type, int] = {}
        self._least = self._greatest = 0  # of the integers
        self._inner: dict[str, JsonType] = {}  # an object's members; a list's items are under ""

    def add(self, values: list[Any], line: int) -> None:
        for kind in (kinds := {*map(type, values)}):
            if kind is NoneType:
                continue
            if kind not in self._first_lines:
                self._expect_alike(kind)
                self._first_lines[kind] = line
            alike = values if len(kinds) == 1 else [each for each in values if type(each) is kind]
            self._add_alike(kind, alike, line)
        if (largest := max(-self._least, self._greatest)) > 2**53 and (
            float in self._first_lines or largest >= 10**_MAX_DIGITS
        ):
            raise InputError(f"no one type holds {quote(largest)} and all else in {self}")

    def arrow(self) -> pa.DataType:
        kinds = self._first_lines
        if list in kinds:
            return pa.list_(self._inner[""].arrow())
        if dict in kinds:
            return pa.struct({key: each.arrow() for key, each in self._inner.items()})
        if not -(2**63) <= self._least <= self._greatest < 2**63:
            return pa.decimal128(_MAX_DIGITS)
        scalars = {float: pa.float64(), int: pa.int64(), str: pa.string(), bool: pa.bool_()}
        return next((scalars[kind] for kind in scalars if kind in kinds), pa.null())

    def _expect_alike(self, kind: type) -> None:
        for earlier, line in self._first_lines.items():
            if _KINDS[earlier] != _KINDS[kind]:
                problem = f"{self} holds {_KINDS[kind]}, but on line {line} {_KINDS[earlier]}"
                raise InputError(f"{problem}; a column has one type")

    def _add_alike(self, kind: type, values: list[Any], line: int) -> None:
        if kind is int:
            self._least = min(self._least, *values)
            self._greatest = max(self._greatest, *values)
        elif kind is str:
            self._expect_unicode("".join(values))
        elif kind is list:
            self._within("", "[]").add([*chain.from_iterable(values)], line)
        elif kind is dict:
            for key in dict.fromkeys(chain.from_iterable(values)):
                self._expect_unicode(key)
                self._within(key, f".{key}").add([each.get(key) for each in values], line)

    def _within(self, key: str, step: str) -> "JsonType":
        if key not in self._inner:
            self._inner[key] = JsonType(self._name + step if self._name else key)
        return self._inner[key]

    def _expect_unicode(self, text: str) -> None:
        try:
            text.encode()
        except UnicodeEncodeError as error:
            problem = f"{self} has half of a character, {quote(text[error.start])}"
            raise InputError(f"{problem}; it was probably cut within an emoji") from None

    def __str__(self) -> str:
        return quote(self._name) if self._name else "the object"

"""The parts of Paddle 3's JSON graph that inference needs."""

import math
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Discriminator, Field, Tag

from .program import ELEMENT_TYPES

Integer = Annotated[int, Field(ge=-(2**63), lt=2**63)]
Name = Annotated[str, Field(min_length=1, max_length=1024)]
Text = Annotated[str, Field(max_length=2**20)]

_DTYPE_CODES = {name: code for code, (name, _) in ELEMENT_TYPES.items()}
_DTYPE_CODES["Undefined(ALL_DTYPE)"] = -1
_NON_FINITE = {"INF": math.inf, "-INF": -math.inf, "NaN": math.nan}


class _Part(BaseModel):
    model_config = ConfigDict(strict=True)


class Tagged(_Part):
    """An attr's value or a type: what kind it is, and its data."""

    kind: Name = Field(alias="#")
    data: "Data" = Field(None, alias="D")
    non_finite: Literal["INF", "-INF", "NaN"] | None = Field(None, alias="VD")

    @property
    def value(self) -> Any:
        """As Paddle 2 would have it, in which a dtype is a code."""
        if self.non_finite:
            return _NON_FINITE[self.non_finite]
        if isinstance(self.data, list):
            return [each.value if isinstance(each, Tagged) else each for each in self.data]
        is_dtype = self.kind == "1.a_dtype" and isinstance(self.data, str)
        return _DTYPE_CODES.get(str(self.data), self.data) if is_dtype else self.data


_Item = bool | Integer | float | Text | Tagged
Data = _Item | list[_Item | list[Integer] | list[list[Integer]]] | None


class Attr(_Part):
    name: Name = Field(alias="N")
    content: Tagged = Field(alias="AT")


class Value(_Part):
    number: Integer = Field(alias="%")
    type: Tagged | None = Field(None, alias="TT")


class Parameter(_Part):
    attrs: list[Integer | Name] = Field(alias="A", min_length=4)
    result: Value = Field(alias="O")
    flags: list[Integer] = Field([1], alias="OA", min_length=1)


class Op(_Part):
    type: Name = Field(alias="#")
    attrs: list[Attr] = Field([], alias="A")
    operands: list[Value] = Field([], alias="I")
    results: list[Value] = Field([], alias="O")
    regions: list["Region"] = []


def _kind_of(op: Any) -> str:
    return "parameter" if isinstance(op, dict) and op.get("#") == "p" else "op"


class Block(_Part):
    ops: list[
        Annotated[
            Annotated[Parameter, Tag("parameter")] | Annotated[Op, Tag("op")],
            Discriminator(_kind_of),
        ]
    ]


class Region(_Part):
    blocks: list[Block] = Field(min_length=1, max_length=1)


class Module(_Part):
    regions: list[Region] = Field(min_length=1, max_length=1)


class Header(_Part):
    magic: Literal["pir"]
    version: Literal[1, 2, 3, 4]


class Document(_Part):
    base_code: Header
    program: Module

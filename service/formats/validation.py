"""The types of field that both protocols have, and how a parsed body is validated."""

from collections.abc import Iterable
from itertools import islice
from typing import Annotated, Any, Literal, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    Field,
    GetPydanticSchema,
    PlainValidator,
    SkipValidation,
    ValidationError,
)
from typing_extensions import TypeAliasType

from ...ops.arrays import MAX_RANK
from ...ops.dtypes import INTEGERS, NAMES, DType, DTypeName, dtype_named
from ...ops.errors import InputError, quote
from ...ops.validation import explain, whole
from .json.document import materialize

Schema = TypeVar("Schema", bound=BaseModel)
JSONSchema = dict[str, Any]

_MAX_FIELDS = 64


def _wholes(value: Any) -> Any:
    items = value if type(value) is list else materialize(value)
    return list(map(whole, items)) if type(items) is list and float in map(type, items) else items


NonFinite = TypeAliasType("NonFinite", Literal["NaN", "Infinity", "-Infinity"])
Number = TypeAliasType("Number", float | NonFinite)
# Clients' generators cannot follow a type that holds itself, so the deepest nesting is left open.
Numbers = TypeAliasType(
    "Numbers",
    list[Number]
    | list[list[Number]]
    | list[list[list[Number]]]
    | list[list[list[list[Number]]]]
    | list[list[list[list[list[Any]]]]],
)
Dtype = TypeAliasType("Dtype", DTypeName)
Datatype = TypeAliasType("Datatype", Literal["FP32", "FP64", "INT32", "INT64", "BOOL"])
Extent = Annotated[int, Field(ge=0, le=2**53)]
Sizes = Annotated[
    list[Extent], Field(max_length=MAX_RANK, fail_fast=True), BeforeValidator(_wholes)
]
Attrs = Annotated[dict[str, Any], BeforeValidator(materialize)]
AnyDType = Annotated[Any, PlainValidator(dtype_named, json_schema_input_type=Dtype | Datatype)]

_INTEGERS: JSONSchema = {"type": ["integer", "array", "object", "null"]}
for _ in range(4):
    _INTEGERS = {"type": _INTEGERS["type"], "items": _INTEGERS}
INTEGER_DATA = _INTEGERS | {"properties": {"data": _INTEGERS, "sequences": _INTEGERS}}


def has(*fields: str) -> JSONSchema:
    """The JSON Schema of an object that gives these fields, and not as null."""
    given = {field: {"not": {"type": "null"}} for field in fields}
    return {"required": list(fields), "properties": given}


def dtype_names(dtypes: Iterable[DType]) -> list[str]:
    return sorted(name for dtype in dtypes for name in (NAMES[dtype].numpy, NAMES[dtype].protocol))


def integers_if_stated(field: str) -> JSONSchema:
    """The JSON Schema by which a tensor's numbers follow the dtype in `field`."""
    is_stated = {"required": [field], "properties": {field: {"enum": dtype_names(INTEGERS)}}}
    return {"if": is_stated, "then": INTEGER_DATA}


def raw_json(form: Any) -> Any:
    """Marks a field of this form whose arrays stay text, to be checked as they are read."""
    return GetPydanticSchema(lambda _, schema_of: schema_of(Annotated[form, SkipValidation]))


def validate(schema: type[Schema], value: Any) -> Schema:
    """`value` as a `schema`, or one `InputError` for its most telling fault."""
    if type(value) is not dict:
        raise InputError(f"expected a JSON object, got {quote(value)}")
    if len(value) > _MAX_FIELDS:
        value = dict(islice(value.items(), _MAX_FIELDS))  # pydantic would list every stray one
    try:
        parsed: Schema = schema.__pydantic_validator__.validate_python(value)
    except ValidationError as error:
        raise explain(error, schema) from None
    return parsed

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
from ...ops.dtypes import BOOL, FLOATS, INTEGERS, NAMES, DType, DTypeName, dtype_named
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
Number = TypeAliasType("Number", float | NonFinite | bool)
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


def _data_of(item: JSONSchema) -> JSONSchema:
    """The JSON Schema of a tensor in any form, for which `item` holds at every depth."""
    nested = item
    for _ in range(4):
        nested = item | {"items": nested}
    return nested | {"properties": {"data": nested, "sequences": nested}}


INTEGER_DATA = _data_of({"type": ["integer", "array", "object", "null"]})
BOOLEAN_DATA = _data_of({"type": ["boolean", "array", "object", "null"]})
NUMBER_DATA = _data_of({"not": {"type": "boolean"}})


def has(*fields: str) -> JSONSchema:
    """The JSON Schema of an object that gives these fields, and not as null."""
    given = {field: {"not": {"type": "null"}} for field in fields}
    return {"required": list(fields), "properties": given}


def dtype_names(dtypes: Iterable[DType]) -> list[str]:
    return sorted(name for dtype in dtypes for name in (NAMES[dtype].numpy, NAMES[dtype].protocol))


def data_as_stated(field: str) -> JSONSchema:
    """The JSON Schema by which a tensor's numbers follow the dtype in `field`."""
    rules = [
        {
            "if": {"required": [field], "properties": {field: {"enum": dtype_names(dtypes)}}},
            "then": data,
        }
        for dtypes, data in (
            (INTEGERS, INTEGER_DATA),
            (FLOATS, NUMBER_DATA),
            ({BOOL}, BOOLEAN_DATA),
        )
    ]
    return {"allOf": rules}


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

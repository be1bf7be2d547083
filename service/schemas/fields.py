"""The fields of a request class, with as much of a declaration as JSON Schema can say.

What an input takes stands beside the `$ref` to the tensor forms. Validators read both; a client's
generator reads the `$ref` alone, and so makes one class for all tensors.
"""

import re
from collections.abc import Collection, Sequence
from typing import Annotated, Any

from pydantic import (
    BaseModel,
    Field,
    GetPydanticSchema,
    PlainSerializer,
    WrapSerializer,
    WrapValidator,
)
from typing_extensions import TypeAliasType

from ...models.json_rules import NON_FINITE
from ...models.optional import OptionalInput
from ...ops.dtypes import BOOL, DTYPES, INTEGERS, DType
from ...ops.inputs import InputSlot
from ...ops.sizes import show
from ...ops.tensor import LoDTensor, Tensor
from ..formats.json.write import as_json, strict_json
from ..formats.v1.schemas import TensorForm, TensorObject
from ..formats.validation import (
    BOOLEAN_DATA,
    INTEGER_DATA,
    NUMBER_DATA,
    JSONSchema,
    dtype_names,
    has,
)

ALREADY_READ = WrapValidator(lambda value, _: value)  # by the server's reader

_Sizes = Sequence[int | None]  # None is any size


def slot_field(slot: InputSlot) -> tuple[Any, Any]:
    """The annotation and the default of an op's input."""
    sizes = [dict(slot.fixed_sizes).get(axis) for axis in range(slot.ranks[0])]
    shapes = [sizes] if slot.other_rank is None else _vector_or_column(sizes)
    form = _tensor(slot.constraint.dtypes, shapes, len(slot.ranks) > 1, slot.lod_levels)
    if slot.variadic:
        form = Annotated[list[form], Field(min_length=1)]  # type: ignore[valid-type]
    dtypes = " or ".join(sorted(dtype.name for dtype in slot.constraint.dtypes))
    about = Field(description=f"{slot.form}, {dtypes}")
    return (Annotated[form | None, about], None) if slot.optional else (Annotated[form, about], ...)


def declared_field(declared: Tensor) -> tuple[Any, Any]:
    """The same for a model's input, which takes a dtype of its kind in either width."""
    dtypes = {dtype for dtype in DTYPES if dtype.kind == declared.dtype.kind}
    form = _tensor(dtypes, _vector_or_column(declared.declared_shape), False, [declared.lod_level])
    about = f"{declared.dtype}{show(declared.shape)} with {declared.lod_level} LoD level(s)"
    if isinstance(declared, OptionalInput):
        about += f". Left out, it has empty sequences, counted by {declared.like}"
        return Annotated[form | None, Field(description=about)], None
    return Annotated[form, Field(description=about)], ...


def attrs_field(attrs: type[BaseModel]) -> tuple[Any, Any]:
    as_written = WrapSerializer(lambda value, dump: strict_json(dump(value)))
    if any(field.is_required() for field in attrs.model_fields.values()):
        return Annotated[attrs, ALREADY_READ, as_written], ...
    return Annotated[attrs | None, ALREADY_READ, as_written], None


def outputs_field(names: Collection[str], title: str) -> tuple[Any, Any]:
    choices: JSONSchema = {"enum": list(names)}
    if len({re.sub(r"[\W_]", "", name.lower()) for name in names}) < len(names):
        # A generator would give `y` and `Y` one constant.
        choices["x-enum-varnames"] = [f"output_{place}" for place in range(len(names))]
    name: Any = TypeAliasType(title, Annotated[str, Field(json_schema_extra=choices)])
    about = Field(None, description="The outputs to compute; by default all.")
    return Annotated[list[name], Field(min_length=1)] | None, about


def describe_attrs(schema: JSONSchema) -> None:
    """Add what JSON allows: null for an attr that has a default, and "Infinity" for a float."""
    for name, attr in schema["properties"].items():
        about = {key: attr.pop(key) for key in ("title", "description", "default") if key in attr}
        if strict_json(default := about.get("default")) != default:
            del about["default"]  # JSON has no infinity, and generators choke on the word
        forms = [each for form in attr.get("anyOf", [attr]) for each in _as_written(form)]
        if name not in schema.get("required", ()) and {"type": "null"} not in forms:
            forms.append({"type": "null"})
        schema["properties"][name] = about | (forms[0] if len(forms) == 1 else {"anyOf": forms})


def _as_written(form: JSONSchema) -> list[JSONSchema]:
    if "items" in form and len(items := _as_written(form["items"])) > 1:
        return [form | {"items": {"anyOf": items}}]
    is_any_float = form == {"type": "number"}
    return [form, {"type": "string", "enum": list(NON_FINITE)}] if is_any_float else [form]


def _vector_or_column(sizes: _Sizes) -> list[_Sizes]:
    """The shapes that stand for `sizes`."""
    return [[sizes[0]], [sizes[0], 1]] if sizes and [*sizes[1:]] in ([], [1]) else [sizes]


def _tensor(
    dtypes: Collection[DType], shapes: Sequence[_Sizes], more_axes: bool, levels: Collection[int]
) -> Any:
    """A LoDTensor that is described and dumped as JSON. With no `levels`, any number will do."""
    rules: list[JSONSchema] = []
    if len(dtypes) < len(DTYPES):
        rules.append({"properties": {"dtype": {"enum": [*dtype_names(dtypes), None]}}})
    if dtypes == INTEGERS:
        rules.append(INTEGER_DATA)
    elif len(dtypes) < len(DTYPES):
        rules.append(BOOLEAN_DATA if BOOL in dtypes else NUMBER_DATA)
    if shapes[0] or not more_axes:
        forms = [_shape_rule(sizes, more_axes, levels) for sizes in shapes]
        rules.append({"anyOf": forms} if len(forms) > 1 else forms[0])
    if levels:
        rules.append({"anyOf": [_level_rule(count) for count in levels]})
    beside: JSONSchema = {"allOf": rules} if rules else {}
    written = TensorObject if levels and 0 not in levels else TensorForm
    return Annotated[
        LoDTensor,
        GetPydanticSchema(lambda _, schema_of: schema_of(written)),
        PlainSerializer(as_json),
        Field(json_schema_extra=beside),
    ]


def _shape_rule(sizes: _Sizes, more_axes: bool, levels: Collection[int]) -> JSONSchema:
    """`shape` says the shape. Without it, the nesting does."""
    stated: JSONSchema = {"minItems": len(sizes)} | ({} if more_axes else {"maxItems": len(sizes)})
    if any(size is not None for size in sizes):
        stated["prefixItems"] = [{} if size is None else {"const": size} for size in sizes]
    rows = _nested(sizes, more_axes)
    by_sequence = [_nested([None] * (count + 1) + [*sizes[1:]], more_axes) for count in levels]
    nesting = {"data": {"anyOf": [rows, {"type": "null"}]}}
    if by_sequence:
        nesting["sequences"] = {"anyOf": [*by_sequence, {"type": "null"}]}
    in_object = {
        "if": has("shape"),
        "then": {"properties": {"shape": stated}},
        "else": {"properties": nesting},
    }
    return {"if": {"type": "object"}, "then": in_object, "else": rows}


def _nested(sizes: _Sizes, more_axes: bool) -> JSONSchema:
    if not sizes:
        return {} if more_axes else {"not": {"type": "array"}}
    count = {} if sizes[0] is None else {"minItems": sizes[0], "maxItems": sizes[0]}
    return {"type": "array", **count, "items": _nested(sizes[1:], more_axes)}


def _level_rule(count: int) -> JSONSchema:
    """The ways to write this many LoD levels."""
    stated: JSONSchema = {"properties": {"lod_level": {"enum": [count, None]}}}
    if not count:
        absent = {"lod": {"maxItems": 0}, "lengths": {"maxItems": 0}, "sequences": {"type": "null"}}
        return {"properties": stated["properties"] | absent}
    lod: JSONSchema = {"minItems": count, "maxItems": count, "items": {"type": "array"}}
    if count == 1:
        lod = {"anyOf": [lod, {"minItems": 1, "items": {"type": "integer"}}]}
    by_sequence = has("sequences") if count == 1 else has("sequences", "lod_level")
    forms = [by_sequence, has("lod"), has("lengths")]
    return {"properties": stated["properties"] | {"lod": lod, "lengths": lod}, "anyOf": forms}

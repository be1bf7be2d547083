"""The bodies of the Open Inference Protocol. A field that we would not act on is refused."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from ....ops.validation import Strict
from ..json.document import materialize
from ..validation import (
    AnyDType,
    Attrs,
    Datatype,
    Extent,
    JSONSchema,
    Number,
    Numbers,
    Sizes,
    data_as_stated,
    has,
    raw_json,
)

VERSION = "1"  # every model has this one

Parameters = Attrs | None

_SEND_OFFSETS = "on /v2 each level of a LoD is an INT64 input of offsets: NAME.lod0, NAME.lod1"
_DATA_OR_BINARY: JSONSchema = {
    "if": has("data"),
    "then": data_as_stated("datatype"),
    "else": {
        "required": ["parameters"],
        "properties": {"parameters": {"type": "object", **has("binary_data_size")}},
    },
}


class _Request(Strict):
    advice: ClassVar = {
        "attrs": "on /v2 an op's attrs are the request's `parameters`",
        **dict.fromkeys(("lod", "lengths", "sequences"), _SEND_OFFSETS),
        **dict.fromkeys(("classification", "shared_memory_region"), "it is not supported"),
    }


class _Reply(BaseModel):
    model_config = ConfigDict(protected_namespaces=())


class _TensorParameters(_Request):
    binary_data: bool | None = None
    content_type: Any = Field(None, description="From MLServer's client; it has no effect.")
    headers: Any = Field(None, description="From MLServer's client; it has no effect.")


class InputParameters(_TensorParameters):
    binary_data_size: Annotated[Any, raw_json(Extent | None)] = None


class OutputParameters(_TensorParameters):
    with_lod: bool | None = Field(None, description="Whether the offsets follow the output.")


class InferInput(_Request):
    """A tensor, or as `NAME.lod0`, `NAME.lod1` the offsets of one of its LoD levels."""

    model_config = ConfigDict(json_schema_extra=_DATA_OR_BINARY)

    name: str
    shape: Sizes
    datatype: AnyDType
    parameters: InputParameters | None = None
    data: Annotated[Any, raw_json(Numbers | Number | None)] = None


class RequestedOutput(_Request):
    name: str
    parameters: OutputParameters | None = None


def _if_empty(value: Any) -> Any:
    return value if type(value) is list else materialize(value)


class InferRequest(_Request):
    id: Annotated[str, Field(max_length=1024)] | None = None
    model_name: str | None = Field(None, description="From KServe's client; the URL decides.")
    model_version: Literal["1", ""] | None = None
    parameters: Parameters = Field(None, description="For an op, its attrs; a list as JSON text.")
    inputs: Annotated[list[InferInput], Field(fail_fast=True), BeforeValidator(_if_empty)]
    outputs: (
        Annotated[list[RequestedOutput], Field(fail_fast=True), BeforeValidator(_if_empty)] | None
    ) = None


class TensorMetadata(_Reply):
    name: str
    datatype: Datatype
    shape: list[int]


class InputMetadata(TensorMetadata):
    optional: bool | None = Field(None, description="A tensor is left out with all its offsets.")


class InferOutput(TensorMetadata):
    parameters: dict[str, int] | None = None
    data: list[Number] | None = None


class InferReply(_Reply):
    model_name: str
    model_version: str
    id: str | None = None
    outputs: list[InferOutput]


class ServerMetadata(_Reply):
    name: str
    version: str
    extensions: list[str]


class ModelMetadata(_Reply):
    name: str
    versions: list[str]
    platform: str
    digest: str
    inputs: list[InputMetadata]
    outputs: list[TensorMetadata]


class IndexRequest(_Request):
    ready: bool = False


class IndexEntry(_Reply):
    name: str
    version: str
    state: str
    reason: str


class LoadRequest(_Request):
    parameters: Parameters = None

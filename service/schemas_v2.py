"""The bodies of the Open Inference Protocol. Its clients add keys of their own, which we ignore."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from .codec.document import plain
from .schemas import AnyDType, Attrs, Number, Numbers, Sizes, unread

Parameters = Attrs | None


class _Open(BaseModel):
    model_config = ConfigDict(strict=True, protected_namespaces=())


class InferInput(_Open):
    """A tensor, or as `NAME.lod0`, `NAME.lod1` the offsets of one of its LoD levels."""

    name: str
    shape: Sizes
    datatype: Annotated[AnyDType, Field(json_schema_extra={"examples": ["FP32"]})]
    parameters: Parameters = None
    data: Annotated[Any, unread(Numbers | Number | None)] = None


class RequestedOutput(_Open):
    """With the parameter `with_lod`, the output's offsets follow it in the reply."""

    name: str
    parameters: Parameters = None


def _if_empty(value: Any) -> Any:
    return value if type(value) is list else plain(value)


class InferRequest(_Open):
    id: Annotated[str, Field(max_length=1024)] | None = None
    parameters: Parameters = Field(None, description="For an op, its attrs; a list as JSON text.")
    inputs: Annotated[list[InferInput], Field(fail_fast=True), BeforeValidator(_if_empty)]
    outputs: (
        Annotated[list[RequestedOutput], Field(fail_fast=True), BeforeValidator(_if_empty)] | None
    ) = None


class TensorMetadata(_Open):
    name: str
    datatype: str
    shape: list[int]


class InferOutput(TensorMetadata):
    parameters: dict[str, int] | None = None
    data: list[Number] | None = None


class InferReply(_Open):
    model_name: str
    model_version: str
    id: str | None = None
    outputs: list[InferOutput]


class ServerMetadata(_Open):
    name: str
    version: str
    extensions: list[str]


class ModelMetadata(_Open):
    name: str
    versions: list[str]
    platform: str
    inputs: list[TensorMetadata]
    outputs: list[TensorMetadata]


class IndexRequest(_Open):
    ready: bool = False


class IndexEntry(_Open):
    name: str
    version: str
    state: str
    reason: str


class LoadRequest(_Open):
    parameters: Parameters = None

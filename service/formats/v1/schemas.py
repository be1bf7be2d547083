"""The bodies of the /v1 routes, as pydantic models."""

from typing import Annotated, Any, Literal, NotRequired

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainValidator, SkipValidation
from typing_extensions import TypeAliasType, TypedDict

from ....models.document import FORMAT, GraphDocument, Name
from ....ops.validation import Strict, whole
from ..json.document import materialize
from ..validation import (
    AnyDType,
    Attrs,
    Dtype,
    Extent,
    JSONSchema,
    Number,
    Numbers,
    Sizes,
    data_as_stated,
    has,
    raw_json,
)

Whole = Annotated[Extent, BeforeValidator(whole)]
Names = Annotated[list[str], Field(fail_fast=True), BeforeValidator(materialize)]

MAX_LEVELS = 16

# Generators would take `oneOf` for a union of classes, and they pass over conditions.
_COMBINATIONS: JSONSchema = {
    "if": has("sequences"),
    "then": {
        "properties": {
            **{field: {"type": "null"} for field in ("data", "lod", "lengths")},
            "lod_level": {"minimum": 1, "maximum": MAX_LEVELS},
        },
        **data_as_stated("dtype"),
    },
    "else": {**has("data"), "not": has("lod", "lengths"), **data_as_stated("dtype")},
}


class TensorObject(Strict):
    """A tensor: `data`, with `lod` or `lengths` if it is ragged; or `sequences`."""

    model_config = ConfigDict(json_schema_extra=_COMBINATIONS)

    data: Annotated[Any, raw_json(Numbers | Number | None)] = Field(
        None, description="The rows of all sequences, end to end: nested, or flat with `shape`."
    )
    sequences: Annotated[Any, raw_json(Numbers | None)] = Field(
        None, description="A list of rows for each sequence, nested `lod_level` deep."
    )
    lod: Annotated[Any, raw_json(list[list[Extent]] | list[Extent] | None)] = Field(
        None, description="Offsets, outermost level first. One level may be written bare."
    )
    lengths: Annotated[Any, raw_json(list[list[Extent]] | list[Extent] | None)] = Field(
        None, description="The lengths of the sequences, in place of `lod`."
    )
    lod_level: Whole | None = Field(None, description="The number of LoD levels.")
    shape: Sizes | None = None
    dtype: AnyDType | None = Field(None, description="By default what the op or model takes.")


TensorForm = TypeAliasType("TensorForm", TensorObject | Numbers | Number)
Tensors = Annotated[
    dict[str, SkipValidation[TensorForm | None]],
    Field(description="Tensors by name. Null leaves one out."),
]


class OpRequest(Strict):
    inputs: dict[str, Annotated[Any, raw_json(list[TensorForm] | TensorForm | None)]]
    attrs: Attrs | None = None
    outputs: Names | None = Field(None, description="By default all that the op produces.")


class ModelRequest(Strict):
    inputs: Tensors
    outputs: Names | None = Field(None, description="By default all.")


class InlineGraph(GraphDocument):
    """A model as data, with its weights in any form that a tensor may take."""

    format: int = Field(FORMAT, ge=1, le=FORMAT)
    weights: dict[Name, TensorForm] = Field(default_factory=dict)  # type: ignore[assignment]


class ExportRequest(Strict):
    graph: Annotated[Any, PlainValidator(lambda graph: graph, json_schema_input_type=InlineGraph)]


class GraphRequest(ModelRequest, ExportRequest):
    pass


class ReplyTensor(BaseModel):
    """Any reply tensor is a valid request tensor."""

    dtype: Dtype
    shape: list[int]
    data: Numbers | Number | None = None
    lod: list[list[int]] | None = Field(None, description="Left out for a dense tensor.")
    sequences: Numbers | None = Field(None, description="For `data` with `?format=sequences`.")
    lod_level: int | None = None


class Outputs(BaseModel):
    outputs: dict[str, ReplyTensor]


class Failure(BaseModel):
    """OpenAI's own clients get `error` in their form: an object with `message` and `param`."""

    error: str = Field(description="What is wrong, and how to mend it.")
    field: str | None = Field(None, description="Where in the request, as in `inputs.x.lod`.")


class Health(BaseModel):
    status: Literal["ok"] = "ok"
    version: str
    backend: str


class OpInput(BaseModel):
    form: str = Field(description="The axes, then in braces the LoD levels that it may have.")
    dtypes: list[Dtype]
    reads_as_floats: bool = Field(description="Whether integers of no stated dtype become floats.")
    required: bool
    variadic: bool


class OpDescription(BaseModel):
    name: str
    domain: str
    description: str
    inputs: dict[str, OpInput]
    attrs: dict[str, dict[str, Any]] = Field(description="The JSON Schema of each.")
    required_attrs: list[str]
    outputs: list[str]
    example: dict[str, Any] | None = Field(description="A request to this op.")


class OpList(BaseModel):
    ops: list[OpDescription]


class OpenAIModel(BaseModel):
    id: str = Field(description="The model's name.")
    object: Literal["model"] = "model"
    created: int = Field(description="When the server started, in Unix seconds.")
    owned_by: str = "lodserve"


class TensorDescription(TypedDict):
    """A null in `shape` is a free size."""

    dtype: Dtype
    shape: list[int | None]
    lod_level: int
    optional: NotRequired[
        Annotated[str, Field(description="It may be left out; this input counts its sequences.")]
    ]


class ModelDescription(OpenAIModel):
    name: str
    ready: bool
    reason: str | None = Field(description="Why it is not loaded, or its last load failed.")
    digest: str | None = Field(description="A SHA-256 of the graph and weights that are served.")
    inputs: dict[str, TensorDescription]
    outputs: dict[str, TensorDescription]
    batches: bool = Field(description="Whether concurrent requests share a batch.")
    tasks: list[str] = Field(description="Which of embed, rerank, classify and tag it can do.")
    max_length: int | None = Field(description="The tokens of one text, special ones included.")
    labels: list[str]
    prompts: list[str] = Field(description="What `prompt_name` may be.")


class ModelList(BaseModel):
    models: list[ModelDescription]
    object: Literal["list"] = "list"
    data: list[OpenAIModel] = Field(description="Those that are ready, for OpenAI's clients.")

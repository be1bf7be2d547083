"""/v2: the Open Inference Protocol, with its binary tensor, repository and config extensions."""

from collections.abc import Callable
from typing import Any, TypeVar

from fastapi import APIRouter, Response
from starlette.datastructures import QueryParams

from .... import __version__
from ....models.model import Model
from ....ops.declaration import Op
from ....ops.errors import InputError, quote
from ....ops.registry import all_ops
from ...errors import NotFound, Unavailable
from ...formats.json.body import Body, ParseLimits
from ...formats.json.document import read_document
from ...formats.v2 import HEADER_LENGTH, schemas
from ...formats.v2.requests import V2Request
from ...formats.v2.responses import input_metadata, tensor_metadata, write_response
from ...formats.v2.schemas import VERSION
from ...formats.validation import Schema, validate
from ..access import check_writes
from ..context import Context, RequestContext
from ..responses import BINARY, json_response, sized_response, written_out
from .common import FAILURES, FILE, REFUSALS, json_body

Endpoint = TypeVar("Endpoint", bound=Callable[..., Any])

router = APIRouter(tags=["Open Inference Protocol"], responses=FAILURES)

_OP_PREFIX = "op:"  # no model's name has a colon


def _model_route(method: str, suffix: str, **options: Any) -> Callable[[Endpoint], Endpoint]:
    """Declare a route under a model, with and without a version."""

    def declare(endpoint: Endpoint) -> Endpoint:
        router.add_api_route(f"/v2/models/{{name}}{suffix}", endpoint, methods=[method], **options)
        versioned = f"/v2/models/{{name}}/versions/{VERSION}{suffix}"
        router.add_api_route(versioned, endpoint, methods=[method], include_in_schema=False)
        return endpoint

    return declare


@router.get("/v2/", include_in_schema=False)
@router.get("/v2")
async def server_metadata() -> schemas.ServerMetadata:
    extensions = ["binary_tensor_data", "model_configuration", "model_repository"]
    return schemas.ServerMetadata(name="lodserve", version=__version__, extensions=extensions)


@router.get("/v2/health/live")
async def server_live(context: Context) -> dict[str, bool]:
    context.service.backend.check_health()
    return {"live": True}


@router.get("/v2/health/ready")
async def server_ready(context: Context) -> dict[str, bool]:
    """Ready means that every model is, as in the protocol. `/health` asks only of the server."""
    context.service.backend.check_health()
    if not all(entry.served for entry in (await context.service.repository.loaded()).values()):
        raise Unavailable("a model has failed to load; /v1/models says which, and why")
    return {"live": True, "ready": True}


@_model_route("GET", "/ready")
async def model_ready(context: Context, name: str) -> dict[str, str | bool]:
    await _find(context, name)
    return {"name": name, "ready": True}


@_model_route("GET", "", response_model_exclude_none=True)
async def model_metadata(context: Context, name: str) -> schemas.ModelMetadata:
    model = await _find(context, name)
    if isinstance(model, Op):
        raise NotFound(f"{model.name} is an op, whose shapes are open: see /v1/ops/{model.name}")
    return schemas.ModelMetadata(
        name=name,
        versions=[VERSION],
        platform="lodserve",
        digest=str(context.digest),
        inputs=input_metadata(model.inputs),
        outputs=tensor_metadata(model.outputs),
    )


@_model_route("GET", "/config")
async def model_config(context: Context, name: str) -> dict[str, Any]:
    """The metadata in Triton's words. Packed rows have no batch axis, so `max_batch_size` is 0."""
    metadata = await model_metadata(context, name)
    config: dict[str, Any] = {"name": name, "platform": metadata.platform, "max_batch_size": 0}
    for key, tensors in (("input", metadata.inputs), ("output", metadata.outputs)):
        config[key] = [
            {"name": each.name, "data_type": f"TYPE_{each.datatype}", "dims": each.shape}
            | each.model_dump(include={"optional"}, exclude_none=True)
            for each in tensors
        ]
    return config


@_model_route(
    "POST",
    "/infer",
    response_model=schemas.InferReply,
    responses={200: {"content": FILE}, **REFUSALS},
    openapi_extra=json_body(schemas.InferRequest),
)
async def infer(context: Context, name: str) -> Response:
    """Run a model, or an op: as `op:NAME`, or by its bare name if no model has that."""
    target, service = await _find(context, name), context.service
    if context.scope["query_string"]:
        _check_query(context, target)
    stated = context.headers.get(HEADER_LENGTH)

    def read(body: Body, limits: ParseLimits) -> tuple[V2Request, dict[str, Any]]:
        request = V2Request(body, stated, limits)
        if isinstance(target, Op):
            return request, request.op_inputs(target)
        return request, request.model_inputs(target.inputs)

    request, inputs = await context.decode(read)
    names = request.output_names(target.outputs)
    if isinstance(target, Op):
        attrs = request.attrs(target.attrs.parameters)
        outputs = service.run_op(target, inputs, attrs, names, context.ticket)
    else:
        outputs = service.infer(target, inputs, names, context.ticket, name)
    text, binary = write_response(request.header, name, await context.compute(outputs))
    if not binary:
        return await json_response(context, text)
    buffers = await written_out(context, text)
    headers = {HEADER_LENGTH: str(sum(map(len, buffers)))}
    buffers += [array.data.cast("B") for array in binary if array.size]
    return sized_response(buffers, BINARY, headers)


@router.post("/v2/repository/index", openapi_extra=json_body(schemas.IndexRequest, required=False))
async def repository_index(context: Context) -> list[schemas.IndexEntry]:
    only_ready = (await _optional_body(context, schemas.IndexRequest)).ready
    return [
        schemas.IndexEntry(
            name=name,
            version=VERSION,
            state="READY" if entry.served else "UNAVAILABLE",
            reason=entry.reason or "",
        )
        for name, entry in (await context.service.repository.entries()).items()
        if entry.served or not only_ready
    ]


@router.post(
    "/v2/repository/models/{name}/load",
    openapi_extra=json_body(schemas.LoadRequest, required=False),
)
async def load_model(context: Context, name: str) -> dict[str, Any]:
    """Load or reload a model from disk. If that fails, the version before goes on serving."""
    check_writes(context)
    if parameters := (await _optional_body(context, schemas.LoadRequest)).parameters:
        problem = f"load takes no parameters, got {quote(list(parameters))}; PUT stores a graph"
        raise InputError(problem, "parameters")
    await context.service.repository.load(name)
    return {}


@router.post("/v2/repository/models/{name}/unload")
async def unload_model(context: Context, name: str) -> dict[str, Any]:
    """Stop serving a model, once the requests that have begun are answered. Its files stay."""
    check_writes(context)
    await context.service.repository.unload(name)
    return {}


async def _find(context: RequestContext, name: str) -> Model | Op:
    repository, op = context.service.repository, all_ops().get(name.removeprefix(_OP_PREFIX))
    # A model keeps its name while it is broken or unloaded, or its callers would get the op.
    if op and (name != op.name or not (await repository.find(name) or repository.has(name))):
        context.target = op.name
        return op
    return await context.model(name)


def _check_query(context: RequestContext, target: Model | Op) -> None:
    """Triton's clients pass parameters for gateways here, so only those meant for us are faults."""
    attrs = target.attrs.model.model_fields if isinstance(target, Op) else ()
    for name in QueryParams(context.scope["query_string"]):
        if name in attrs or name in ("attrs", "format", "lod", "outputs", "parameters"):
            raise InputError(f"/v2 reads nothing from the query, so not {quote(name)}", name)


async def _optional_body(context: RequestContext, schema: type[Schema]) -> Schema:
    return await context.decode(
        lambda body, limits: validate(schema, read_document(body, limits)[0] if body else {})
    )

"""/v1/graphs: a graph that comes with the request is run or exported, and nothing is kept."""

from fastapi import APIRouter

from ...models.model import Model
from ..batching import ModelJob
from ..codec.document import read_document
from ..codec.replies import write_outputs
from ..codec.requests import read_graph, read_inputs
from ..codec.source import Text
from ..exchange import Current, Reply, attachment
from ..schemas import ExportRequest, GraphRequest, validate
from .common import (
    FAILURES,
    ONNX_FILE,
    Domain,
    Mode,
    export,
    inference,
    json_body,
    read_query,
    wants_sequences,
)

router = APIRouter(tags=["graphs"], responses=FAILURES)


@router.post("/v1/graphs/infer", **inference(GraphRequest))
async def run_graph(exchange: Current) -> Reply:
    settings, backend = exchange.service.settings, exchange.service.backend
    by_sequence = wants_sequences(exchange)

    def read(body: Text) -> ModelJob:
        document, source = read_document(body, settings)
        request = validate(GraphRequest, document)
        # The optimiser folds constants, which would be work that no limit has seen.
        model = Model(read_graph(request.graph, source), backend, optimize=False)
        inputs = read_inputs(request.inputs, model.inputs, source)
        return ModelJob(model, inputs, request.outputs, exchange.service.estimator)

    job = await exchange.decode(read, slow=True)
    return Reply(write_outputs(await exchange.compute(job), by_sequence))


@router.post(
    "/v1/graphs/onnx",
    response_class=Reply,
    status_code=200,
    responses=ONNX_FILE,
    openapi_extra=json_body(ExportRequest),
)
async def export_graph(exchange: Current, mode: Mode = "functions", domain: Domain = None) -> Reply:
    read_query(exchange, "mode", "domain")

    def read(body: Text) -> bytes:
        document, source = read_document(body, exchange.service.settings)
        return export(read_graph(validate(ExportRequest, document).graph, source), mode, domain)

    return attachment(await exchange.decode(read, slow=True))

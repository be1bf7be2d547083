"""The routes about the server itself."""

from fastapi import APIRouter, Request
from fastapi.responses import JSONResponse, PlainTextResponse

from ... import __version__
from ..exchange import Current
from ..schemas import Health
from .common import FAILURES

router = APIRouter(tags=["operations"])


@router.head("/health", include_in_schema=False)
@router.get("/health")
async def health(exchange: Current) -> Health:
    """The server listens only once its models are loaded and its kernels warm."""
    return Health(version=__version__, backend=exchange.service.backend.name)


@router.get("/metrics", response_class=PlainTextResponse, responses=FAILURES)
def metrics(exchange: Current) -> PlainTextResponse:
    """Prometheus metrics."""
    text = exchange.service.metrics.render()
    return PlainTextResponse(text, media_type="text/plain; version=0.0.4")


@router.get("/openapi.json", include_in_schema=False)
def openapi(request: Request) -> JSONResponse:
    return JSONResponse(request.app.openapi())

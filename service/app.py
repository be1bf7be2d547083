"""Puts the FastAPI application together."""

import functools
from pathlib import Path

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.cors import CORSMiddleware
from fastapi.routing import APIRoute
from starlette.exceptions import HTTPException
from starlette.routing import Match

from .. import __version__
from ..ops.errors import InputError, quote, unknown
from ..ops.reference import Progress
from . import playground
from .codec.protocol import HEADER_LENGTH
from .exchange import Reply
from .gateway import Gateway
from .openapi import build_openapi
from .routes import graphs, models, operations, ops, v2
from .settings import Settings
from .state import Service

_ROUTERS = [each.router for each in (ops, models, graphs, v2, playground, operations)]
_ROUTES = [route for router in _ROUTERS for route in router.routes if isinstance(route, APIRoute)]
_DIRECT = (ops.run_op, models.infer, v2.infer)


def create_app(
    settings: Settings | None = None,
    *,
    progress: Progress | None = None,
    journal: Path | None = None,
) -> FastAPI:
    """The application, with its models loaded and its kernels warm.

    Args:
        settings: By default from the environment.
        progress: Called before each kernel that has to be compiled.
        journal: A file through which processes that serve one model folder tell each other of
            every load and unload.
    """
    service = Service(settings or Settings(), progress, journal)
    app = FastAPI(
        title="lodserve",
        version=__version__,
        summary="Ragged-sequence (LoD) ops and models, without padding.",
        openapi_url=None,  # FastAPI's own route would build the document on the event loop
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        exception_handlers={HTTPException: _no_route, RequestValidationError: _bad_parameter},
    )
    app.state.service = service
    for router in _ROUTERS:
        app.include_router(router)
    app.openapi = functools.cache(lambda: build_openapi(app, service.settings))  # type: ignore[method-assign]
    direct = [route for route in _ROUTES if route.endpoint in _DIRECT]
    app.state.gateway = Gateway(service, direct)
    app.add_middleware(app.state.gateway.around)
    if service.settings.cors_origin:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=service.settings.cors_origin,
            allow_methods=["*"],
            allow_headers=["*"],
            expose_headers=["Retry-After", "X-Request-Id", HEADER_LENGTH.decode()],
        )
    return app


async def _no_route(request: Request, error: HTTPException) -> Reply:
    path = request.scope["path"]
    if error.status_code != 405:
        known = dict.fromkeys(route.path for route in _ROUTES)
        problem = unknown("route", path, known) if error.status_code == 404 else error.detail
        return Reply.json({"error": problem}, error.status_code)
    matching = [route for route in _ROUTES if route.matches(request.scope)[0] is not Match.NONE]
    methods = ", ".join(sorted({method for route in matching for method in route.methods or ()}))
    problem = f"{quote(path)} takes {methods}, not {request.method}"
    return Reply.json({"error": problem}, 405, [(b"allow", methods.encode())])


async def _bad_parameter(request: Request, error: RequestValidationError) -> Reply:
    fault = error.errors()[0]
    name = str(fault["loc"][-1])
    wanted = fault["msg"].removeprefix("Input ")
    raise InputError(f"{name} {wanted}; got {quote(fault['input'])}", name)

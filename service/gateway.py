"""What every request passes through: its id, the API key, the error format, metrics and the log."""

import hmac
import itertools
import logging
import re
import secrets
import time
from collections.abc import Iterable

from fastapi.routing import APIRoute
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..ops.errors import LodserveError
from .errors import Overloaded, Refusal, Unauthorized, failure_body, status_of
from .exchange import SCOPE_KEY, Exchange, Reply
from .logs import log
from .state import Service

# Health checks, and pages that hold nothing but what is in the source.
OPEN_PATHS = frozenset(
    {"/", "/docs", "/openapi.json", "/health", "/v2/health/live", "/v2/health/ready"}
)
OPEN_PREFIX = "/static/"

_REQUEST_ID = re.compile(rb"[\w.:-]{1,64}")


class _Bug(Refusal):
    status = 500


class Gateway:
    """ASGI middleware. It calls the endpoints of `direct` routes itself.

    FastAPI's routing and dependencies cost as much as a small inference. A direct route is a
    POST whose endpoint takes only the `Exchange` and its path's parameters, and gives a `Reply`.
    """

    def __init__(self, app: ASGIApp, service: Service, direct: Iterable[APIRoute]) -> None:
        self._app, self._service, self._direct = app, service, list(direct)
        key = service.settings.api_key
        self._key = key and key.get_secret_value().strip().encode()
        self._id_prefix, self._serials = secrets.token_hex(4).encode(), itertools.count(1)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        began, service = time.perf_counter(), self._service
        exchange = scope[SCOPE_KEY] = Exchange(service, scope, receive)
        request_id = exchange.headers.get(b"x-request-id")
        if request_id is None or not _REQUEST_ID.fullmatch(request_id):
            request_id = b"%b-%d" % (self._id_prefix, next(self._serials))
        status, problem = 0, None

        def send_marked(message: Message):  # type: ignore[no-untyped-def]
            nonlocal status
            if not status:
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", request_id)]
            return send(message)

        path = scope["path"].removeprefix(scope.get("root_path", ""))
        try:
            if self._key is not None:
                self._check_key(exchange, path)
            for route in self._direct if scope["method"] == "POST" else ():
                if match := route.path_regex.match(path):
                    scope["route"] = route
                    reply = await route.endpoint(exchange, **match.groupdict())
                    await reply(scope, receive, send_marked)
                    break
            else:
                await self._app(scope, receive, send_marked)
        except Exception as error:
            failure = _as_failure(error, request_id.decode())
            problem = failure_body(failure)
            if not status:
                headers = failure.headers if isinstance(failure, Refusal) else ()
                await Reply.json(problem, status_of(failure), headers)(scope, receive, send_marked)
            # A traceback holds the request's tensors in a cycle until the collector comes.
            error.__traceback__ = failure = None  # type: ignore[assignment]
        finally:
            del scope[SCOPE_KEY]
            exchange.release()

        seconds = time.perf_counter() - began
        route_name = getattr(scope.get("route"), "path", "")
        service.metrics.count_request(route_name, exchange.target, status, seconds)
        if service.settings.access_log:
            log(
                logging.INFO,
                "request",
                request_id=request_id.decode(),
                method=scope["method"],
                path=path[:200],
                status=status,
                ms=round(1000 * seconds, 2),
                **(problem or {}),
            )

    def _check_key(self, exchange: Exchange, path: str) -> None:
        if path in OPEN_PATHS or path.startswith(OPEN_PREFIX):
            return
        scheme, _, token = exchange.headers.get(b"authorization", b"").partition(b" ")
        if scheme.lower() != b"bearer":
            raise Unauthorized("this server needs a key: send `Authorization: Bearer KEY`")
        if not hmac.compare_digest(token.strip(), self._key or b""):
            raise Unauthorized("the key is wrong")


def _as_failure(error: Exception, request_id: str) -> LodserveError:
    if isinstance(error, LodserveError):
        return error
    if isinstance(error, MemoryError):
        return Overloaded("the server has no memory for this request now; try again, or send less")
    log(logging.ERROR, "a request met a bug", error, request_id=request_id)
    return _Bug(f"the server met a bug; its log has the cause under the request id {request_id}")

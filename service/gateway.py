"""What every request passes through: its id, the API key, the error format, metrics and the log."""

import asyncio
import functools
import hmac
import itertools
import logging
import re
import secrets
import time
from collections.abc import Awaitable, Callable, Iterable
from typing import NamedTuple

from fastapi.routing import APIRoute
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..ops.errors import LodserveError
from .direct import Line, WholeRequest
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
_PLAIN_URL = re.compile(rb"[\w/.:?=&-]{1,200}")  # nothing to unquote


class _Bug(Refusal):
    status = 500


class Target(NamedTuple):
    """Where a request to a direct route goes."""

    scope: Scope
    endpoint: Callable[..., Awaitable[Reply]]
    parameters: dict[str, str]


class Gateway:
    """It calls the endpoints of `direct` routes itself.

    FastAPI's routing and dependencies cost as much as a small inference. A direct route is a
    POST whose endpoint takes only the `Exchange` and its path's parameters, and gives a `Reply`.
    """

    def __init__(self, service: Service, direct: Iterable[APIRoute]) -> None:
        self._service, self._direct = service, list(direct)
        key = service.settings.api_key
        self._key = key and key.get_secret_value().strip().encode()
        self._id_prefix, self._serials = secrets.token_hex(4).encode(), itertools.count(1)
        self.target = functools.lru_cache(256)(self._target_of_url)

    def around(self, app: ASGIApp) -> ASGIApp:
        """The gateway as ASGI middleware."""

        async def middleware(scope: Scope, receive: Receive, send: Send) -> None:
            if scope["type"] != "http":
                await app(scope, receive, send)
                return
            exchange = scope[SCOPE_KEY] = Exchange(
                self._service, scope, receive, dict(scope["headers"])
            )
            try:
                await self._serve(exchange, self._target_of(scope) or app, send)
            finally:
                del scope[SCOPE_KEY]

        return middleware

    def answer(self, request: WholeRequest, target: Target, line: Line) -> Awaitable[None]:
        """Serve a request that has come by no middleware."""
        exchange = Exchange(
            self._service, target.scope, line.receive, request.headers, request.body
        )
        return self._serve(exchange, target, line.send, line)

    def _target_of_url(self, url: bytes) -> Target | None:
        """None for a request that must come through the middleware."""
        path, _, query = url.partition(b"?")
        if self._service.settings.cors_origin or not _PLAIN_URL.fullmatch(url):
            return None
        return self._target_of(
            {"method": "POST", "http_version": "1.1", "path": path.decode(), "query_string": query}
        )

    def _target_of(self, scope: Scope) -> Target | None:
        for route in self._direct if scope["method"] == "POST" else ():
            if match := route.path_regex.match(_path_of(scope)):
                scope["route"] = route
                return Target(scope, route.endpoint, match.groupdict())
        return None

    async def _serve(
        self, exchange: Exchange, target: Target | ASGIApp, send: Send, line: Line | None = None
    ) -> None:
        began, service, scope = time.perf_counter(), self._service, exchange.scope
        request_id = exchange.headers.get(b"x-request-id")
        if request_id is None or not _REQUEST_ID.fullmatch(request_id):
            request_id = b"%b-%d" % (self._id_prefix, next(self._serials))
        mark, status, problem = (b"x-request-id", request_id), 0, None

        def send_marked(message: Message) -> Awaitable[None]:
            nonlocal status
            if not status:
                status = message["status"]
                message["headers"] = [*message["headers"], mark]
            return send(message)

        try:
            if self._key is not None:
                self._check_key(exchange, _path_of(scope))
            if not isinstance(target, Target):
                await target(scope, exchange.receive, send_marked)
            elif (reply := await target.endpoint(exchange, **target.parameters)).is_whole and line:
                # A write cools the caches, so the others of this turn are worked out first.
                await asyncio.sleep(0)
                status = reply.status_code
                line.send_whole(status, (*reply.raw_headers, mark), reply.first_chunk)
            else:
                await reply.send(exchange, send_marked)
        except Exception as error:
            failure = _as_failure(error, request_id.decode())
            problem = failure_body(failure)
            if not status:
                headers = failure.headers if isinstance(failure, Refusal) else ()
                reply = Reply.json(problem, status_of(failure), headers)
                if line:  # under overload most replies are these, so they too take one write
                    status = reply.status_code
                    line.send_whole(status, (*reply.raw_headers, mark), reply.first_chunk)
                else:
                    await reply.send(exchange, send_marked)
            # A traceback holds the request's tensors in a cycle until the collector comes.
            error.__traceback__ = failure = None  # type: ignore[assignment]
        finally:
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
                path=_path_of(scope)[:200],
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


def _path_of(scope: Scope) -> str:
    path: str = scope["path"]
    return path.removeprefix(scope.get("root_path", ""))


def _as_failure(error: Exception, request_id: str) -> LodserveError:
    if isinstance(error, LodserveError):
        return error
    if isinstance(error, MemoryError):
        return Overloaded("the server has no memory for this request now; try again, or send less")
    log(logging.ERROR, "a request met a bug", error, request_id=request_id)
    return _Bug(f"the server met a bug; its log has the cause under the request id {request_id}")

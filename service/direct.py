"""A shorter way for the commonest request: a small POST that has arrived whole.

Uvicorn's cycle and FastAPI's layers cost such a request more than its inference does.
"""

import asyncio
from functools import partial
from types import SimpleNamespace
from typing import Any, NamedTuple

import httptools
from starlette.types import Message
from uvicorn.protocols.http.flow_control import FlowControl
from uvicorn.protocols.http.httptools_impl import STATUS_LINE

from .exchange import Headers

MOST_BYTES = 1 << 16

_END = object()


class WholeRequest(NamedTuple):
    url: bytes
    headers: dict[bytes, bytes]
    body: bytes


class WholeRequestParser:
    """Attributes: `may_follow` tells whether the rest of the last request is worth waiting for."""

    def __init__(self) -> None:
        self._events: list[Any] = []
        self._headers: dict[bytes, bytes] = {}
        self.may_follow = False
        # With callbacks that are built in, the parser runs no Python.
        self._callbacks = SimpleNamespace(
            on_url=self._events.append,
            on_header=self._headers.__setitem__,
            on_body=self._events.append,
            on_message_complete=partial(self._events.append, _END),
        )
        self._parser = httptools.HttpRequestParser(self._callbacks)

    def parse(self, data: bytes) -> WholeRequest | None:
        """The request, if `data` is exactly one POST with nothing unusual about it."""
        try:
            self._parser.feed_data(data)
            events = self._events.copy()
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            events = []
        headers = {name.lower(): value.rstrip() for name, value in self._headers.items()}
        self._events.clear()
        self._headers.clear()
        is_usual = (
            b"expect" not in headers
            and headers.get(b"connection", b"keep-alive").lower() == b"keep-alive"
        )
        if is_usual and len(events) == 3 and events[2] is _END:
            url, body, _ = events
            is_all = data.find(b"\r\n\r\n") + 4 + len(body) == len(data)
            if is_all and data.startswith(b" HTTP/1.1\r\n", len(b"POST ") + len(url)):
                return WholeRequest(url, headers, body)
        is_begun = is_usual and bool(events) and _END not in events
        length = headers.get(b"content-length", b"")[:20]
        self.may_follow = is_begun and length.isdigit() and int(length) < MOST_BYTES
        self._parser = httptools.HttpRequestParser(self._callbacks)
        return None


class Line:
    """What an answer to one such request needs of its connection."""

    __slots__ = ("_chunked", "_flow", "_gone", "_state", "_transport", "is_done", "is_last")

    def __init__(self, transport: asyncio.Transport, flow: FlowControl, server_state: Any) -> None:
        self._transport, self._flow, self._state = transport, flow, server_state
        self._gone: asyncio.Event | None = None
        self.is_done = self.is_last = self._chunked = False

    def send_whole(self, status: int, headers: Headers, body: bytes) -> None:
        if not self._transport.is_closing():
            self._transport.write(self._head(status, headers) + body)
        self.is_done = True

    async def send(self, message: Message) -> None:
        """ASGI's, for a reply that comes in pieces."""
        if self._flow.write_paused and not self._transport.is_closing():
            await self._flow.drain()
        if message["type"] == "http.response.start":
            headers = message["headers"]
            self._chunked = b"content-length" not in dict(headers)
            framing = [(b"transfer-encoding", b"chunked")] * self._chunked
            data = self._head(message["status"], [*headers, *framing])
        else:
            data, self.is_done = message["body"], not message["more_body"]
            if self._chunked:
                data = b"%x\r\n%b\r\n" % (len(data), data) if data else b""
                data += b"0\r\n\r\n" * self.is_done
        if not self._transport.is_closing():
            self._transport.write(data)

    async def receive(self) -> Message:
        """ASGI's. The body is in already, so it can only tell that the client has gone."""
        if not self._transport.is_closing():
            self._gone = self._gone or asyncio.Event()
            await self._gone.wait()
        return {"type": "http.disconnect"}

    def hang_up(self) -> None:
        if self._gone:
            self._gone.set()

    def _head(self, status: int, headers: Headers) -> bytes:
        """Every header is our own, or has been checked."""
        lines = b"\r\n".join(map(b": ".join, (*self._state.default_headers, *headers)))
        closing = b"connection: close\r\n" if self.is_last else b""
        return b"%b%b\r\n%b\r\n" % (STATUS_LINE[status], lines, closing)

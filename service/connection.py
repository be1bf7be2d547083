"""One client's connection: uvicorn's, with what it lacks for clients that are not well behaved."""

import asyncio
from typing import Any

import httptools
import orjson
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from .exchange import HOLD_WRITE_KEY, WHOLE_BODY_KEY

MAX_HEAD_BYTES = 1 << 16

_LAST_CALL_SECONDS = 1


class _JoiningTransport:
    """Can send two writes as one. Uvicorn writes a reply's head and its body apart, and each
    write costs about as much as a small inference."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._holding, self._held = False, b""
        self.close, self.is_closing = transport.close, transport.is_closing

    def hold_next_write(self) -> None:
        self._holding = True

    def write(self, data: bytes) -> None:
        if self._holding:
            self._holding, self._held = False, data
        else:
            self._transport.write(self._held + data)
            self._held = b""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)


class Connection(HttpToolsProtocol):
    """Bounds a request's head, declines upgrades, refuses in our format, and closes gently."""

    _head_bytes = 0
    _closing = False

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.transport = self._joining = _JoiningTransport(transport)  # type: ignore[assignment]
        self._close_unless_asked(self.timeout_keep_alive)

    def data_received(self, data: bytes) -> None:
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserError as error:
            self._refuse(400, f"the request is not valid HTTP/1.1: {error}")
            return
        except httptools.HttpParserUpgrade as upgrade:
            self._decline_upgrade(data[upgrade.args[0] :])
            return
        if (cycle := self.cycle) and not cycle.response_complete:
            # Only a whole head stops the clock that closes an idle connection.
            self._unset_keepalive_if_required()
            cycle.scope[WHOLE_BODY_KEY] = not cycle.more_body  # type: ignore[literal-required]
            cycle.scope[HOLD_WRITE_KEY] = self._joining.hold_next_write  # type: ignore[literal-required]
            if self._closing:
                self.shutdown()
        if not self.scope or "method" in self.scope:
            self._head_bytes = 0
        elif self._head_bytes > MAX_HEAD_BYTES:
            self._refuse(413, f"the URL and headers are over {MAX_HEAD_BYTES:,} bytes")
        else:
            self._head_bytes += len(data)

    def shutdown(self) -> None:
        """Make the next reply the last. Uvicorn would hang up on a request that is on its way."""
        self._closing, self.timeout_keep_alive = True, _LAST_CALL_SECONDS
        if not self.cycle or self.cycle.response_complete:
            self._close_unless_asked(_LAST_CALL_SECONDS)
        elif not self.cycle.response_started:
            self.cycle.keep_alive = False

    def timeout_keep_alive_handler(self) -> None:
        # Timers run before sockets are read, so on a busy loop a request may be waiting unseen.
        self.timeout_keep_alive_task = self.loop.call_later(0.01, self.transport.close)

    def _close_unless_asked(self, seconds: float) -> None:
        self._unset_keepalive_if_required()
        self.timeout_keep_alive_task = self.loop.call_later(
            seconds, self.timeout_keep_alive_handler
        )

    def _should_upgrade(self) -> bool:
        """Keeps uvicorn from starting a request whose body the parser is about to skip."""
        return True

    def _decline_upgrade(self, rest: bytes) -> None:
        """Parse the request again without its offer. Java's client offers HTTP/2 on every POST."""
        method, version = self.parser.get_method(), self.parser.get_http_version().encode()
        if method == b"CONNECT":
            self._refuse(400, "this server is no proxy")
            return
        lines = [b"%b: %b\r\n" % header for header in self.headers if header[0] != b"upgrade"]
        head = b"%b %b HTTP/%b\r\n%b\r\n" % (method, self.url, version, b"".join(lines))
        self.parser = httptools.HttpRequestParser(self)
        self.data_received(head + rest)

    def _refuse(self, status: int, problem: str) -> None:
        body = orjson.dumps({"error": problem})
        headers = b"content-type: application/json\r\nconnection: close\r\ncontent-length: %d\r\n"
        self.transport.write(b"%b%b\r\n%b" % (STATUS_LINE[status], headers % len(body), body))
        self.transport.close()

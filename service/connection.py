"""One client's connection: uvicorn's, with what it lacks for clients that are not well behaved."""

import asyncio
import math

import httptools
import orjson
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from .direct import MOST_BYTES, Line, WholeRequest, WholeRequestParser
from .gateway import Gateway, Target

MAX_HEAD_BYTES = 1 << 16

_LAST_CALL_SECONDS = 1
_BODY_FOLLOWS_SECONDS = 0.005  # many clients write a request's head and its body apart


class Connection(HttpToolsProtocol):
    """Bounds a request's head, declines upgrades, refuses in our format, and closes gently.

    A small inference request that arrives whole goes straight to the gateway, on a `Line`.
    """

    _head_bytes = 0
    _closing = False
    _mid_request = False  # uvicorn's parser has the start of a request, so it must get the rest
    _idle_since = -math.inf
    _line: Line | None = None
    _pipelined = b""  # what came while a request was on its line
    _begun: tuple[bytes, asyncio.TimerHandle] | None = None  # a request that may yet become whole

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._gateway: Gateway = self.config.app.state.gateway  # type: ignore[union-attr]
        self._whole = WholeRequestParser()
        self._close_unless_asked(self.timeout_keep_alive)

    def connection_lost(self, error: Exception | None) -> None:
        super().connection_lost(error)
        self._stop_waiting()
        if self._line:
            self._line.hang_up()

    def data_received(self, data: bytes) -> None:
        if self._line:
            self._pipelined += data
            self.flow.pause_reading()
            return
        if has_waited := self._begun is not None:
            data = self._stop_waiting() + data
        is_busy = self._mid_request or (self.cycle and not self.cycle.response_complete)
        is_held_up = is_busy or self._closing or self.flow.write_paused
        if is_held_up or len(data) > MOST_BYTES or not data.startswith(b"POST /v"):
            self._feed_uvicorn(data)
        elif (request := self._whole.parse(data)) and (to := self._gateway.target(request.url)):
            self._line = Line(self.transport, self.flow, self.server_state)
            self._task = self.loop.create_task(self._answer(request, to, self._line))
            self.tasks.add(self._task)
        elif request is None and self._whole.may_follow and not has_waited:
            timer = self.loop.call_later(
                _BODY_FOLLOWS_SECONDS, lambda: self._feed_uvicorn(self._stop_waiting())
            )
            self._begun, self._idle_since = (data, timer), self.loop.time()
        else:
            self._feed_uvicorn(data)

    async def _answer(self, request: WholeRequest, target: Target, line: Line) -> None:
        try:
            await self._gateway.answer(request, target, line)
        finally:
            self.tasks.discard(self._task)
            self._line, self._idle_since = None, self.loop.time()
            if line.is_last or not line.is_done:
                self.transport.close()
            elif self._pipelined and not self.transport.is_closing():
                pipelined, self._pipelined = self._pipelined, b""
                self.flow.resume_reading()
                self.data_received(pipelined)

    def _stop_waiting(self) -> bytes:
        if self._begun is None:
            return b""
        (data, timer), self._begun = self._begun, None
        timer.cancel()
        return data

    def on_message_begin(self) -> None:
        self._mid_request = True
        super().on_message_begin()

    def on_message_complete(self) -> None:
        self._mid_request = False
        super().on_message_complete()

    def _feed_uvicorn(self, data: bytes) -> None:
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
        if self._line:
            self._line.is_last = True
        elif not self.cycle or self.cycle.response_complete:
            self._close_unless_asked(_LAST_CALL_SECONDS)
        elif not self.cycle.response_started:
            self.cycle.keep_alive = False

    def timeout_keep_alive_handler(self) -> None:
        # Timers run before sockets are read, so on a busy loop a request may be waiting unseen.
        self.timeout_keep_alive_task = self.loop.call_later(0.01, self._close_if_idle)

    def _close_if_idle(self) -> None:
        # A request on a line leaves the clock running, since setting it again takes time.
        idle = 0 if self._line else self.loop.time() - self._idle_since
        if idle < self.timeout_keep_alive:
            self._close_unless_asked(self.timeout_keep_alive - idle)
        else:
            self.transport.close()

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
        self._feed_uvicorn(head + rest)

    def _refuse(self, status: int, problem: str) -> None:
        body = orjson.dumps({"error": problem})
        headers = b"content-type: application/json\r\nconnection: close\r\ncontent-length: %d\r\n"
        self.transport.write(b"%b%b\r\n%b" % (STATUS_LINE[status], headers % len(body), body))
        self.transport.close()

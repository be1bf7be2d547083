"""An HTTP client that sends ready-made bytes, so that it costs far less than the server does."""

import asyncio
import contextlib
import http.client
import threading
import time
from collections.abc import Awaitable, Callable, Iterator
from typing import NamedTuple

import httptools

HOST = "127.0.0.1"


class Response(NamedTuple):
    status: int
    headers: dict[bytes, bytes]
    body: bytes
    seconds: float


def post(path: str, body: bytes, **headers: object) -> bytes:
    """A request as it goes on the wire. In a header's name `_` stands for `-`."""
    headers = {"host": HOST, "content_type": "application/json"} | headers
    headers.setdefault("content_length", len(body))
    lines = [f"{k.replace('_', '-')}: {v}\r\n" for k, v in headers.items() if v is not None]
    return f"POST {path} HTTP/1.1\r\n{''.join(lines)}\r\n".encode() + body


class Connection(asyncio.Protocol):
    """A kept-alive connection with one request at a time. `reusable` says if it takes another."""

    reusable = True

    @classmethod
    async def open(cls, port: int) -> "Connection":
        return (await asyncio.get_running_loop().create_connection(cls, HOST, port))[1]

    def send(self, request: bytes) -> Awaitable[Response]:
        if not self.reusable:
            raise ConnectionError("the server has closed the connection")
        self._reply = asyncio.get_running_loop().create_future()
        self._headers, self._chunks, self._began = {}, [], time.perf_counter()
        self._transport.write(request)
        return self._reply

    def close(self) -> None:
        self._transport.abort()

    def connection_made(self, transport: asyncio.Transport) -> None:
        self._transport, self._reply = transport, None
        self._parser = httptools.HttpResponseParser(self)

    def connection_lost(self, error: Exception | None) -> None:
        self.reusable = False
        if self._reply and not self._reply.done():
            self._reply.set_exception(ConnectionError("the server hung up without a reply"))

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers[name.lower()] = value

    def on_body(self, chunk: bytes) -> None:
        self._chunks.append(chunk)

    def on_message_complete(self) -> None:
        self.reusable = self._parser.should_keep_alive()
        status, seconds = self._parser.get_status_code(), time.perf_counter() - self._began
        self._reply.set_result(Response(status, self._headers, b"".join(self._chunks), seconds))


async def send_once(port: int, request: bytes) -> Response:
    with contextlib.closing(await Connection.open(port)) as connection:
        return await connection.send(request)


async def with_clients(
    port: int, count: int, client: Callable[[Connection], Awaitable[None]]
) -> None:
    """Connect `count` times, then run `client` on all the connections at once."""
    connections = [await Connection.open(port) for _ in range(count)]
    try:
        await asyncio.gather(*map(client, connections))
    finally:
        for connection in connections:
            connection.close()


async def saturate(
    port: int, requests: list[bytes], clients: int, seconds: float
) -> tuple[float, list[float]]:
    """Keep `clients` busy with `requests` in turn. Gives the replies a second, and latencies."""
    latencies: list[float] = []
    began, sent = 0.0, 0

    async def client(connection: Connection) -> None:
        nonlocal began, sent
        began = began or time.perf_counter()
        while time.perf_counter() < began + seconds:
            sent += 1
            response = await connection.send(requests[sent % len(requests)])
            if response.status != 200:
                raise RuntimeError(f"the server answered {response.status}: {response.body[:300]}")
            latencies.append(response.seconds)

    await with_clients(port, clients, client)
    return len(latencies) / (time.perf_counter() - began), latencies


@contextlib.contextmanager
def probing_health(port: int) -> Iterator[list[float]]:
    """Ask for /health all through the block, as a kubelet does: on a new connection each time.

    The list fills with the seconds that each answer took; a failure counts as infinity.
    """
    delays: list[float] = []
    over = threading.Event()

    def probe() -> None:
        while not (delays and over.wait(0.02)):
            began = time.perf_counter()
            try:
                with contextlib.closing(http.client.HTTPConnection(HOST, port, timeout=30)) as link:
                    link.request("GET", "/health")
                    healthy = link.getresponse().status == 200
            except OSError:
                healthy = False
            delays.append(time.perf_counter() - began if healthy else float("inf"))

    prober = threading.Thread(target=probe)
    prober.start()
    try:
        yield delays
    finally:
        over.set()
        prober.join()

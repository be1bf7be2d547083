"""Runs the application on uvicorn, and stops it without losing a request."""

import asyncio
import contextlib
import gc
import logging
import signal
import socket
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FrameType
from typing import Any

import rich.console
import rich.progress
import uvicorn

from ..ops.errors import InputError
from ..ops.reference import Progress
from .app import create_app
from .connection import Connection
from .logs import log
from .settings import Settings, spell

_KEEP_ALIVE_SECONDS = 75  # longer than the 60 of common load balancers, which must close first


def run_server(
    settings: Settings,
    listener: socket.socket,
    on_ready: Callable[[], object],
    journal: Path | None = None,
) -> None:
    """Serve in this process until SIGTERM or SIGINT."""
    with _compile_progress() as progress:
        app = create_app(settings, progress=progress, journal=journal)
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        http=Connection,
        ws="none",
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=settings.shutdown_timeout,  # type: ignore[arg-type]
    )
    try:
        listener.listen(config.backlog)
    except OSError as error:
        problem = f"cannot listen on port {settings.port}: {error.strerror}"
        raise InputError(f"{problem}; set {spell('port')}") from None
    listener.setblocking(False)
    _allow_many_connections()
    gc.freeze()  # what is loaded by now stays, so the collector need not walk it again
    sys.setswitchinterval(0.001)  # the event loop gets the GIL back from a busy thread sooner
    _Server(config, listener, on_ready).run()


class _Server(uvicorn.Server):
    def __init__(
        self, config: uvicorn.Config, listener: socket.socket, on_ready: Callable[[], object]
    ) -> None:
        super().__init__(config)
        self._listener, self._on_ready = listener, on_ready
        self._connecting: set[asyncio.Task[Any]] = set()

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        self.config.http_protocol_class = self._connection_and_those_behind  # type: ignore[assignment]
        await super().startup([self._listener])
        self._on_ready()

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """As uvicorn's, but the signal is not raised again: a clean stop exits with 0."""
        self.force_exit = self.should_exit and sig == signal.SIGINT
        self.should_exit = True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        log(logging.INFO, "stopping: answering the requests in flight")
        self._accept_all()  # closing the port would reset those who have connected already
        for server in self.servers:
            server.close()
        await asyncio.gather(asyncio.sleep(0), *self._connecting, return_exceptions=True)
        await super().shutdown([self._listener])

    def _connection(self) -> Connection:
        return Connection(self.config, self.server_state, self.lifespan.state)

    def _connection_and_those_behind(self, **_: Any) -> Connection:
        """libuv accepts one a turn, so under load a health check would wait out a long line."""
        asyncio.get_running_loop().call_soon(self._accept_all)
        return self._connection()

    def _accept_all(self) -> None:
        loop = asyncio.get_running_loop()
        with contextlib.suppress(OSError):  # there are no more, or no file descriptors for them
            for _ in range(self.config.backlog):
                client = self._listener.accept()[0]
                task = loop.create_task(loop.connect_accepted_socket(self._connection, client))
                self._connecting.add(task)
                task.add_done_callback(self._connecting.discard)


def _allow_many_connections() -> None:
    """At the usual 1,024 open files, a crowd of idle clients would lock health checks out."""
    if sys.platform == "linux":
        import resource

        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        with contextlib.suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


@contextlib.contextmanager
def _compile_progress() -> Iterator[Progress]:
    """A bar on a terminal and a line a kernel elsewhere; nothing if the cache is warm."""
    bar = rich.progress.Progress(console=rich.console.Console(stderr=True), transient=True)
    task, announced = bar.add_task(""), False

    def progress(kernel: str, done: int, total: int) -> None:
        nonlocal announced
        if not announced:
            announced = True
            log(logging.INFO, "compiling the kernels for this machine; later starts will be quick")
        if sys.stderr.isatty():
            bar.start()
            bar.update(task, description=f"compiling {kernel}", completed=done, total=total)
        else:
            log(logging.INFO, f"compiling {kernel} ({done + 1} of {total})")

    try:
        yield progress
    finally:
        if bar.live.is_started:
            bar.stop()

"""Runs the application on uvicorn, and stops it without losing a request."""

import asyncio
import contextlib
import gc
import logging
import select
import signal
import socket
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FrameType

import rich.console
import rich.progress
import uvicorn

from ..ops.errors import InputError
from ..ops.reference import Progress
from .app import create_app
from .connection import Connection
from .logs import log
from .settings import Settings

_KEEP_ALIVE_SECONDS = 75  # longer than the 60 of common load balancers, which must close first
_LAST_ACCEPT_SECONDS = 2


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
        raise InputError(f"cannot listen on port {settings.port}: {error.strerror}") from None
    gc.freeze()  # what is loaded by now stays, so the collector need not walk it again
    sys.setswitchinterval(0.001)  # the event loop gets the GIL back from a busy thread sooner
    _Server(config, on_ready).run([listener])


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, on_ready: Callable[[], object]) -> None:
        super().__init__(config)
        self._on_ready = on_ready

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self._on_ready()

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """As uvicorn's, but the signal is not raised again: a clean stop exits with 0."""
        self.force_exit = self.should_exit and sig == signal.SIGINT
        self.should_exit = True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Before uvicorn closes the port, accept those who have connected already."""
        log(logging.INFO, "stopping: answering the requests in flight")
        deadline = time.monotonic() + _LAST_ACCEPT_SECONDS
        while select.select(sockets or [], [], [], 0)[0] and time.monotonic() < deadline:
            await asyncio.sleep(0)
        for server in self.servers:
            server.close()
        await asyncio.sleep(0.01)  # for the last of them to be registered
        await super().shutdown(sockets)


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

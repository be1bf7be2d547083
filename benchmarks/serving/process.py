"""Starts a server on a free loopback port, reads its memory, and stops it. Linux only."""

import contextlib
import http.client
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from .client import HOST

PORT = "{port}"  # in a command, stands for the port

_START_SECONDS = 900  # a first start compiles the kernels


@dataclass
class Server:
    process: subprocess.Popen
    port: int
    ready_seconds: float

    def memory(self, field: str = "VmRSS") -> int:
        """In bytes: resident now, at its peak (VmHWM), or mapped (VmSize)."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return 1024 * int(re.search(rf"{field}:\s*(\d+)", status)[1])


@contextlib.contextmanager
def running(
    command: Sequence[object], health: str = "/health", env: Mapping[str, str] | None = None
) -> Iterator[Server]:
    """The server, from the moment that it answers `health`."""
    with socket.create_server((HOST, 0)) as free:
        port = free.getsockname()[1]
    # Our own settings are left out, so that every limit is at its default.
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("LODSERVE_MAX_")}
    with tempfile.TemporaryFile() as log:
        began = time.perf_counter()
        process = subprocess.Popen(
            [str(word).replace(PORT, str(port)) for word in command],
            env=inherited | dict(env or {}),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        try:
            while not _answers(port, health):
                if process.poll() is not None or time.perf_counter() > began + _START_SECONDS:
                    log.seek(0)
                    sys.exit(f"{command[0]} did not start:\n{log.read()[-3000:].decode()}")
                time.sleep(0.02)
            yield Server(process, port, time.perf_counter() - began)
        finally:
            process.terminate()
            try:
                process.wait(40)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)


def lodserve(*arguments: object, env: Mapping[str, str] | None = None):
    """`with lodserve("--workers", 2) as server:`"""
    serve = sys.executable, "-m", "lodserve.service", "serve", "--host", HOST, "--port", PORT
    return running([*serve, *arguments], env=env)


def _answers(port: int, path: str) -> bool:
    with contextlib.closing(http.client.HTTPConnection(HOST, port, timeout=10)) as connection:
        try:
            connection.request("GET", path)
            return connection.getresponse().status == 200
        except OSError:
            return False

"""The real server, in a process of its own on a free loopback port."""

import json
import os
import re
import signal
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager
from http.client import HTTPConnection

import httpx
import numpy as np
import psutil

from lodserve import LoDTensor

COMMAND = [sys.executable, "-m", "lodserve.service"]
FIRST_START_SECONDS = 900  # it may have to compile the kernels


class Server:
    """A running `lodserve serve`: its `url`, an httpx `client`, its `process` and its `log`."""

    def __init__(self, *arguments, env=None, **popen_options):
        self.process = subprocess.Popen(
            [*COMMAND, "serve", "--port", "0", *map(str, arguments)],
            env=os.environ | (env or {}),
            stdin=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            **popen_options,
        )
        self.log, self.url = [], None
        started = threading.Event()
        self._reader = threading.Thread(target=self._read_log, args=[started], daemon=True)
        self._reader.start()
        started.wait(FIRST_START_SECONDS)
        if self.url is None:
            self.process.kill()
            raise RuntimeError("the server did not start:\n" + "".join(self.log))
        self.port = httpx.URL(self.url).port
        # When httpx trims its pool, it may close a connection that another thread has just taken.
        untrimmed = httpx.Limits(max_keepalive_connections=None, keepalive_expiry=None)
        self.client = httpx.Client(base_url=self.url, timeout=60, trust_env=False, limits=untrimmed)

    def post(self, path, body, **options):
        """Send bytes as they are, and anything else as JSON with bare NaN allowed."""
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        return self.client.post(path, content=content, **options)

    def together(self, model, bodies):
        """Send the bodies while the server is stopped. Gives the replies, and the runs it took."""
        before = self.metric("lodserve_batch_requests_count", model=model)
        with ExitStack() as stack:
            connections = [HTTPConnection("127.0.0.1", self.port, timeout=60) for _ in bodies]
            for connection in connections:
                stack.callback(connection.close)
                connection.request("GET", "/health")
                connection.getresponse().read()
            self.process.send_signal(signal.SIGSTOP)
            os.waitpid(self.process.pid, os.WUNTRACED)
            for connection, body in zip(connections, bodies, strict=True):
                connection.request("POST", f"/v1/models/{model}/infer", json.dumps(body))
            self.process.send_signal(signal.SIGCONT)
            replies = [connection.getresponse() for connection in connections]
            replies = [httpx.Response(each.status, content=each.read()) for each in replies]
        return replies, self.metric("lodserve_batch_requests_count", model=model) - before

    def metric(self, name, **labels):
        """The sum of the series called `name` that have these labels."""
        lines = self.client.get("/metrics").text.splitlines()
        return sum(
            float(line.rpartition(" ")[2])
            for line in lines
            if re.match(rf"{name}[ {{]", line)
            and all(f'{key}="{value}"' in line for key, value in labels.items())
        )

    def stop(self):
        """Send SIGTERM, and give the exit code."""
        self.client.close()
        self.process.terminate()
        try:
            return self.process.wait(60)
        finally:
            self.process.kill()
            self._reader.join(10)

    def _read_log(self, started):
        with self.process.stderr as lines:
            for line in lines:
                self.log.append(line)
                if not self.url and (ready := re.search(r"ready on (http://[\d.:]+)", line)):
                    self.url = ready[1]
                    started.set()
        started.set()


@contextmanager
def serving(*arguments, **options):
    """`with serving("name=path", "--max-queue", 4) as server: ...`"""
    server = Server(*arguments, **options)
    try:
        yield server
    finally:
        server.stop()


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def outputs_of(response):
    """The tensors in a successful reply, which must be strict JSON."""
    assert response.status_code == 200, response.text

    def refuse(token):
        raise AssertionError(f"the reply holds a bare {token}")

    return {
        name: LoDTensor(
            np.array(each["data"], each["dtype"]).reshape(each["shape"]), each.get("lod")
        )
        for name, each in json.loads(response.content, parse_constant=refuse)["outputs"].items()
    }


def as_request(tensors):
    """LoDTensors by name, as the body of a model's infer route."""
    return {
        "inputs": {
            name: {"dtype": each.dtype.name, "shape": each.shape, "data": each.data.tolist()}
            | ({"lod": each.lod} if each.lod else {})
            for name, each in tensors.items()
        }
    }

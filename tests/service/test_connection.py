"""HTTP itself, as clients other than httpx speak it."""

import http.client
import json
import signal
import socket
import urllib.error
import urllib.request
from contextlib import ExitStack, closing, suppress

import pytest

from support.server import serving

SQUARE = "/v1/ops/square"
BODY = b'{"inputs": {"x": [3]}}'


def connect(server):
    return closing(http.client.HTTPConnection("127.0.0.1", server.port, timeout=60))


def squared(connection, **headers):
    connection.request("POST", SQUARE, BODY, headers)
    reply = connection.getresponse()
    assert json.load(reply)["outputs"]["out"]["data"] == [9]
    return reply


def test_an_offer_of_http2_is_declined_and_the_body_is_read(plain_server):
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAE"}
    with connect(plain_server) as connection:
        for _ in range(2):
            assert not squared(connection, **offer).will_close


@pytest.mark.parametrize(
    ("sent", "status", "cause"),
    [
        (b"\x16\x03\x01 as TLS begins", 400, "not valid HTTP"),
        (b"POST /v1/ops/square HTTP/1.1\r\ncontent-length: -1\r\n\r\n", 400, "Content-Length"),
        (b"CONNECT 127.0.0.1:1 HTTP/1.1\r\n\r\n", 400, "no proxy"),
        (b"GET /health HTTP/1.1\r\ncookie: " + b"a" * 600_000, 413, "headers are over"),
    ],
    ids=["tls", "length", "connect", "endless header"],
)
def test_what_is_not_a_request_is_refused_in_our_format(plain_server, sent, status, cause):
    with socket.create_connection(("127.0.0.1", plain_server.port), timeout=60) as client:
        with suppress(ConnectionError):
            client.sendall(sent)
        reply = http.client.HTTPResponse(client)
        reply.begin()
        assert (reply.status, cause in json.load(reply)["error"]) == (status, True)


@pytest.mark.parametrize(("path", "status"), [(SQUARE, 413), ("/v1/nowhere", 404)])
def test_urllib_sees_an_early_refusal_and_no_broken_pipe(plain_server, path, status):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with pytest.raises(urllib.error.HTTPError) as refusal:
        opener.open(plain_server.url + path, b" " * (2**26 + 1), timeout=60)
    assert (refusal.value.code, "error" in json.load(refusal.value)) == (status, True)


def test_those_who_wait_to_be_accepted_are_answered_even_after_sigterm():
    with serving() as server, ExitStack() as stack:
        server.process.send_signal(signal.SIGSTOP)
        waiting = [stack.enter_context(connect(server)) for _ in range(200)]
        for connection in waiting:
            connection.request("POST", SQUARE, BODY)
        server.process.terminate()
        server.process.send_signal(signal.SIGCONT)
        assert [connection.getresponse().status for connection in waiting] == [200] * 200


def test_a_request_that_crosses_sigterm_is_answered(wait_until):
    with serving() as server, connect(server) as used, connect(server) as unused:
        squared(used)
        unused.connect()
        server.process.terminate()
        wait_until(lambda: "stopping" in server.log[-1])
        for connection in (used, unused):
            squared(connection)
        assert server.process.wait(60) == 0

"""Who may call what."""

import psutil
import pytest

from support.server import serving

KEY = "correct-horse"
ORIGIN = "https://app.example"
OPEN = {"/health", "/v2/health/live", "/v2/health/ready"}


@pytest.fixture(scope="module")
def guarded():
    with serving("--access-log", "--cors-origin", ORIGIN, env={"LODSERVE_API_KEY": KEY}) as server:
        yield server


def test_the_key_guards_every_route_but_health_and_the_pages(guarded):
    paths = guarded.client.get("/openapi.json").json()["paths"]
    assert paths.keys() > OPEN
    for path, operations in paths.items():
        for method, operation in operations.items():
            reply = guarded.client.request(method, path)
            assert reply.status_code == (200 if path in OPEN else 401)
            assert ("security" in operation) == (path not in OPEN)
    assert guarded.client.get("/docs").status_code == 200


@pytest.mark.parametrize(
    ("header", "status"),
    [(f"Bearer {KEY}", 200), (f"bearer {KEY}", 200), (f"Bearer {KEY}x", 401), (KEY, 401)],
)
def test_only_the_right_bearer_token_passes_and_none_is_logged(guarded, wait_until, header, status):
    headers = {"authorization": header, "x-request-id": f"probe{len(guarded.log)}"}
    reply = guarded.client.get("/v1/models", headers=headers)
    assert reply.status_code == status
    wait_until(lambda: headers["x-request-id"] in "".join(guarded.log))
    assert KEY not in "".join(guarded.log) + reply.text


def test_cors_is_off_unless_configured(plain_server, guarded):
    def allowed(server, origin):
        headers = {"origin": origin, "access-control-request-method": "POST"}
        reply = server.client.options("/v1/graphs/infer", headers=headers)
        return reply.headers.get("access-control-allow-origin")

    assert allowed(guarded, ORIGIN) == ORIGIN
    assert allowed(guarded, "https://other.example") is None
    assert allowed(plain_server, ORIGIN) is None


@pytest.mark.parametrize(
    ("method", "path"),
    [
        ("PUT", "/v1/models/a"),
        ("DELETE", "/v1/models/a"),
        ("POST", "/v2/repository/models/a/load"),
        ("POST", "/v2/repository/models/a/unload"),
    ],
)
def test_routes_that_change_models_are_off_by_default(plain_server, method, path):
    reply = plain_server.client.request(method, path)
    assert (reply.status_code, "--allow-writes" in reply.json()["error"]) == (403, True)


def test_without_a_key_no_foreign_web_page_can_change_models():
    with serving("--allow-writes", "--cors-origin", ORIGIN) as server:
        statuses = [
            server.post("/v2/repository/models/a/unload", b"", headers={"origin": page}).status_code
            for page in ("https://other.example", "null", "http://[", ORIGIN, server.url)
        ]
    assert statuses == [403, 403, 403, 404, 404]


def test_the_default_is_loopback_alone(plain_server):
    sockets = psutil.Process(plain_server.process.pid).net_connections()
    assert [each.laddr.ip for each in sockets if each.status == "LISTEN"] == ["127.0.0.1"]

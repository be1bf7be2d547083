"""What the clients do about a busy server, and about answers that are not lodserve's."""

import asyncio
import copy
import time

import httpx
import pytest

from lodserve import AsyncClient, Client, ServerError
from support.server import serving

BUSY = httpx.Response(503, json={"error": "the queue is full"})
NO_MODELS = httpx.Response(200, json={"models": []})


@pytest.fixture
def pauses(monkeypatch):
    pauses = []

    async def pause(seconds):
        pauses.append(seconds)

    monkeypatch.setattr(time, "sleep", pauses.append)
    monkeypatch.setattr(asyncio, "sleep", pause)
    return pauses


@pytest.fixture(params=[Client, AsyncClient])
def list_models(request):
    """Call `models()` on a server that gives these answers in turn."""

    def list_models(*answers, **options):
        remaining = map(copy.copy, answers)  # a client takes a response over
        client = request.param(transport=httpx.MockTransport(lambda _: next(remaining)), **options)
        return client.models() if request.param is Client else asyncio.run(client.models())

    return list_models


def test_each_pause_is_longer_than_the_last(list_models, pauses):
    assert list_models(BUSY, BUSY, BUSY, NO_MODELS) == {}
    for pause, least in zip(pauses, [0.1, 0.2, 0.4], strict=True):
        assert least <= pause <= 1.5 * least


@pytest.mark.parametrize(("asked", "least", "most"), [("2", 2, 3), ("9999", 30, 30), ("x", 0.1, 1)])
def test_retry_after_is_heeded_within_reason(list_models, pauses, asked, least, most):
    list_models(httpx.Response(503, headers={"Retry-After": asked}), NO_MODELS)
    assert least <= pauses[0] <= most


@pytest.mark.parametrize("retries", [0, 2])
def test_in_the_end_it_gives_up_with_the_servers_message(list_models, pauses, retries):
    with pytest.raises(ServerError, match="the queue is full") as raised:
        list_models(*[BUSY] * 3, NO_MODELS, retries=retries)
    assert (raised.value.status, len(pauses)) == (503, retries)


@pytest.mark.parametrize("status", [200, 302, 502])
@pytest.mark.parametrize("text", ["<h1>nginx</h1>" * 1000, '{"detail": 1}', "[]"], ids=len)
def test_a_strangers_answer_is_quoted_briefly_and_not_retried(list_models, pauses, status, text):
    with pytest.raises(ServerError, match=f"is not lodserve's: {status}") as raised:
        list_models(httpx.Response(status, text=text))
    assert text[:10] in str(raised.value)
    assert len(str(raised.value)) < 200
    assert not pauses


def test_a_path_in_the_url_is_kept():
    paths = []
    transport = httpx.MockTransport(lambda request: paths.append(request.url.path) or NO_MODELS)
    Client("http://127.0.0.1/behind/a/proxy", transport=transport).models()
    assert paths == ["/behind/a/proxy/v1/models"]


def test_a_call_outlasts_a_full_queue(troublesome, held, pool, wait_until):
    statuses = []
    hooks = {"response": [lambda response: statuses.append(response.status_code)]}
    with (
        serving(*troublesome, "--max-queue", 1, "--backend", "numpy") as server,
        Client(server.url, event_hooks=hooks, trust_env=False) as client,
    ):
        with held(server):
            waiting = pool.submit(client.ops.relu, [-1, 2])
            wait_until(lambda: statuses)
        assert waiting.result().data.tolist() == [0, 2]
    assert (statuses[0], statuses[-1]) == (503, 200)

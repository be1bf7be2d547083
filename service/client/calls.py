"""What each call says to the server, written once for the sync and the async client.

A call is a generator that does no I/O. It yields a `Request` and is sent the response, or yields
the seconds to wait; what it returns is the call's result.
"""

import itertools
import random
import urllib.parse
from collections.abc import Callable, Generator, Iterable, Mapping
from typing import Any, NamedTuple, TypeVar

import httpx

from ...ops.arrays import Array
from ...ops.errors import InputError, LodserveError, quote
from ...ops.registry import all_ops
from ...ops.tensor import LoDTensor, states_dtype
from . import text
from .signatures import Signature
from .wire import read_reply, write_request

_FIRST_PAUSE, _MAX_PAUSE = 0.1, 30.0


class ServerError(LodserveError):
    """The server refused a call, with this `message`, `field` and HTTP `status`.

    `status` is None if no answer came.
    """

    def __init__(self, message: str, field: str | None = None, status: int | None = None) -> None:
        super().__init__(message, field)
        self.status = status


class Request(NamedTuple):
    method: str
    path: str
    content: bytes | None = None
    headers: Mapping[str, str] | None = None


Result = TypeVar("Result")
PendingCall = Generator[Request | float, Any, Result]
Labels = list[list[dict[str, Any]]]


class Calls:
    """The calls to one server."""

    def __init__(self, retries: int) -> None:
        self._retries = retries
        self._described: dict[str, Signature] = {}

    def models(self) -> PendingCall[dict[str, dict[str, Any]]]:
        def read(response: httpx.Response) -> dict[str, dict[str, Any]]:
            return {model["name"]: model for model in response.json()["models"]}

        return self._ask(Request("GET", "/v1/models"), read)

    def infer(
        self, model: str, inputs: Mapping[str, Any], outputs: Iterable[str] | None
    ) -> PendingCall[dict[str, LoDTensor]]:
        if not isinstance(inputs, Mapping):
            raise InputError("inputs are given by name, as in {'x': x}")
        if outputs is not None:
            outputs = [outputs] if isinstance(outputs, str) else list(outputs)
            if not outputs:
                problem = "name at least one output, or leave `outputs` out for all"
                raise InputError(problem, "outputs")
        inputs, dtypes = {name: each for name, each in inputs.items() if each is not None}, {}
        if not all(map(states_dtype, inputs.values())):  # Python's numbers take the model's dtypes
            dtypes = yield from self._ask(Request("GET", f"/v1/models/{_segment(model)}"), _dtypes)
        tensors = {}
        for name, value in inputs.items():
            try:
                tensors[name] = LoDTensor(
                    value, dtype=None if states_dtype(value) else dtypes.get(name)
                )
            except InputError as error:
                raise error.within(f"inputs.{name}") from None
        return (yield from self._infer(_segment(model), tensors, {}, outputs))

    def embed(self, model: str, texts: Iterable[str], **options: Any) -> PendingCall[Array]:
        body = {"model": model, "input": text.as_list(texts, "texts"), "encoding_format": "base64"}
        return self._post("/v1/embeddings", body | options, text.read_vectors)

    def rerank(
        self, model: str, query: str, documents: Iterable[str], **options: Any
    ) -> PendingCall[Array]:
        body = {"model": model, "query": query, "documents": text.as_list(documents, "documents")}
        return self._post("/v2/rerank", body | options, text.read_scores)

    def label(
        self, task: str, model: str, texts: Iterable[str], **options: Any
    ) -> PendingCall[Labels]:
        body = {"texts": text.as_list(texts, "texts"), **options}
        return self._post(f"/v1/models/{_segment(model)}/{task}", body, text.read_labels)

    def op(self, name: str, tensors: tuple[Any, ...], named: dict[str, Any]) -> PendingCall[Any]:
        signature = yield from self._signature(name)
        inputs, outputs = signature.take_inputs(tensors, named), signature.take_outputs(named)
        results = yield from self._infer(f"op:{_segment(name)}", inputs, named, outputs)
        return signature.result(results)

    def _signature(self, name: str) -> PendingCall[Signature]:
        if name in all_ops():
            return Signature.declared(all_ops()[name])
        if name not in self._described:
            self._described[name] = yield from self._ask(
                Request("GET", f"/v1/ops/{_segment(name)}"),
                lambda response: Signature.described(response.json()),
            )
        return self._described[name]

    def _infer(
        self,
        target: str,
        inputs: Mapping[str, LoDTensor],
        attrs: Mapping[str, Any],
        outputs: Iterable[str] | None,
    ) -> PendingCall[dict[str, LoDTensor]]:
        body, headers = write_request(inputs, attrs, outputs)
        return self._ask(Request("POST", f"/v2/models/{target}/infer", body, headers), read_reply)

    def _post(
        self, path: str, body: dict[str, Any], read: Callable[[httpx.Response], Result]
    ) -> PendingCall[Result]:
        headers = {"Content-Type": "application/json"}
        return self._ask(Request("POST", path, text.write_body(body), headers), read)

    def _ask(
        self, request: Request, read: Callable[[httpx.Response], Result]
    ) -> PendingCall[Result]:
        for attempt in itertools.count():
            response: httpx.Response = yield request
            if response.status_code != 503 or attempt >= self._retries:
                break
            yield _pause(attempt, response.headers.get("Retry-After", ""))
        try:
            if response.status_code == 200:
                return read(response)
            failure = response.json()
            message, field = str(failure["error"]), failure.get("field")
        except (KeyError, TypeError, ValueError):  # a proxy's page, say
            message, field = _describe_stranger(response), None
        raise ServerError(message, field, response.status_code)


def _dtypes(response: httpx.Response) -> dict[str, str]:
    return {name: about["dtype"] for name, about in response.json()["inputs"].items()}


def _segment(name: str) -> str:
    """A name as one step of a path, which servers split only after they have unescaped it."""
    if "/" in name or not name.strip("."):
        raise InputError(f"no model or op can be called {quote(name)}")
    return urllib.parse.quote(name, safe="")


def _pause(attempt: int, retry_after: str) -> float:
    """What the server asks for, doubled each time, and spread so that clients do not keep step."""
    asked = float(retry_after) if retry_after.isdecimal() else 0.0
    doubled = max(asked, _FIRST_PAUSE) * 2.0 ** min(attempt, 16)
    return min(doubled * random.uniform(1.0, 1.5), _MAX_PAUSE)


def _describe_stranger(response: httpx.Response) -> str:
    status = f"{response.status_code} {response.reason_phrase}"
    text = response.content[:200].decode(errors="replace")
    return f"the answer to {response.url.path} is not lodserve's: {status}, {quote(text)}"

"""Requests at the server's limits, and past them."""

import gzip
from collections.abc import Iterator

import numpy as np

from lodserve.service.settings import Settings

from .client import post
from .tensors import as_json

_SUM = "/v1/ops/reduce_sum"
_FRAME = 100  # bytes around the numbers of a request, at most


def at_the_limits(limits: Settings) -> Iterator[tuple[str, bytes, int, float]]:
    """The largest sum of each form: its name, the request, its count of numbers, and the sum."""
    for name, field, item, dtype, value in (
        ("long floats", "data", b"-0.12345678901234567", "float64", -0.12345678901234567),
        ("single digits", "data", b"7", "float64", 7),
        ("a row to each digit", "data", b"[7]", "int64", 7),
        ("a sequence to each digit", "sequences", b"[7]", "int64", 7),
        ("integers written as 7.0", "data", b"7.0", "int64", 7),
        ("bare NaN", "data", b"NaN", "float64", np.nan),
    ):
        count = min((limits.max_body_bytes - _FRAME) // (len(item) + 1), limits.max_numbers)
        body = b'{"inputs":{"x":{"dtype":"%b","%b":[%b]}}}'
        body %= dtype.encode(), field.encode(), _repeated(item, count)
        yield name, post(_SUM, body), count, count * value


def past_the_limits(limits: Settings) -> Iterator[tuple[str, bytes, str]]:
    """What each is, the request, and the setting that its refusal must name."""
    size, room = limits.max_body_bytes, limits.max_body_bytes - _FRAME
    yield "a declared terabyte", post(_SUM, b"", content_length=10**12), "max_body_bytes"
    yield "a body one byte too long", post(_SUM, b" " * (size + 1)), "max_body_bytes"
    chunked = post(_SUM, b"", content_length=None, transfer_encoding="chunked")
    chunks = b"%x\r\n%b\r\n1\r\n " % (size, b" " * size)
    yield "the same in chunks", chunked + chunks, "max_body_bytes"
    bomb = gzip.compress(b" " * 4 * size, 6)
    yield "a gzip bomb", post(_SUM, bomb, content_encoding="gzip"), "max_body_bytes"
    for name, x, setting in (
        ("a body full of digits", b"[%b]" % _repeated(b"7", room // 2), "max_numbers"),
        ("a body full of empty lists", b"[%b]" % _repeated(b"[]", room // 3), "max_numbers"),
        ("a body full of objects", b"[%b]" % _repeated(b"{}", room // 3), "max_structure_bytes"),
        ("lists in lists", b"[" * (room // 2) + b"]" * (room // 2), "max_nesting"),
        ("objects in objects", b'{"a":' * (room // 5), "max_nesting"),
        ("a trillion empty rows", b'{"data":[],"shape":[1000000000000,0]}', "max_numbers"),
    ):
        yield name, post(_SUM, b'{"inputs":{"x":%b}}' % x), setting

    nodes = [
        {"op": "tanh", "inputs": {"x": f"v{place}"}, "outputs": {"out": f"v{place + 1}"}}
        for place in range(limits.max_graph_nodes + 1)
    ]
    graph = {"inputs": {"v0": {"dtype": "float32", "shape": []}}, "nodes": nodes, "outputs": ["v1"]}
    request = post("/v1/graphs/infer", as_json({"graph": graph, "inputs": {"v0": 1}}))
    yield "a graph of one node too many", request, "max_graph_nodes"

    long = {"data": np.ones((100_000, 1), "int64"), "lengths": [100_000]}
    for op, inputs, attrs, setting in (
        ("sequence_expand", {"x": long, "y": long}, {}, "max_tensor_bytes"),
        ("sequence_pad", {"x": long, "pad_value": [0]}, {"maxlen": 2**31 - 1}, "max_tensor_bytes"),
        ("sequence_mask", {"x": [10**12]}, {}, "max_tensor_bytes"),
        ("edit_distance", {"x": long, "y": long}, {}, "max_work"),
    ):
        body = as_json({"inputs": inputs, "attrs": attrs})
        yield f"{op}, asked for too much", post(f"/v1/ops/{op}", body), setting


def _repeated(item: bytes, count: int) -> bytes:
    return (item + b",") * (count - 1) + item

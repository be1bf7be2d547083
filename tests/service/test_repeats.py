"""The server remembers what it made of a request. The next one like it gets its own answer."""

import json
from itertools import pairwise

import numpy as np
import pytest

from support.server import outputs_of

POOL = "/v1/ops/sequence_pool"


def pooling(data, lod, **attrs):
    return {"inputs": {"x": {"data": data, "lod": lod}}, "attrs": {"pool_type": "sum", **attrs}}


def after_thrice(server, path, usual, unusual):
    for _ in range(3):
        assert server.post(path, usual).status_code == 200
    return server.post(path, unusual)


def test_numbers_sizes_and_levels_may_all_change(plain_server):
    rng = np.random.default_rng(0)
    for _ in range(150):
        offsets = np.cumsum([0, *rng.integers(4, size=rng.integers(1, 4)), 1])
        x = rng.integers(9, size=(offsets[-1], rng.integers(1, 3)))
        outer = [[0, len(offsets) - 1]] * rng.integers(2)
        body = pooling(x.tolist(), [*outer, offsets.tolist()])
        out = outputs_of(plain_server.post(POOL, body))["out"]
        assert out.data.tolist() == [x[a:b].sum(0).tolist() for a, b in pairwise(offsets)]
        assert out.lod == outer


@pytest.mark.parametrize(
    ("body", "field"),
    [
        (pooling([[1], [2]], [[0, 3]]), "inputs.x.lod"),
        (pooling([[1], [2]], [[0, True]]), "inputs.x.lod"),
        (pooling([[1], [2, 3]], [[0, 2]]), "inputs.x.data"),
        (pooling([[1], [2]], []), "inputs.x.lod"),
    ],
)
def test_a_fault_is_found_in_a_request_like_a_sound_one(plain_server, body, field):
    reply = after_thrice(plain_server, POOL, pooling([[1], [2]], [[0, 2]]), body)
    assert (reply.status_code, reply.json()["field"]) == (422, field)


def test_an_attr_that_only_equals_a_valid_one_is_refused(plain_server):
    usual, unusual = (pooling([[1]], [[0, 1]], pad_value=value) for value in (1, True))
    assert after_thrice(plain_server, POOL, usual, unusual).json()["field"] == "attrs.pad_value"


def test_lists_that_are_no_numbers_of_a_tensor_are_read_anew(plain_server):
    def transposing(shape, axes):
        return {"inputs": {"x": {"data": [1, 2, 3, 4], "shape": shape}}, "attrs": {"axes": axes}}

    path, usual = "/v1/ops/transpose", transposing([4, 1], [1, 0])
    for shape, axes, want in (
        ([2, 2], [1, 0], [[1, 3], [2, 4]]),
        ([4, 1], [0, 1], [[1], [2], [3], [4]]),
    ):
        reply = after_thrice(plain_server, path, usual, transposing(shape, axes))
        assert outputs_of(reply)["out"].data.tolist() == want


def test_the_dtype_follows_each_request(plain_server):
    reply = after_thrice(
        plain_server, "/v1/ops/add", *({"inputs": {"x": [n], "y": [1]}} for n in (1, 0.5))
    )
    assert outputs_of(reply)["out"].data.tolist() == [1.5]


def test_a_stray_id_is_refused_as_it_would_be_at_first(plain_server):
    usual, unusual = ({"inputs": {"x": [n], "weight": [[1], [2]]}} for n in (1, 2))
    reply = after_thrice(plain_server, "/v1/ops/embedding", usual, unusual)
    assert (reply.status_code, "holds 2 at position 0" in reply.json()["error"]) == (422, True)


def test_binary_requests_with_one_header_get_their_own_answers(plain_server):
    tensors = [("x", "FP32", [2, 1], 8), ("x.lod0", "INT64", [3], 24)]
    inputs = [
        {"name": name, "datatype": kind, "shape": shape, "parameters": {"binary_data_size": size}}
        for name, kind, shape, size in tensors
    ]

    def post(x, offsets, tail=b"", **fields):
        request = {**fields, "inputs": inputs, "parameters": {"pool_type": "sum"}}
        header = json.dumps(request).encode()
        body = header + np.array(x, "float32").tobytes() + np.array(offsets).tobytes() + tail
        length = {"Inference-Header-Content-Length": str(len(header))}
        return plain_server.post("/v2/models/sequence_pool/infer", body, headers=length)

    for n in range(4):
        assert post([n, 5], [0, 1, 2]).json()["outputs"][0]["data"] == [n, 5]
    for name in ("7", "seventy", None, "", "a b", "a c"):
        reply = post([1, 5], [0, 1, 2], **({} if name is None else {"id": name})).json()
        assert (reply.get("id"), reply["outputs"][0]["data"]) == (name, [1, 5])
    assert post([1, 5], [0, 0, 2]).json()["outputs"][0]["data"] == [0, 6]
    assert post([1, 5], [0, 3, 2]).status_code == 422
    assert post([1, 5], [0, 1, 2], b"!").status_code == 400
    assert post([1, 5], [0, 2]).status_code == 400

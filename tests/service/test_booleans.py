"""Bool tensors, by every way in and out."""

import json
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
import tritonclient.http as triton
from jsonschema import Draft202012Validator

import lodserve
from lodserve import Client, Input, LoDTensor, compose, ops
from lodserve.exporters.writer import to_onnx
from support.onnx_runtime import run_onnx
from support.server import serving

SEQUENCES = [[True, False, True], [], [False]]
FLAGS = LoDTensor.from_sequences(SEQUENCES)
NEGATED = [False, True, False, True]
# NumPy takes any byte but 0 for true.
ODD_BYTES = np.array([255, 0, 2, 0], np.uint8).view(bool)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    flags = Input("flags", [None], "bool", lod_level=1)
    negated = ops.logical_and(ops.logical_not(flags), ODD_BYTES[:1])
    outputs = {"negated": negated, "chosen": ops.where(flags, 1.5, 0.0)}
    compose(outputs, backend="numpy").save(path := tmp_path_factory.mktemp("bool") / "flip")
    return path


@pytest.fixture(scope="module")
def server(folder):
    with serving(folder, "--backend", "numpy") as server:
        yield server


def assert_negated(outputs):
    assert (outputs["negated"].dtype, outputs["negated"].lod) == (bool, FLAGS.lod)
    assert outputs["negated"].data.tolist() == NEGATED
    assert outputs["chosen"].data.tolist() == [1.5, 0, 1.5, 0]


@pytest.mark.parametrize(
    "flags",
    [
        FLAGS,
        LoDTensor(torch.tensor([1, 0, 1, 0]) > 0, FLAGS.lod),
        LoDTensor([1, 0, 1, 0], FLAGS.lod, dtype="bool"),
        LoDTensor(ODD_BYTES, FLAGS.lod),
        LoDTensor.from_arrow(pa.array([[False], *SEQUENCES])[1:]),
        LoDTensor.from_arrow(FLAGS.to_arrow()),
        LoDTensor.from_padded(*FLAGS.to_padded()),
    ],
)
def test_python_inputs(flags, folder, server, backend):
    model = lodserve.load(folder, backend)
    for _ in range(3):
        assert_negated(model.run({"flags": flags}))
    with Client(server.url) as client:
        assert_negated(client.infer("flip", {"flags": flags}))
        assert client.ops.where(flags, 1, 2).data.tolist() == [1, 2, 1, 2]


def test_an_export_takes_and_gives_bool(folder, tmp_path):
    graph = lodserve.load(folder, "numpy").graph
    assert_negated(run_onnx(file := to_onnx(graph, "functions"), {"flags": FLAGS}))
    (path := tmp_path / "flip.onnx").write_bytes(file.SerializeToString())
    assert_negated(lodserve.load(path, "numpy").run({"flags": FLAGS}))
    padded, lengths = FLAGS.to_padded()
    feed = {"flags": padded, "flags.lengths": lengths}
    got = run_onnx(to_onnx(graph, "inline", padded=True), feed)["negated"]
    assert got.data.tolist() == [NEGATED[:3], [False] * 3, [True, False, False]]


def test_json(server):
    body = {"inputs": {"flags": {"sequences": SEQUENCES}}}
    reply = server.post("/v1/models/flip/infer", body).json()["outputs"]["negated"]
    assert reply == {"dtype": "bool", "shape": [4], "data": NEGATED, "lod": FLAGS.lod}
    assert type(reply["data"][0]) is bool
    body = {"inputs": {"x": [[], [True], {"data": [False]}]}, "attrs": {"axis": 0}}
    assert '"data":[true,false]' in server.post("/v1/ops/concat", body).text
    long = np.random.default_rng(0).random((300, 200)) < 0.5
    reply = server.post("/v1/ops/logical_or", {"inputs": {"x": long.tolist(), "y": False}})
    assert reply.json()["outputs"]["out"]["data"] == long.tolist()


@pytest.mark.parametrize("weight", [[True, False], {"data": [True, False], "dtype": "BOOL"}])
def test_a_weight_in_a_graph(server, weight):
    node = {
        "op": "where",
        "inputs": {"condition": "w", "x": "x", "y": "z"},
        "outputs": {"out": "y"},
    }
    graph = {
        "inputs": {"x": {"dtype": "int64", "shape": [2]}},
        "weights": {"w": weight, "z": 0},
        "nodes": [node],
        "outputs": ["y"],
    }
    reply = server.post("/v1/graphs/infer", {"graph": graph, "inputs": {"x": [5, 6]}})
    assert reply.json()["outputs"]["y"]["data"] == [5, 0]


@pytest.mark.parametrize(
    ("path", "inputs", "cause"),
    [
        ("ops/logical_not", {"x": [[True], [False]]}, None),
        ("ops/identity", {"x": True}, None),
        ("ops/relu", {"x": [True]}, "expected a number, got true"),
        ("ops/square", {"x": {"data": [[False]]}}, "expected a number, got false"),
        ("ops/square", {"x": {"data": [True], "dtype": "bool"}}, "got bool; cast it first"),
        ("ops/identity", {"x": {"data": [True], "dtype": "FP32"}}, "expected a number, got true"),
        ("ops/identity", {"x": {"data": [1], "dtype": "bool"}}, "expected true or false, got 1"),
        ("ops/logical_not", {"x": [True, 0]}, "expected true or false, got 0"),
        ("ops/logical_not", {"x": ["true"]}, "expected true or false, got 'true'"),
        ("models/flip/infer", {"flags": {"sequences": [[1.0]]}}, "expected true or false"),
    ],
)
def test_booleans_and_numbers_never_stand_for_each_other(server, path, inputs, cause):
    reply = server.post(f"/v1/{path}", body := {"inputs": inputs})
    assert reply.status_code == (422 if cause else 200)
    assert not cause or cause in reply.json()["error"]
    document = server.client.get("/openapi.json").json()
    content = document["paths"][f"/v1/{path}"]["post"]["requestBody"]["content"]
    schema = content["application/json"]["schema"] | {"components": document["components"]}
    assert Draft202012Validator(schema).is_valid(body) == (not cause)


@pytest.mark.parametrize("text", ["1, true", "true, 1", "true, null", "truetrue", "tru", "true,"])
def test_a_mixed_or_misspelt_array_is_refused(server, text):
    reply = server.client.post("/v1/ops/identity", content=f'{{"inputs": {{"x": [{text}]}}}}')
    assert reply.status_code in (400, 422)


@pytest.mark.parametrize("binary_in", [False, True])
@pytest.mark.parametrize("binary_out", [False, True])
def test_tritons_client(server, binary_in, binary_out):
    given = triton.InferInput("x", [4], "BOOL").set_data_from_numpy(ODD_BYTES, binary_in)
    wanted = triton.InferRequestedOutput("out", binary_out)
    with triton.InferenceServerClient(f"127.0.0.1:{server.port}") as client:
        got = client.infer("identity", [given], outputs=[wanted]).as_numpy("out")
        assert (got.dtype, got.tobytes()) == (bool, b"\1\0\1\0")
        assert client.get_model_metadata("flip")["inputs"][0]["datatype"] == "BOOL"


def test_the_command_line(folder, tmp_path):
    def run(*arguments):
        command = [sys.executable, "-m", "lodserve.service", *arguments, "--backend", "numpy"]
        return subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)

    cases = [
        {"inputs": {"flags": {"sequences": [[True]]}}, "outputs": {"negated": {"sequences": [[n]]}}}
        for n in (False, True)
    ]
    (tmp_path / "cases.json").write_text(json.dumps(cases))
    report = run("verify", folder, "cases.json").stdout
    assert report.count("1 of 2 cases pass") == report.count("False at [0], expected True") == 2
    pq.write_table(pa.table({"flags": SEQUENCES}), tmp_path / "in.parquet")
    assert run("score", folder, "in.parquet", "-o", "out.jsonl").returncode == 0
    lines = (tmp_path / "out.jsonl").read_text().splitlines()
    assert [json.loads(line)["negated"] for line in lines] == [NEGATED[:3], [], [True]]

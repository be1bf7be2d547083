"""Every recorded case and model through the real server, against Paddle's values."""

import numpy as np
import onnxruntime
import pytest

from lodserve import ops
from support.cases import (
    DATA,
    LAC_DIR,
    MODEL_TOLERANCES,
    assert_outputs,
    error_cases,
    model_cases,
    model_folders,
    tensors,
    value_cases,
)
from support.server import outputs_of, serving


@pytest.fixture(scope="module")
def server():
    named = [f"{LAC_DIR}/model"] if LAC_DIR else []
    with serving(*(f"lac_seg={path}" for path in named), "--model-dir", DATA / "paddle") as server:
        yield server


def request_of(case):
    return {"inputs": case["inputs"], "attrs": case["attrs"]}


@pytest.mark.parametrize(("name", "case"), value_cases())
def test_an_op_gives_paddles_values(server, name, case):
    reply = server.post(f"/v1/ops/{name}", request_of(case))
    assert_outputs(outputs_of(reply), tensors(case["outputs"]))


@pytest.mark.parametrize(("name", "case"), error_cases())
def test_a_mistake_is_refused_with_field_and_cause(server, name, case):
    reply = server.post(f"/v1/ops/{name}", request_of(case))
    assert reply.status_code == 422
    assert reply.json().keys() == {"error", "field"}
    assert reply.json()["field"].startswith(("inputs.", "attrs."))


@pytest.mark.parametrize("folder", model_folders())
def test_a_model_gives_paddles_answers(server, folder, request):
    for case in model_cases(folder):
        path = f"/v1/models/{request.node.callspec.id}/infer"
        reply = server.post(path, {"inputs": case["inputs"]})
        assert_outputs(outputs_of(reply), tensors(case["outputs"]), MODEL_TOLERANCES)


@pytest.mark.parametrize("mode", ["functions", "inline"])
def test_a_served_models_onnx_file_gives_paddles_answers(server, mode):
    reply = server.client.get("/v1/models/senta_bow/onnx", params={"mode": mode, "domain": "a.b"})
    assert reply.status_code == 200, reply.text
    assert (b"a.b" in reply.content) == (mode == "functions")
    case = model_cases(DATA / "paddle" / "senta_bow")[0]
    ((name, words),) = tensors(case["inputs"]).items()
    feeds = {name: words.data, f"{name}.lod0": np.array(words.lod[0])}
    (got,) = onnxruntime.InferenceSession(reply.content).run(None, feeds)
    (want,) = tensors(case["outputs"]).values()
    np.testing.assert_allclose(got, want.data, *MODEL_TOLERANCES["float32"])


def test_every_documented_example_runs_as_shown(server):
    paths = server.client.get("/openapi.json").json()["paths"]
    listed = {op["name"]: op for op in server.client.get("/v1/ops").json()["ops"]}
    for name, op in ops.all_ops().items():
        if op.domain != "ai.lodserve" or name not in listed:
            continue  # declared by another test, in this process only
        body = paths[f"/v1/ops/{name}"]["post"]["requestBody"]["content"]["application/json"]
        assert body["example"] == listed[name]["example"]
        got = outputs_of(server.post(f"/v1/ops/{name}", body["example"]))
        for tensor, want in zip(got.values(), op.examples[0].gives, strict=False):
            np.testing.assert_allclose(tensor.data, np.asarray(want), 1e-3, 1e-3)
    assert len(listed) >= len(list((DATA / "ops").iterdir()))

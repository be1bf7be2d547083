"""Every example runs as its docstring says, and its model answers alike everywhere."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

import lodserve
from lodserve import LoDTensor, ops
from support.cases import MODEL_TOLERANCES, assert_outputs
from support.onnx_runtime import run_onnx
from support.server import COMMAND, as_request, outputs_of, serving

EXAMPLES = Path(__file__).parent.parent / "examples"
PLUGIN = "--plugin", EXAMPLES / "standardize_op.py"
WRITERS = "attention_decoder.py", "recommender.py", "signal_classifier.py", "utterance_encoder.py"


def run(*command, cwd=None):
    ended = subprocess.run(command, capture_output=True, text=True, cwd=cwd)
    assert ended.returncode == 0, ended.stderr
    return ended.stdout


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    for script in WRITERS:
        run(sys.executable, EXAMPLES / script, cwd=folder)
    return folder / "build"


@pytest.fixture(scope="module")
def server(built):
    models = (built / name for name in ("decoder", "encoder", "recommender", "signals"))
    with serving(*models, *PLUGIN) as server:
        yield server


def test_no_example_is_left_out():
    scripts = {path.name for path in EXAMPLES.glob("*.py")}
    assert scripts == {*WRITERS, "decode_over_http.py", "run_encoder.py", "standardize_op.py"}


def test_the_decoder_answers_alike_in_python_over_http_and_in_onnx_runtime(built, server):
    request = (EXAMPLES / "decoder_request.json").read_bytes()
    inputs = json.loads(request)["inputs"]
    inputs = {
        "source": LoDTensor.from_sequences(inputs["source"]["sequences"], dtype="float32"),
        "word": LoDTensor(inputs["word"]),
        **{name: LoDTensor(inputs[name], dtype="float32") for name in ("hidden", "cell")},
    }
    expected = run_onnx(built / "decoder.onnx", inputs)
    assert [each.sum() for each in expected["attention"].to_sequences()] == pytest.approx([1, 1])
    assert_outputs(outputs_of(server.post("/v1/models/decoder/infer", request)), expected)
    assert_outputs(lodserve.load(built / "decoder").run(inputs), expected)


def test_a_signal_has_its_class_alone_in_a_batch_and_in_onnx_runtime(built, server):
    lengths = [40, 3, 700, 175]
    samples = np.random.default_rng(0).standard_normal((sum(lengths), 3), "float32")
    inputs = {"samples": LoDTensor(samples, lengths=lengths)}
    run(*COMMAND, "export", built / "signals", "-o", built / "signals.onnx")
    expected = run_onnx(built / "signals.onnx", inputs)
    assert_outputs(
        outputs_of(server.post("/v1/models/signals/infer", as_request(inputs))), expected
    )
    model = lodserve.load(built / "signals")
    for signal, classes in zip(inputs["samples"], expected["classes"].data, strict=True):
        alone = model.run({"samples": LoDTensor.from_sequences([signal])})["classes"]
        np.testing.assert_allclose(alone.data[0], classes, atol=1e-6)


def test_decodes_over_http(server):
    printed = run(sys.executable, EXAMPLES / "decode_over_http.py", server.url)
    assert [len(line.strip(" []").split()) for line in printed.splitlines()] == [6, 6, 6]


def ten_best_in_pytorch(model, candidates, history=(), interests=(), strengths=(), tags=None):
    items, topics, hidden, score = (torch.tensor(w.data) for w in model.graph.weights.values())

    def rows(table, ids):
        return table[ops.hash_bucket(np.array(ids, "int64"), num_buckets=len(table)).data]

    taste = rows(items, history[-50:]).mean(0).nan_to_num()
    user = torch.cat([taste, torch.tensor(strengths).float() @ rows(topics, interests)])
    tagged = torch.stack([rows(topics, each).sum(0) for each in tags or [[]] * len(candidates)])
    features = torch.cat([rows(items, candidates), tagged, user.expand(len(candidates), -1)], 1)
    scores, places = ((features @ hidden).relu() @ score).topk(min(10, len(candidates)), dim=0)
    best = np.array(candidates)[places.flatten()]
    return {"best": LoDTensor.from_sequences([best]), "scores": LoDTensor.from_sequences([scores])}


def test_the_recommender_gives_each_user_their_ten_best_batched_and_exported(built, server):
    def ids(count):
        return rng.integers(-(2**63), 2**63, count).tolist()

    def tensor(name, values):
        like = model.inputs[name]
        return LoDTensor.from_sequences([values], lod_level=like.lod_level, dtype=like.dtype)

    rng, model = np.random.default_rng(0), lodserve.load(built / "recommender", "cpu")
    users = [
        {"candidates": ids(500), "history": ids(80), "tags": [ids(n % 4) for n in range(500)]},
        {"candidates": ids(500), "interests": ids(3), "strengths": [0.9, 0.5, 2.0]},
        {"candidates": ids(4)},
    ]
    requests = [{name: tensor(name, values) for name, values in user.items()} for user in users]
    replies, runs = server.together("recommender", [*map(as_request, requests)])
    assert runs == 1
    assert [group.obstacle for group in model.executor().groups] == [None]

    session = onnxruntime.InferenceSession(built / "recommender.onnx")
    for user, request, reply in zip(users, requests, replies, strict=True):
        want, feed = ten_best_in_pytorch(model, **user), {}
        assert_outputs(outputs_of(reply), want)
        for name, x in request.items():
            feed |= {name: x.data} | {f"{name}.lod{n}": np.array(v) for n, v in enumerate(x.lod)}
        assert session.run(["best"], feed)[0].tolist() == want["best"].data.tolist()


def test_the_plugin_op_is_served(server):
    sequences = [[[1, 5], [2, 7], [6, 0]], [], [[3, 3], [4, 9]]]
    body = {"inputs": {"x": {"sequences": sequences}}, "attrs": {"epsilon": 0.5}}
    (out,) = outputs_of(server.post("/v1/ops/sequence_standardize", body)).values()
    expected = [(x - np.mean(x, 0)) / np.sqrt(np.var(x, 0) + 0.5) for x in sequences if x]
    assert out.lengths == [[3, 0, 2]]
    np.testing.assert_allclose(out.data, np.concatenate(expected), atol=1e-6)


def test_the_plugin_op_is_exported_in_its_own_domain(built, server):
    file = built / "encoder.onnx"
    run(*COMMAND, "export", built / "encoder", "-o", file, "--domain", "org.other", *PLUGIN)
    first, *others = (node for node in onnx.load(file).graph.node if node.domain)
    assert (first.domain, first.op_type) == ("com.example", "SequenceStandardize")
    assert {node.domain for node in others} == {"org.other"}

    frames = np.random.default_rng(0).standard_normal((9, 13), "float32")
    inputs = {"frames": LoDTensor(frames, lengths=[5, 0, 1, 3])}
    served = outputs_of(server.post("/v1/models/encoder/infer", as_request(inputs)))
    assert_outputs(served, run_onnx(file, inputs), MODEL_TOLERANCES)
    assert "sequence_standardize" in run(*COMMAND, "inspect", file, *PLUGIN)


def test_the_encoder_answers_alike_served_exported_and_evaluated(built, server):
    printed = run(sys.executable, EXAMPLES / "run_encoder.py", server.url, cwd=built.parent)
    served, *others = (line.partition("[")[2] for line in printed.splitlines())
    assert len(served.split()) >= 3
    assert others == [served, served]


def test_a_model_says_which_plugin_op_it_lacks(built):
    with pytest.raises(lodserve.ModelError, match=r"'sequence_standardize'.*--plugin"):
        lodserve.load(built / "encoder")

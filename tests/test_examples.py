"""Every example runs as its docstring says, and its model answers alike everywhere."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import lodserve
from lodserve import LoDTensor
from support.cases import MODEL_TOLERANCES, assert_outputs
from support.onnx_runtime import run_onnx
from support.server import COMMAND, as_request, outputs_of, serving

EXAMPLES = Path(__file__).parent.parent / "examples"
PLUGIN = "--plugin", EXAMPLES / "standardize_op.py"
WRITERS = "attention_decoder.py", "signal_classifier.py", "utterance_encoder.py"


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
    with serving(built / "decoder", built / "encoder", built / "signals", *PLUGIN) as server:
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

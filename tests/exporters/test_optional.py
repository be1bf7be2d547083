"""An export runs with its optional inputs left out."""

import contextlib

import numpy as np
import pytest

import lodserve
from lodserve import Input, LoDTensor, ModelError, compose, ops
from lodserve.exporters import reference_ops
from lodserve.exporters.writer import to_onnx
from lodserve.models.optional import marks_of
from support.onnx_runtime import RUN_FAILURES, EvaluatedModel, OnnxModel
from support.openvino_process import FOLDER, OpenVino
from support.optional import MARKS, REQUIRED, every_request, scorer


def feeds_of(inputs):
    feeds = {name: each.data for name, each in inputs.items()}
    for name, each in inputs.items():
        feeds |= {f"{name}.lod{depth}": np.array(level) for depth, level in enumerate(each.lod)}
    return feeds


def assert_answers(session, left_out=None):
    for inputs, want in every_request():
        scores, offsets = session.run(None, (left_out or {}) | feeds_of(inputs))
        assert (scores.tolist(), offsets.tolist()) == (want["score"].data.tolist(), [0, 2, 3])


@pytest.mark.parametrize("mode", ["functions", "inline"])
def test_onnx_runtime_runs_it(mode):
    assert_answers(OnnxModel(to_onnx(scorer().graph, mode)).session)


def test_the_evaluator_runs_an_opaque_file():
    assert_answers(EvaluatedModel(to_onnx(scorer().graph, "opaque"), reference_ops()).session)


@pytest.mark.skipif(not FOLDER.exists(), reason="`make test` installs OpenVINO")
def test_openvino_needs_the_defaults_as_feeds():
    file = to_onnx(scorer().graph, "inline")
    inputs = {each.name for each in file.graph.input}
    weights = [each for each in file.graph.initializer if each.name not in inputs]
    del file.graph.initializer[:]
    file.graph.initializer.extend(weights)
    nothing = {name: np.zeros(int("." in name), "int64") for name in inputs}
    with contextlib.closing(OpenVino()) as session:
        session.load(file)
        assert_answers(session, nothing)


@pytest.mark.parametrize(
    "half",
    [
        {"tags": [1]},
        {"tags.lod0": [0, 0, 1]},
        {"tags.lod0": [5]},
        {"genres": [1], "genres.lod0": [0, 2, 3]},
        {"genres": [1], "genres.lod1": [0, 1, 1, 1]},
    ],
)
def test_half_of_an_input_fails_the_run(half):
    session = OnnxModel(to_onnx(scorer().graph)).session
    with pytest.raises(RUN_FAILURES, match="must rise from 0"):
        session.run(None, feeds_of(REQUIRED) | {k: np.array(v) for k, v in half.items()})


def test_the_file_is_read_back_with_its_marks(tmp_path):
    lodserve.export_onnx(scorer(), tmp_path / "model.onnx")
    assert marks_of(lodserve.load(tmp_path / "model.onnx", "numpy").inputs) == MARKS


def test_it_is_like_a_dense_input_and_padded_it_takes_lengths_of_zero():
    x, user = Input("x", [None, 2], lod_level=1, optional=True), Input("user", [None, 1])
    outputs = {"y": ops.sequence_pool(x, pool_type="sum") + user, "same": x}
    graph, feeds = compose(outputs, backend="numpy").graph, {"user": np.ones((3, 1), "float32")}
    y, rows, offsets = OnnxModel(to_onnx(graph)).session.run(None, feeds)
    assert (y.tolist(), LoDTensor(rows, [offsets]).lod) == ([[1, 1]] * 3, [[0] * 4])
    feeds |= {"x": np.zeros((3, 0, 2), "float32"), "x.lengths": np.zeros(3, "int64")}
    assert OnnxModel(to_onnx(graph, padded=True)).session.run(None, feeds)[0].tolist() == y.tolist()
    with pytest.raises(ModelError, match="'x' is an output too"):
        to_onnx(compose({"x": x}, [x, user], "numpy").graph)

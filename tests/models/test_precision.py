"""int8 models: what is quantised, how near the answers stay, and their files."""

import fnmatch
import gc
import json
import os
import shutil
import weakref
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import lodserve
from lodserve import Input, InputError, Model, ModelError, loading, ops
from lodserve.models.builder import graph_of
from lodserve.models.graph import Graph, Node
from lodserve.models.optimiser import quantize
from lodserve.models.text import jobs
from lodserve.ops.tensor import Constant, Tensor
from support.cases import DATA, LAC_DIR, assert_outputs, model_cases, needs_lac, tensors
from support.int8 import (
    LAYERS,
    WIDTH,
    assert_near,
    assert_same_alone,
    feed,
    layer,
    noise,
    sequences,
)
from support.onnx_runtime import OnnxModel, checked_export
from support.texts import TINY, recorded

EXACT = {"float32": (0, 0)}
MINILM = DATA / "hub_answers" / "all-MiniLM-L6-v2.json"


def int8_ops(graph):
    return [node.op.name for node in graph.nodes if node.op.name.startswith("quantized_")]


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_stays_near_its_float_answer_in_any_batch(name, backend):
    model, given = Model(quantize(layer(name)), backend), feed(sequences())
    assert int8_ops(model.graph) == [f"quantized_{name.partition('-')[0]}"]
    assert model.batches
    want = Model(layer(name), "numpy").run(given)
    for _ in range(3):  # later runs are from a tape
        assert_near(model.run(given), want)
    assert_same_alone(model.run, sequences())


@pytest.mark.parametrize(
    "weight",
    [
        noise(63, 200),
        noise(200, 63),
        noise(64, 64).astype("float64"),
        np.where(np.eye(64), np.inf, noise(64, 64)),
    ],
    ids=["shallow", "narrow", "float64", "infinite"],
)
def test_a_weight_that_int8_does_not_suit_stays(weight):
    y = ops.fc(Input("x", [None, len(weight)], weight.dtype), weight)
    assert not quantize(graph_of({"y": y})).is_quantized


def test_a_table_stays_and_so_does_the_layer_that_folds_into_it():
    rows = ops.embedding(Input("ids", [None], "int64"), noise(100, 64))
    y = ops.fc(ops.fc(rows, noise(64, 128), act="tanh"), noise(128, 64))
    graph = quantize(graph_of({"y": y}))
    assert [node.op.name for node in graph.nodes] == ["embedding", "fc", "quantized_fc"]


def test_a_shared_weight_is_stored_once():
    weight, x = Constant.of(noise(64, 64)), Input("x", [None, 64])
    graph = quantize(graph_of({"y": ops.fc(ops.fc(x, weight), weight)}))
    assert (len(int8_ops(graph)), len(graph.weights)) == (2, 2)


@needs_lac
def test_the_segmenter_keeps_paddles_tags(backend):
    model = lodserve.load(LAC_DIR, backend, precision="int8")
    assert int8_ops(model.graph).count("quantized_dynamic_gru") == 4
    for run in (model.run, OnnxModel(checked_export(model.graph)).run):
        same = [
            run(tensors(case["inputs"]))[name].data == want.data
            for case in model_cases(Path(LAC_DIR))
            for name, want in tensors(case["outputs"]).items()
        ]
        assert np.concatenate(same).mean() >= 0.995


@pytest.mark.skipif(
    not fnmatch.fnmatch(MINILM.stem, os.environ.get("LODSERVE_HUB_MODELS", "")),
    reason="LODSERVE_HUB_MODELS does not match it",
)
def test_minilm_and_its_export_keep_the_vectors_of_sentence_transformers(backend):
    cases = recorded(MINILM)
    model = lodserve.load(f"hf://{cases['name']}", backend, precision="int8")
    assert len(int8_ops(model.graph)) == 36
    texts, want = cases["texts"], np.array(cases["vectors"][0][1])
    for run in (model.run, OnnxModel(checked_export(model.graph)).run):

        def embed(texts, run=run):
            batches = jobs.embed(model, texts, truncate=True).batches()
            return np.concatenate([run(batch)["embedding"].data for batch in batches])

        cosines = ((together := embed(texts)) * want).sum(1)
        assert cosines.mean() >= 0.999
        assert cosines.min() >= 0.99
        alone = np.concatenate([embed([text]) for text in texts])
        np.testing.assert_allclose(alone, together, 0, 0 if run == model.run else 1e-6)


def test_quantising_at_load_frees_the_float_weights(monkeypatch):
    monkeypatch.setattr("lodserve.models.optimiser.precision._MIN_SIDE", 8)
    arrays = []

    def watching(graph):
        weights = (graph.weights[n.inputs["weight"]] for n in graph.nodes if n.op is ops.fc)
        arrays.extend(weakref.ref(weight.data) for weight in weights)
        return quantize(graph)

    monkeypatch.setattr(loading, "quantize", watching)
    gc.disable()
    try:
        model = lodserve.load(TINY / "mpnet_embed", "numpy", precision="int8")
        freed = sum(array() is None for array in arrays)
    finally:
        gc.enable()
    assert freed == len(int8_ops(model.graph)) > 0


class TestFiles:
    @pytest.mark.parametrize("name", LAYERS)
    def test_a_model_is_saved_as_int8_and_gives_the_same_bits(self, name, backend, tmp_path):
        Model(layer(name), "numpy").save(tmp_path / "float")
        model = lodserve.load(tmp_path / "float", backend, precision="int8")
        model.save(tmp_path / "int8")
        sizes = [
            (tmp_path / each / "weights.safetensors").stat().st_size for each in ("float", "int8")
        ]
        assert sizes[1] < 0.3 * sizes[0]
        given = feed(sequences())
        for precision in (None, "int8"):
            saved = lodserve.load(tmp_path / "int8", backend, precision=precision)
            assert_outputs(saved.run(given), model.run(given), EXACT)

    @pytest.mark.parametrize("path", ["saved/int8", "onnx/int8.opaque.onnx"])
    def test_the_first_int8_files_stay_readable(self, path, backend):
        """Their weights are these sines."""

        def sines(*shape):
            return (np.sin(np.arange(np.prod(shape)) ** 2).reshape(shape) / 8).astype("float32")

        given = feed(sequences())
        hidden = ops.fc(given["x"], sines(WIDTH, 192), backend="numpy")
        want = ops.dynamic_gru(hidden, sines(64, 192), backend="numpy")
        assert_near(lodserve.load(DATA / path, backend).run(given), {"y": want})

    def test_a_precision_that_cannot_be_had_is_refused(self):
        with pytest.raises(ModelError, match="is int8, and has no float32 weights"):
            lodserve.load(DATA / "saved" / "int8", "numpy", precision="float32")
        with pytest.raises(InputError, match="did you mean 'int8'"):
            lodserve.load(DATA / "saved" / "int8", "numpy", precision="int4")

    def test_a_checkpoint_of_bare_int8_is_refused(self, tmp_path):
        shutil.copytree(TINY / "bert_tag", tmp_path, dirs_exist_ok=True)
        arrays = safetensors.numpy.load_file(path := min(tmp_path.glob("*.safetensors")))
        safetensors.numpy.save_file({k: v.astype("int8") for k, v in arrays.items()}, path)
        with pytest.raises(ModelError, match="is I8"):
            lodserve.load(tmp_path, "numpy")


def weight(data, dtype="int8", **more):
    return {"dtype": dtype, "shape": np.shape(data), "data": data, **more}


def load_written(folder, backend, op="quantized_fc", outputs=("y",), **weights):
    weights = {"weight": weight([[1], [2]]), "scale": weight([0.5], "float32")} | weights
    inputs = {"x": "x"} | {name: name for name, each in weights.items() if each}
    document = {
        "inputs": {"x": {"dtype": "float32", "shape": [None, None]}},
        "weights": {name: each for name, each in weights.items() if each},
        "nodes": [{"op": op, "inputs": inputs, "outputs": {"out": "y"}}],
        "outputs": outputs,
    }
    (folder / "graph.json").write_text(json.dumps(document))
    return lodserve.load(folder / "graph.json", backend)


def test_a_written_graph_may_hold_int8(backend, tmp_path):
    got = load_written(tmp_path, backend).run({"x": [[3.0, 258.0]]})
    assert got["y"].data.tolist() == [[(3 + 2 * 258) / 2]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"weight": weight([[127], [2]])}, "could saturate"),
        ({"weight": weight([[-128], [-1]])}, "could saturate"),
        ({"weight": weight([[128], [0]])}, "out of range for int8"),
        ({"weight": weight([[0.5], [0]])}, "0.5"),
        ({"weight": weight([1, 2])}, "of rank 2"),
        ({"weight": weight([[], []])}, "has columns"),
        ({"weight": weight([[0]] * (2**17 + 1))}, "1 to 131072 rows"),
        ({"weight": weight([[1], [2]], lod=[[0, 2]])}, "has no LoD"),
        ({"weight": weight([[1], [2]], "float32")}, "must be int8"),
        ({"scale": weight([1, 1], "float32")}, "one for each column"),
        ({"scale": weight([1], "float64")}, "must be float32"),
        ({"scale": None}, "scale is required"),
        ({"bias": weight([1])}, "got int8"),
        ({"op": "fc", "scale": None}, "got int8"),
        ({"outputs": ["y", "weight"]}, "no output can be"),
    ],
)
def test_a_wrong_int8_graph_is_refused_when_it_loads(change, message, backend, tmp_path):
    with pytest.raises(ModelError, match=message):
        load_written(tmp_path, backend, **change)


@pytest.mark.parametrize("scale", ["given", "computed"])
def test_a_scale_that_is_no_weight_is_refused(scale):
    inputs = {"x": Tensor.declare("float32", [None, 2]), "given": Tensor.declare("float32", [1])}
    weights = {"codes": Constant.stored(np.int8([[1], [2]])), "half": np.float32([0.5])}
    nodes = [
        Node.of("relu", {"x": "half"}, {}, {"out": "computed"}),
        Node.of("quantized_fc", {"x": "x", "weight": "codes", "scale": scale}, {}, {"out": "y"}),
    ]
    with pytest.raises(ModelError, match="scale must be one of the model's weights"):
        Graph(inputs, weights, nodes, ["y"])

"""Models on padded batches: they skip the padding that Paddle never reads, and share batches."""

import json
import lzma

import numpy as np
import pytest

import lodserve
from lodserve.ops.batches import join_batches
from lodserve.ops.sizes import FREE, is_free
from support.cases import DATA, MODEL_TOLERANCES, assert_outputs, model_cases, tensors

TAGGER = DATA / "paddle" / "rnn_tagger"


def test_the_tagger_computes_nothing_on_its_padding():
    model, case = lodserve.load(TAGGER / "model", "numpy"), model_cases(TAGGER)[1]
    names = [node.op.name for node in model.graph.nodes]
    assert [names.count(each) for each in ("sequence_unpad", "broadcast_like")] == [1, 0]
    products = [node for node in model.graph.nodes if node.op.name in ("fc", "matmul", "embedding")]
    assert all(model.graph.values[node.outputs["out"]].levels for node in products)

    inputs = {name: each.data for name, each in tensors(case["inputs"]).items()}
    inputs["words"][np.arange(inputs["words"].shape[1]) >= inputs["lengths"][:, None]] = -99
    assert_outputs(model.run(inputs), tensors(case["outputs"]), MODEL_TOLERANCES)


def test_a_length_past_the_padding_is_refused():
    with pytest.raises(lodserve.InputError, match="length holds 3") as caught:
        lodserve.load(TAGGER / "model", "numpy").run({"words": [[1, 2]], "lengths": [3]})
    assert caught.value.field == "inputs.lengths"


def test_no_size_of_the_graph_has_an_identity():
    values = lodserve.load(TAGGER / "model", "numpy").graph.values.values()
    assert {id(size) for each in values for size in each.shape if is_free(size)} == {id(FREE)}


@pytest.mark.parametrize("version", ["2.6.2", "3.3.1"])
@pytest.mark.parametrize(
    "name",
    ["lstm_classifier", "learned_state_in_float64", "masked_attention", "causal_transformer"],
)
def test_requests_of_one_padded_size_share_a_batch(version, name, tmp_path):
    lines = lzma.decompress((DATA / "paddle_ops" / f"{version}-layers.jsonl.xz").read_bytes())
    (case,) = (each for each in map(json.loads, lines.splitlines()) if each["name"] == name)
    for file, content in case["files"].items():
        (tmp_path / file).write_bytes(bytes.fromhex(content))
    model, run = lodserve.load(tmp_path, "numpy"), case["runs"][0]
    assert model.estimate(tensors(run["inputs"])).is_batchable
    inputs, want = (
        {key: join_batches([each] * 3) for key, each in tensors(run[side]).items()}
        for side in ("inputs", "outputs")
    )
    assert_outputs(model.run(inputs), want, MODEL_TOLERANCES)

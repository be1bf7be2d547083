"""Layers give PyTorch's and Paddle's recorded answers, on tensors and in composed models."""

import json

import numpy as np
import pytest

import lodserve
from lodserve import Input, InputError, LoDTensor, ModelError, layers
from lodserve.layers import GRU, LSTM, Embedding, Linear, LSTMUnit
from lodserve.models.weights_file import read_safetensors
from support.cases import DATA, assert_outputs, assert_same, tensors, value_cases
from support.onnx_runtime import checked_export, run_onnx

STATE = DATA / "torch" / "layers.safetensors"
FROM_PYTORCH = [
    pytest.param(case, id=f"{case['prefix']}-{'-'.join(case['inputs'])}")
    for case in json.loads((DATA / "torch" / "cases.json").read_text())
]
POOLS = {
    "avg_pool1d": layers.AvgPool1d,
    "max_pool1d": layers.MaxPool1d,
    "adaptive_avg_pool1d": layers.AdaptiveAvgPool1d,
    "adaptive_max_pool1d": layers.AdaptiveMaxPool1d,
}


def by_name(names, results):
    return dict(zip(names, results if isinstance(results, tuple) else [results], strict=True))


def symbols_like(inputs):
    return {
        name: Input(name, [None, *each.shape[1:]], each.dtype, each.lod_level)
        for name, each in inputs.items()
    }


def call(case, inputs):
    layer = getattr(layers, case["layer"]).from_state_dict(STATE, case["prefix"])
    wants_state = {"return_state": True} if "h_n" in case["outputs"] else {}
    return by_name(case["outputs"], layer(**inputs, **wants_state))


def stored(prefix):
    names = [f"{kind}_{side}_l0" for kind in ("weight", "bias") for side in ("ih", "hh")]
    arrays = read_safetensors(STATE, [f"{prefix}.{name}" for name in names])
    return dict(zip(names, arrays.values(), strict=True))


@pytest.mark.parametrize("case", FROM_PYTORCH)
def test_gives_pytorchs_answers(case, backend):
    with lodserve.use_backend(backend):
        assert_outputs(call(case, tensors(case["inputs"])), tensors(case["outputs"]))


@pytest.mark.parametrize("case", FROM_PYTORCH)
def test_gives_them_composed_saved_and_exported(case, tmp_path):
    inputs, expected = tensors(case["inputs"]), tensors(case["outputs"])
    lodserve.compose(call(case, symbols_like(inputs))).save(tmp_path / "saved")
    model = lodserve.load(tmp_path / "saved")
    assert model.batches
    assert_outputs(model.run(inputs), expected)
    assert_outputs(run_onnx(checked_export(model.graph), inputs), expected)


@pytest.mark.parametrize(("op", "case"), [c for c in value_cases() if c.values[0] in POOLS])
def test_pooling_layers_give_paddles_answers(op, case):
    layer, inputs, expected = POOLS[op](**case["attrs"]), tensors(case["inputs"]), case["outputs"]
    assert_outputs(by_name(expected, layer(**inputs)), tensors(expected))
    model = lodserve.compose(by_name(expected, layer(**symbols_like(inputs))))
    assert_outputs(model.run(inputs), tensors(expected))


@pytest.mark.parametrize(("op", "case"), [c for c in value_cases() if c.values[0] == "lstm_unit"])
def test_lstm_unit_gives_paddles_answers(op, case):
    inputs = tensors(case["inputs"])
    weights = {name: inputs.pop(name, None) for name in ("weight", "bias")}
    sizes = inputs["x"].shape[1], inputs["cell_prev"].shape[1]
    unit = LSTMUnit(*sizes, **weights, **case["attrs"])
    assert_outputs(unit(**inputs)._asdict(), tensors(case["outputs"]))
    model = lodserve.compose(unit(**symbols_like(inputs))._asdict())
    assert_outputs(model.run(inputs), tensors(case["outputs"]))


def test_pooling_layers_take_positions_and_other_spellings():
    pool = layers.AvgPool1d(2, 2, 1, count_include_pad=True)
    assert pool([[[1.0, 2.0, 3.0]]]).data.tolist() == [[[0.5, 2.5]]]


def test_a_state_carries_on_where_it_stopped_even_past_an_empty_sequence():
    lstm = LSTM.from_state_dict(STATE, "lstm.stacked.")
    rows = np.random.default_rng(0).normal(size=(7, 3)).astype("float32")
    _, *whole = lstm(LoDTensor.from_sequences([rows[:4], rows[4:]]), return_state=True)
    _, *state = lstm(LoDTensor.from_sequences([rows[:1], rows[4:]]), return_state=True)
    _, *state = lstm(LoDTensor.from_sequences([rows[1:4], []]), *state, return_state=True)
    for got, want in zip(state, whole, strict=True):
        assert_same(got, want)


def test_takes_a_mapping_for_a_file():
    x = LoDTensor(np.ones((2, 3), "float32"), lengths=[2])
    from_file = GRU.from_state_dict(STATE, "gru.plain")
    assert_same(GRU.from_state_dict(stored("gru.plain"))(x), from_file(x))


@pytest.mark.parametrize(
    ("make", "width"),
    [
        (lambda seed: Linear(3, 4, seed=seed), 4),
        (lambda seed: LSTM(3, 4, 2, bidirectional=True, seed=seed), 8),
        (lambda seed: GRU(3, 4, seed=seed), 4),
    ],
)
def test_weights_that_are_left_out_come_from_the_seed(make, width):
    x = LoDTensor(np.ones((3, 3), "float32"), lengths=[2, 0, 1])
    first, again, other = (make(seed)(x) for seed in (1, 1, 2))
    assert (first.shape, first.lod) == ((3, width), x.lod)
    assert first.data.tolist() == again.data.tolist() != other.data.tolist()


def test_a_layer_keeps_its_own_weights_and_a_model_holds_them_once():
    weight = np.eye(2, dtype="float32")
    linear = Linear(2, 2, weight=weight, bias=[1, -9], act="relu")
    weight[:] = 0
    model = lodserve.compose({"y": linear(linear(Input("x", [None, 2])))})
    assert len(model.graph.weights) == 2
    assert model.run({"x": [[1, 2]]})["y"].data.tolist() == [[3, 0]]


def test_embedding_gives_zeros_for_the_padding_id():
    table = Embedding(2, 1, weight=[[5], [7]], padding_idx=-1)
    assert table([1, 0]).data.tolist() == [[0], [5]]


RAGGED = Input("x", [None, 3], lod_level=1)


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda: layers.MaxPool1d(0), "kernel_size should be greater"),
        (lambda: layers.AvgPool1d(2, ceil=True), "did you mean 'ceil_mode'"),
        (lambda: Linear(np.ones((2, 2)), 2), "in_features is a whole number"),
        (lambda: Linear(2, 3, weight=np.ones((3, 2))), r"weight must have shape \[2, 3\]"),
        (lambda: Linear(2, 3, act="swish"), "act is one of"),
        (lambda: Embedding(2, 3, padding_idx=2), "padding_idx 2 is out of range"),
        (lambda: LSTMUnit(2, 3, bias=np.ones(3)), r"bias must have shape \[12\]"),
        (lambda: GRU(3, 5)(np.ones((2, 3))), "x must be .* with 1 LoD level"),
        (lambda: GRU(4, 5)(RAGGED), r"x must have shape \[\?, 4\]"),
        (lambda: GRU(3, 5)(RAGGED, Input("h", [1, None, 4])), r"h_0 must have shape \[\?, 1, 5\]"),
        (lambda: LSTM(3, 5)(RAGGED, Input("h", [None, 1, 5])), "both h_0 and c_0"),
        (lambda: GRU.from_state_dict(STATE, "lstm.plain"), r"weight_ih_l0 must .* \[15, 3\]"),
    ],
)
def test_refuses_a_mistake_where_it_is_made(mistake, words):
    with pytest.raises(InputError, match=words):
        mistake()


@pytest.mark.parametrize(
    ("layer", "source", "prefix", "words"),
    [
        (Linear, STATE, "", "unknown tensor 'weight'"),
        (Linear, STATE, "lineer", "did you mean 'linear.weight'"),
        (Embedding, STATE, "linear", r"no use for the tensor\(s\) \['bias'\]"),
        (GRU, STATE, "projected", r"no use for the tensor\(s\) \['weight_hr_l0'\]"),
        (Linear, {"weight": np.ones(3)}, "", "'weight' must have 2 axes"),
        (GRU, dict(list(stored("gru.plain").items())[:3]), "", r"needs .*\['bias_hh_l0'\]"),
        (GRU, DATA / "torch" / "absent.safetensors", "", "no such file"),
        (GRU, DATA / "torch" / "cases.json", "", "no safetensors file"),
    ],
)
def test_refuses_a_state_dict_that_does_not_fit(layer, source, prefix, words):
    with pytest.raises(ModelError, match=words):
        layer.from_state_dict(source, prefix)


def test_a_module_is_told_from_its_state_dict():
    class Module:
        def state_dict(self):
            return {}

    with pytest.raises(InputError, match=r"got a Module; pass its `state_dict\(\)`"):
        layers.Linear.from_state_dict(Module())

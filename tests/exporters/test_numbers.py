"""Numbers that a runtime's kernels and optimiser get wrong unless the body sees to them."""

import functools
import itertools

import numpy as np
import pytest

from lodserve import Input, InputError, LoDTensor, Model, ModelError, compose, ops
from lodserve.exporters.writer import to_onnx
from lodserve.ops import ragged
from support.draws import CALLS, Draw, draw_call
from support.onnx_runtime import RUN_FAILURES, OnnxModel, one_node_graph, unoptimised

GRAPHS_PER_OP = 6
INTEGERS = [0, 1, -1, 2**24 + 1, 2**31 - 1, -(2**31), 2**32 + 5, 2**53, 2**53 + 1, -(2**63)]

# Their terms have both signs and are rounded before they cancel, so a small result has few digits.
CANCELLING = {
    "log_softmax",  # the greatest result is the logarithm of a sum that has rounded to about 1
    *("fc", "matmul", "sequence_conv", "row_conv", "conv2d", "cos_sim", "layer_norm", "gelu"),
    *("lstm_unit", "gru_unit", "dynamic_lstm", "dynamic_gru"),
}


def extremes(d, x):
    """Arrays to stand for `x`."""
    if x.dtype.kind == "b":
        return [d.rng.random(x.shape) < 0.5 for _ in range(12)]
    if x.dtype.kind == "i":
        pool = [n for n in INTEGERS if np.iinfo(x.dtype).min <= n <= np.iinfo(x.dtype).max]
        return [d.rng.choice(d.rng.choice(pool, 2), x.shape) for _ in range(12)]
    sizes, largest = 1 + d.rng.random(x.shape), np.finfo(x.dtype).max
    return [
        *(np.full(x.shape, constant) for constant in (3.3, -0.0, 1e6 + 0.1, -20, largest / 100)),
        *(sizes * factor for factor in (1e-30, 1e-12, -40, 1e12, -1e30)),
        sizes + 1e6,
        d.rng.choice([np.inf, -np.inf, np.nan, 1], x.shape),
    ]


def assert_close(got, want, floor=0.0):
    """The error is relative, since a later log or division would amplify it."""
    assert (got.dtype, got.shape, got.lod) == (want.dtype, want.shape, want.lod)
    if want.dtype.kind != "f":
        return np.testing.assert_array_equal(got.data, want.data)
    rtol = {"float32": 1e-4, "float64": 1e-9}[want.dtype.name]
    atol = max(rtol * floor, np.finfo(want.dtype).smallest_normal)
    return np.testing.assert_allclose(got.data, want.data, rtol, atol)


def random_graphs(op):
    for seed in itertools.count():
        d = Draw([seed, *op.name.encode()])
        inputs, attrs = draw_call(d, op)
        try:
            graph, feed = one_node_graph(op.name, op.bind(inputs, attrs).inputs, attrs)
        except (InputError, ModelError):
            continue
        if all(x.data.size for x in feed.values()):
            yield d, graph, feed


@pytest.mark.parametrize("op_name", [name for name in CALLS if name != "sequence_mask"])
def test_every_body_on_extreme_rows(op_name):
    op = ops.find_op(op_name)
    for d, graph, feed in itertools.islice(random_graphs(op), GRAPHS_PER_OP):
        model = Model(graph, "numpy")
        exported = OnnxModel(to_onnx(graph, d.one_of("functions", "inline")))
        choices = {name: extremes(d, x) for name, x in feed.items() if name not in op.weight_names}
        attrs = graph.nodes[0].attrs
        if attrs.get("causal") or attrs.get("window") is not None:
            # Whether a NaN or an infinity passes a mask is left open.
            choices = {name: arrays[:-1] for name, arrays in choices.items()}
        for arrays in zip(*choices.values(), strict=True):
            request = feed | {
                name: LoDTensor(np.asarray(array, feed[name].dtype), feed[name].lod)
                for name, array in zip(choices, arrays, strict=True)
            }
            print(graph.nodes[0].attrs, request)  # shown if the test fails
            try:
                results = model.run(request)
            except InputError:
                with pytest.raises(RUN_FAILURES):
                    exported.run(request)
                continue
            for got, want in zip(exported.run(request).values(), results.values(), strict=True):
                largest = abs(want.data[np.isfinite(want.data)]).max(initial=1)
                assert_close(got, want, floor=largest if op_name in CANCELLING else 0)


def f32(*values):
    return np.array(values, "float32")


def f64(*values):
    return np.array(values, "float64")


def through(*dtypes):
    return lambda x: functools.reduce(lambda y, dtype: ops.cast(y, dtype=dtype), dtypes, x)


def joined(*functions):
    return lambda x: ops.concat([function(x) for function in functions], axis=0)


def padded_with(pad_value):
    return lambda x: ops.sequence_pool(x, pool_type="sum", pad_value=pad_value)


def offset_layer(x):
    """Subtracts 1e6 and then adds 0.1, which one float32 bias cannot do."""
    return ops.fc(x, f32([1, 1, 1]), f32(-1e6, -1e6, -1e6)) + f32(0.1, 0.1, 0.1)


LONG = np.full((1, 200_000, 2), 3.3, "float32")
CASES = {
    "layer_norm": (lambda x: ops.layer_norm(x, epsilon=1e-12), np.full((2, 768), 3.3, "float32")),
    "tiny_epsilon": (lambda x: ops.layer_norm(x, epsilon=1e-60), f64([2, 2])),
    "log_sigmoid": (lambda x: ops.log(ops.sigmoid(x)), f32(-20, -80, 0)),
    "log_sigmoid_64": (lambda x: ops.log(ops.sigmoid(x)), f64(-50, -700)),
    "fc_sigmoid": (lambda x: ops.fc(x, f32([1]), act="sigmoid"), f32([-20])),
    "integer_sum": (ops.reduce_sum, np.array([[2**53, 1], [2**62, -(2**62)]])),
    "cancelling_sum": (ops.reduce_sum, f32(1e8, 1, -1e8)),
    "huge_mean": (ops.reduce_mean, f32(3e38, 3e38)),
    "long_mean": (lambda x: ops.adaptive_avg_pool1d(x, output_size=1, data_format="NLC"), LONG),
    "long_windows": (lambda x: ops.adaptive_avg_pool1d(x, output_size=2, data_format="NLC"), LONG),
    "long_kernel": (lambda x: ops.avg_pool1d(x, kernel_size=100_000, data_format="NLC"), LONG),
    "long_softmax": (
        lambda x: ops.softmax(x, axis=1),
        np.pad(LONG, [(0, 0), (1, 0), (0, 0)], constant_values=4),
    ),
    "tiny_bias": (lambda x: ops.absolute(ops.scale(-x, bias=1e-60)), f64(0)),
    "tiny_operand": (lambda x: ops.absolute(1e-60 + ops.absolute(x)), f64(0)),
    "almost_one": (lambda x: ops.log(ops.absolute(x) * (1 + 1e-12)), f64(1)),
    "adding_zero": (lambda x: ops.tanh(ops.tanh(x) + 0.0), f32(-0.0)),
    "scaled_product": (lambda x: (x * 1e-30) @ f32([1e30]), f32([1e30])),
    "relu_clip_64": (lambda x: ops.clip(ops.relu(x), min=0.1, max=1), f64(-3, 0.5, 3)),
    "narrowing": (through("float32", "float64"), f64(0.1)),
    "rounding_integers": (through("float32", "float64"), np.array([2**24 + 1])),
    "rounding_wide_integers": (through("float64", "float32"), np.array([2**60 + 2**36 + 1])),
    "dropping_fractions": (through("int32", "float64"), f64(-2147483648.9, 2147483647.9)),
    "scales_of_zero": (joined(lambda x: x * 0.0, lambda x: x * -0.0), f32(1)),
    "close_scales": (lambda x: ops.scale(x, scale=0.1) - ops.scale(x, scale=0.1 + 1e-12), f64(1)),
    "slopes_of_zero": (
        joined(*(functools.partial(ops.leaky_relu, alpha=zero) for zero in (0.0, -0.0))),
        f32(-1),
    ),
    "pads_of_zero": (joined(padded_with(0.0), padded_with(-0.0)), ragged([], [[1.0]])),
    "maximum_of_zero": (lambda x: ops.sequence_pool(x, pool_type="max"), ragged([[-0.0]])),
    "gradient_of_zero": (
        lambda x: ops.sequence_pool_grad(x, f32([-0.0]), pool_type="last"),
        ragged([[1.0], [2.0]]),
    ),
    "offset_gru": (
        lambda x: ops.dynamic_gru(offset_layer(x), f32([0.3, 0.2, 0.1])),
        ragged([[1000001.0], [1000000.5]]),
    ),
    "huge_candidate": (
        lambda x: ops.dynamic_gru(x, f32([0, 0, 0]), candidate_activation="relu"),
        ragged([[-20.0, 0.0, 1e8]]),
    ),
    "huge_gru_state": (
        lambda x: ops.dynamic_gru(x, f32([0, 0, 0]), h_0=f32([1e8]), origin_mode=True),
        ragged([[-20.0, 0.0, 0.0]]),
    ),
    "tiny_gru": (lambda x: ops.dynamic_gru(x, f32([1, 1, 1])), ragged([[1e-20] * 3] * 2)),
    "tiny_lstm": (
        lambda x: ops.dynamic_lstm(x, f32([1, 1, 1, 1]), f32([0] * 7)).hidden,
        ragged([[1e-20] * 4] * 2),
    ),
    "huge_state": (
        lambda x: (
            ops.dynamic_lstm(
                x, f32([0, 0, 0, 0]), f32([0, 0, 0, 0]), f32([0]), f32([1e8]), use_peepholes=False
            ).hidden
        ),
        ragged([[0.0, 0.0, -20.0, 0.0]]),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_a_known_trap(name):
    function, x = CASES[name]
    x = LoDTensor(x)
    symbol = Input("x", [None, *x.shape[1:]], x.dtype, x.lod_level)
    model = Model(compose({"y": function(symbol)}, backend="numpy").graph, "numpy", optimize=False)
    want = model.run({"x": x})["y"]
    for mode, options in itertools.product(["functions", "inline"], [None, unoptimised()]):
        got = OnnxModel(to_onnx(model.graph, mode), options=options).run({"x": x})["y"]
        assert_close(got, want)
        np.testing.assert_array_equal(np.signbit(got.data), np.signbit(want.data))
        if want.dtype == "float64" or name.startswith("rounding"):
            np.testing.assert_allclose(got.data, want.data, rtol=1e-14)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("axes", [[1, 0, 2], [1, 2, 0]])
def test_a_product_of_transposes(axes, dtype):
    for rows, is_free in itertools.product([0, 2], [True, False]):
        x = np.arange(rows * 12, dtype=dtype).reshape(rows, 3, 4)
        moved = ops.transpose(Input("x", [None if is_free else rows, 3, 4], dtype), axes=axes)
        model = compose({"y": ops.matmul(moved, moved, transpose_y=True)}, backend="numpy")
        got = OnnxModel(to_onnx(model.graph)).run({"x": x})["y"]
        np.testing.assert_array_equal(got.data, x.transpose(axes) @ x.transpose(axes).mT)

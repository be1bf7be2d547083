"""Single steps of an LSTM or a GRU."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from ...ops.primitives import Activation
from ..builder import Builder
from ..checks import expect_shape, sizes
from ..primitives import activate, column_blocks, linear, sigmoid
from ..tracing import onnx_body
from ..values import Value

Function = Callable[[Value], Value]


@onnx_body("lstm_unit")
def lstm_unit(
    onnx: Builder,
    x: Value,
    hidden_prev: Value,
    cell_prev: Value,
    weight: Value,
    bias: Value | None,
    *,
    forget_bias: float,
) -> tuple[Value, Value]:
    (batch, inputs), width = sizes(x), sizes(hidden_prev)[1]
    hidden_prev = expect_shape(hidden_prev, "hidden_prev", (batch, width), "[B, H]")
    cell_prev = expect_shape(cell_prev, "cell_prev", (batch, width), "[B, H]")
    weight = expect_shape(weight, "weight", (inputs + width, 4 * width), "[D+H, 4H]")
    bias = expect_shape(bias, "bias", (4 * width,), "[4H]")
    gates = linear(onnx.Concat(x, hidden_prev, axis=1), weight, bias)
    return _lstm_step(gates, cell_prev, forget_bias)


@onnx_body("lstm_gates")
def lstm_gates(
    onnx: Builder, x: Value, cell_prev: Value, *, forget_bias: float
) -> tuple[Value, Value]:
    batch, width = sizes(cell_prev)
    x = expect_shape(x, "x", (batch, 4 * width), "[B, 4H], as cell_prev is [B, H]")
    return _lstm_step(x, cell_prev, forget_bias)


def _lstm_step(gates: Value, cell_prev: Value, forget_bias: float) -> tuple[Value, Value]:
    onnx = gates.onnx
    i, f, o, g = column_blocks(gates, cell_prev.size(1), 4)
    kept = sigmoid(f + forget_bias if forget_bias else f) * cell_prev
    cell = kept + sigmoid(i) * onnx.Tanh(g)
    return sigmoid(o) * onnx.Tanh(cell), cell


@onnx_body("gru_unit")
def gru_unit(
    onnx: Builder,
    x: Value,
    hidden_prev: Value,
    weight: Value,
    bias: Value | None,
    *,
    activation: Activation,
    gate_activation: Activation,
    origin_mode: bool,
) -> tuple[Value, Value, Value]:
    batch, width = sizes(x)[0], sizes(weight)[0]
    hidden_prev = expect_shape(hidden_prev, "hidden_prev", (batch, width), "[B, H]")
    bias = expect_shape(bias, "bias", (1, 3 * width), "[1, 3H]")
    x, weight = with_gates(x, weight, 3)
    x = x if bias is None else onnx.Sum(x, bias)  # older ONNX Runtime fails on an empty Add
    matrices, activations = gru_matrices(weight), gru_functions(gate_activation, activation)
    return gru_step(x, hidden_prev, weight.size(0), matrices, activations, origin_mode)


def with_gates(x: Value, weight: Value, gates: int) -> tuple[Value, Value]:
    rows, width = sizes(x)[0], sizes(weight)[0]
    return (
        expect_shape(x, "x", (rows, gates * width), f"{gates}H wide, as weight has H rows"),
        expect_shape(weight, "weight", (width, gates * width), f"[H, {gates}H]"),
    )


def gru_functions(gate: Activation, candidate: Activation) -> tuple[Function, Function]:
    return partial(activate, act=gate), partial(activate, act=candidate)


def gru_matrices(weight: Value) -> tuple[Value, Value]:
    onnx, width = weight.onnx, weight.size(0)
    boundary = 2 * width * width
    gates = weight.flat[:boundary].reshape(onnx.vector(width, 2 * width))
    candidate = weight.flat[boundary:].reshape(onnx.vector(width, width))
    if weight.scale is None:
        return gates, candidate
    size = weight.shape[0]
    return (
        replace(gates, declared=(size, 2 * size), scale=weight.scale[: 2 * size]),
        replace(candidate, declared=(size, size), scale=weight.scale[2 * size :]),
    )


def gru_step(
    x: Value,
    h: Value,
    width: Value,
    matrices: tuple[Value, Value],
    activations: tuple[Function, Function],
    origin_mode: bool,
    reset_after: bool = False,
    recurrent_bias: Value | None = None,
) -> tuple[Value, Value, Value]:
    """The new state, the reset old state, and the three gates."""
    onnx = x.onnx
    x_gates, x_candidate = onnx.node("Split", x, onnx.vector(2 * width, width), axis=1, outputs=2)
    gates = activations[0](linear(h, matrices[0], x_gates))
    update, reset = column_blocks(gates, width, 2)
    if reset_after:
        candidate = x_candidate + reset * linear(h, matrices[1], recurrent_bias)
    else:
        x_candidate = x_candidate if recurrent_bias is None else x_candidate + recurrent_bias
        candidate = linear(reset * h, matrices[1], x_candidate)
    candidate = activations[1](candidate)
    gated, rest = (h, candidate) if origin_mode else (candidate, h)
    return update * gated + (1 - update) * rest, reset * h, onnx.Concat(gates, candidate, axis=1)

"""LSTM and GRU cells: a step in standard ops, and the same cell as ONNX's own node."""

from ...ops.primitives import Activation
from ..builder import Builder
from ..primitives import activate, column_blocks, linear
from ..recurrence import Native, run_cell
from ..tracing import onnx_body
from ..values import Value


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
    gates = linear(onnx.Concat(x, hidden_prev, axis=1), weight, bias)
    return lstm_gates(onnx, gates, cell_prev, forget_bias=forget_bias)


@onnx_body("lstm_gates")
def lstm_gates(
    onnx: Builder, x: Value, cell_prev: Value, *, forget_bias: float
) -> tuple[Value, Value]:
    i, f, o, g = column_blocks(x, cell_prev.size(1), 4)
    kept = onnx.Sigmoid(f + forget_bias if forget_bias else f) * cell_prev
    cell = kept + onnx.Sigmoid(i) * onnx.Tanh(g)
    return onnx.Sigmoid(o) * onnx.Tanh(cell), cell


@onnx_body("dynamic_lstm")
def dynamic_lstm(
    onnx: Builder,
    x: Value,
    weight: Value,
    bias: Value,
    h_0: Value | None,
    c_0: Value | None,
    *,
    use_peepholes: bool,
    is_reverse: bool,
    gate_activation: Activation,
    cell_activation: Activation,
    candidate_activation: Activation,
) -> tuple[Value, Value | None]:
    width, wants_cells = weight.size(0), "cell" in onnx.wanted
    biases = column_blocks(bias, width, 7 if use_peepholes else 4)
    gate_bias, peepholes = onnx.Concat(*biases[:4], axis=1), biases[4:]

    def gate(value: Value, which: int, c: Value) -> Value:
        return activate(value + peepholes[which] * c if peepholes else value, gate_activation)

    def step(x_t: Value, h: Value, c: Value) -> tuple[list[Value], Value]:
        g, i, f, o = column_blocks(linear(h, weight, x_t + gate_bias), width, 4)
        c = activate(g, candidate_activation) * gate(i, 0, c) + c * gate(f, 1, c)
        h = gate(o, 2, c) * activate(c, cell_activation)
        return [h, c], onnx.Concat(h, c, axis=1) if wants_cells else h

    if wants_cells:  # ONNX's LSTM gives only the last cell state
        both = run_cell(x, weight, [h_0, c_0], step, None, is_reverse, results=2)
        hidden, cell = column_blocks(both, width, 2)
        return hidden, cell

    def reordered(columns: Value) -> Value:
        g, i, f, o = column_blocks(columns, width, 4)
        return onnx.Concat(i, o, f, g, axis=1)

    activations = gate_activation, candidate_activation, cell_activation
    joined = onnx.Concat(peepholes[0], peepholes[2], peepholes[1], axis=1) if peepholes else None
    native = Native("LSTM", weight, gate_bias, reordered, activations, peepholes=joined)
    return run_cell(x, weight, [h_0, c_0], step, native, is_reverse), None


@onnx_body("dynamic_gru")
def dynamic_gru(
    onnx: Builder,
    x: Value,
    weight: Value,
    bias: Value | None,
    h_0: Value | None,
    recurrent_bias: Value | None,
    *,
    is_reverse: bool,
    origin_mode: bool,
    gate_activation: Activation,
    candidate_activation: Activation,
    reset_after: bool,
) -> Value:
    width, matrices = weight.size(0), _gru_matrices(weight)
    activations = gate_activation, candidate_activation

    def step(x_t: Value, h: Value) -> tuple[list[Value], Value]:
        x_t = x_t if bias is None else x_t + bias
        h = _gru_step(
            x_t, h, width, matrices, activations, origin_mode, reset_after, recurrent_bias
        )[0]
        return [h], h

    def reordered(columns: Value) -> Value:
        """ONNX's update gate keeps the old state, and 1 - sigmoid(u) is sigmoid(-u)."""
        u, r, c = column_blocks(columns, width, 3)
        return columns if origin_mode else onnx.Concat(-u, r, c, axis=1)

    native = None
    if origin_mode or gate_activation == "sigmoid":
        joined, attrs = onnx.Concat(*matrices, axis=1), {"linear_before_reset": reset_after}
        native = Native("GRU", joined, bias, reordered, activations, recurrent_bias, attrs=attrs)
    return run_cell(x, weight, [h_0], step, native, is_reverse)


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
    x = x if bias is None else x + bias
    matrices, activations = _gru_matrices(weight), (gate_activation, activation)
    return _gru_step(x, hidden_prev, weight.size(0), matrices, activations, origin_mode)


def _gru_matrices(weight: Value) -> tuple[Value, Value]:
    onnx, width = weight.onnx, weight.size(0)
    boundary = 2 * width * width
    return (
        weight.flat[:boundary].reshape(onnx.vector(width, 2 * width)),
        weight.flat[boundary:].reshape(onnx.vector(width, width)),
    )


def _gru_step(
    x: Value,
    h: Value,
    width: Value,
    matrices: tuple[Value, Value],
    activations: tuple[Activation, Activation],
    origin_mode: bool,
    reset_after: bool = False,
    recurrent_bias: Value | None = None,
) -> tuple[Value, Value, Value]:
    """The new state, the reset old state, and the three gates."""
    onnx = x.onnx
    x_gates, x_candidate = onnx.node("Split", x, onnx.vector(2 * width, width), axis=1, outputs=2)
    gates = activate(linear(h, matrices[0], x_gates), activations[0])
    update, reset = column_blocks(gates, width, 2)
    if reset_after:
        candidate = x_candidate + reset * linear(h, matrices[1], recurrent_bias)
    else:
        x_candidate = x_candidate if recurrent_bias is None else x_candidate + recurrent_bias
        candidate = linear(reset * h, matrices[1], x_candidate)
    candidate = activate(candidate, activations[1])
    gated, rest = (h, candidate) if origin_mode else (candidate, h)
    return update * gated + (1 - update) * rest, reset * h, onnx.Concat(gates, candidate, axis=1)

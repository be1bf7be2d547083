"""Recurrences: a step in standard ops, and for an LSTM or a GRU the same as ONNX's own node."""

from collections.abc import Sequence

from ...ops.dtypes import FLOAT32
from ...ops.primitives import Activation
from ..builder import Builder
from ..checks import expect_shape, sizes
from ..primitives import activate, column_blocks, linear
from ..recurrence import Native, run_cell
from ..tracing import onnx_body
from ..values import Value
from .cells import gru_functions, gru_matrices, gru_step, with_gates
from .elementwise import clip

# Any other candidate may be so large that it magnifies the absolute error of the runtime's gates.
_BOUNDED = "sigmoid", "tanh"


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
    gate_bias, peepholes = _lstm_biases(bias, weight, use_peepholes)
    x, weight = with_gates(x, weight, 4)
    activations = gate_activation, candidate_activation, cell_activation

    def step(x_t: Value, h: Value, c: Value) -> tuple[list[Value], Value]:
        h, c = _lstm_step(linear(h, weight, x_t + gate_bias), c, width, peepholes, activations)
        return [h, c], onnx.Concat(h, c, axis=1) if wants_cells else h

    if wants_cells:  # ONNX's LSTM gives only the last cell state
        both = run_cell(x, [weight, weight], [h_0, c_0], step, None, is_reverse, results=2)
        hidden, cell = column_blocks(both, width, 2)
        return hidden, cell
    if candidate_activation not in _BOUNDED:
        return run_cell(x, [weight, weight], [h_0, c_0], step, None, is_reverse), None

    def reordered(columns: Value) -> Value:
        g, i, f, o = column_blocks(columns, width, 4)
        return onnx.Concat(i, o, f, g, axis=1)

    joined = onnx.Concat(peepholes[0], peepholes[2], peepholes[1], axis=1) if peepholes else None
    native = Native("LSTM", weight, gate_bias, reordered, activations, peepholes=joined)
    return run_cell(x, [weight, weight], [h_0, c_0], step, native, is_reverse), None


@onnx_body("dynamic_lstmp")
def dynamic_lstmp(
    onnx: Builder,
    x: Value,
    weight: Value,
    proj_weight: Value,
    bias: Value,
    h_0: Value | None,
    c_0: Value | None,
    *,
    use_peepholes: bool,
    is_reverse: bool,
    gate_activation: Activation,
    cell_activation: Activation,
    candidate_activation: Activation,
    proj_activation: Activation,
    cell_clip: float | None,
    proj_clip: float | None,
) -> tuple[Value, Value | None]:
    size, state_size = sizes(proj_weight)
    weight = expect_shape(weight, "weight", (state_size, 4 * size), "[P, 4H]")
    x = expect_shape(x, "x", (sizes(x)[0], 4 * size), "4H wide, as proj_weight has H rows")
    width, wants_cells = proj_weight.size(0), "cell" in onnx.wanted
    gate_bias, peepholes = _lstm_biases(bias, proj_weight, use_peepholes)
    activations = gate_activation, candidate_activation, cell_activation

    def step(x_t: Value, h: Value, c: Value) -> tuple[list[Value], Value]:
        gates = linear(h, weight, x_t + gate_bias)
        h, c = _lstm_step(gates, c, width, peepholes, activations, cell_clip)
        h = _clipped(activate(linear(h, proj_weight), proj_activation), proj_clip)
        return [h, c], onnx.Concat(h, c, axis=1) if wants_cells else h

    rows = run_cell(x, [weight, proj_weight], [h_0, c_0], step, None, is_reverse, 1 + wants_cells)
    if not wants_cells:
        return rows, None
    projection, cell = onnx.node(
        "Split", rows, onnx.vector(weight.size(0), width), axis=1, outputs=2
    )
    return projection, cell


def _lstm_biases(bias: Value, weight: Value, use_peepholes: bool) -> tuple[Value, list[Value]]:
    """The gates' bias, and any peepholes. `weight` has H rows."""
    blocks = 7 if use_peepholes else 4
    bias = expect_shape(bias, "bias", (1, blocks * sizes(weight)[0]), f"[1, {blocks}H]")
    biases = column_blocks(bias, weight.size(0), blocks)
    # Older ONNX Runtime cannot load a product with an empty constant.
    return bias.onnx.Concat(*biases[:4], axis=1), [] if weight.shape[0] == 0 else biases[4:]


def _lstm_step(
    gates: Value,
    c: Value,
    width: Value,
    peepholes: Sequence[Value],
    activations: Sequence[Activation],
    cell_clip: float | None = None,
) -> tuple[Value, Value]:
    on_gates, on_candidate, on_cell = activations

    def gate(value: Value, which: int, c: Value) -> Value:
        return activate(value + peepholes[which] * c if peepholes else value, on_gates)

    g, i, f, o = column_blocks(gates, width, 4)
    c = _clipped(activate(g, on_candidate) * gate(i, 0, c) + c * gate(f, 1, c), cell_clip)
    return gate(o, 2, c) * activate(c, on_cell), c


def _clipped(x: Value, bound: float | None) -> Value:
    return x if bound is None else clip(x.onnx, x, min=-bound, max=bound)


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
    size = sizes(weight)[0]
    bias = expect_shape(bias, "bias", (1, 3 * size), "[1, 3H]")
    recurrent_bias = expect_shape(recurrent_bias, "recurrent_bias", (1, size), "[1, H]")
    x, weight = with_gates(x, weight, 3)
    width, matrices = weight.size(0), gru_matrices(weight)
    activations = gate_activation, candidate_activation
    functions = gru_functions(*activations)
    is_bounded = candidate_activation in _BOUNDED
    if gate_activation == "sigmoid" and x.dtype == FLOAT32 and is_bounded and h_0 is None:
        # One node a step instead of four. With a state within 1, its error is that of rounding.
        functions = onnx.Sigmoid, functions[1]

    def step(x_t: Value, h: Value) -> tuple[list[Value], Value]:
        x_t = x_t if bias is None else x_t + bias
        h = gru_step(x_t, h, width, matrices, functions, origin_mode, reset_after, recurrent_bias)[
            0
        ]
        return [h], h

    def reordered(columns: Value) -> Value:
        """ONNX's update gate keeps the old state, and 1 - sigmoid(u) is sigmoid(-u)."""
        u, r, c = column_blocks(columns, width, 3)
        return columns if origin_mode else onnx.Concat(-u, r, c, axis=1)

    native = None
    if is_bounded and (origin_mode or gate_activation == "sigmoid"):
        joined, attrs = onnx.Concat(*matrices, axis=1), {"linear_before_reset": reset_after}
        native = Native("GRU", joined, bias, reordered, activations, recurrent_bias, attrs=attrs)
    return run_cell(x, [weight], [h_0], step, native, is_reverse)


@onnx_body("dynamic_rnn")
def dynamic_rnn(
    onnx: Builder,
    x: Value,
    weight: Value,
    bias: Value | None,
    h_0: Value | None,
    *,
    is_reverse: bool,
    activation: Activation,
) -> Value:
    bias = expect_shape(bias, "bias", (1, sizes(weight)[0]), "[1, H]")
    x, weight = with_gates(x, weight, 1)

    def step(x_t: Value, h: Value) -> tuple[list[Value], Value]:
        h = activate(linear(h, weight, x_t if bias is None else x_t + bias), activation)
        return [h], h

    return run_cell(x, [weight], [h_0], step, None, is_reverse)

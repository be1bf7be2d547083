"""LSTMs and GRUs.

Over sequences there are two forms, and the file chooses between them for each batch. ONNX's own
LSTM and GRU nodes take a step quickly, but they pad to the longest sequence and insist on
projecting their input, which here costs a product with a permutation matrix. A loop over groups
of sequences does neither, but pays for each of its nodes at every step.
"""

from collections.abc import Callable, Sequence
from typing import Any

from ...ops.arrays import FLOAT32, INT64
from ...ops.primitives import Activation
from ...ops.sizes import FREE
from ..builder import Builder
from ..levels import is_finite
from ..primitives import (
    Padded,
    activate,
    column_blocks,
    is_nearly_full,
    linear,
    run_in_groups,
    run_padded,
)
from ..tracing import onnx_body
from ..values import Value

# One pass of a loop costs about as much time as this many multiply-adds.
_PASS_WORK = 1_500_000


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

    stepwise = _stepwise(x, step, width, [h_0, c_0])
    if wants_cells:  # ONNX's LSTM gives only the last cell state
        both = run_in_groups(x.levels[0], stepwise, _no_rows(x, 2 * width), is_reverse)
        hidden, cell = column_blocks(both, width, 2)
        return hidden, cell

    def reordered(columns: Value) -> Value:
        g, i, f, o = column_blocks(columns, width, 4)
        return onnx.Concat(i, o, f, g, axis=1)

    inputs = [*_native_weights(weight, gate_bias, None, width * 4, reordered), None, h_0, c_0]
    if peepholes:
        inputs.append(onnx.Concat(peepholes[0], peepholes[2], peepholes[1], axis=1))
    activations = [gate_activation, candidate_activation, cell_activation]
    native = _native("LSTM", x, weight, inputs, [h_0, c_0], activations)
    return _recur(x, weight, [bias, h_0, c_0], native, stepwise, is_reverse), None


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
        joined = onnx.Concat(*matrices, axis=1)
        inputs = [*_native_weights(joined, bias, recurrent_bias, width * 3, reordered), None, h_0]
        native = _native(
            "GRU", x, weight, inputs, [h_0], activations, linear_before_reset=reset_after
        )
    stepwise = _stepwise(x, step, width, [h_0])
    return _recur(x, weight, [bias, h_0, recurrent_bias], native, stepwise, is_reverse)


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
    return rest + update * (gated - rest), reset * h, onnx.Concat(gates, candidate, axis=1)


def _recur(
    x: Value,
    weight: Value,
    others: Sequence[Value | None],
    native: Padded | None,
    stepwise: Padded,
    reverse: bool,
) -> Value:
    onnx, level = x.onnx, x.levels[0]

    def in_a_loop() -> Value:
        return run_in_groups(level, stepwise, _no_rows(x, weight.size(0)), reverse)

    # ONNX Runtime has the nodes for float32 only, and the width is an attribute of theirs.
    if native is None or x.dtype != FLOAT32 or weight.shape[0] is FREE or weight.shape[0] == 0:
        return in_a_loop()
    suits_native = (
        (level.total > 0)  # ONNX Runtime would abort
        & (level.count <= max(1, _PASS_WORK // (weight.shape[1] or 1) ** 2))
        & is_nearly_full(level.count, level.longest, level.total)
        # The projection would spread one NaN or infinity over its whole row.
        & is_finite(x, weight, *(each for each in others if each is not None))
    )
    return onnx.branch(suits_native, lambda: run_padded(level, native, reverse), in_a_loop)


def _stepwise(
    x: Value,
    step: Callable[..., tuple[list[Value], Value]],
    width: Value,
    initial: Sequence[Value | None],
) -> Padded:
    """A loop over `step(x_t, *state)`, which gives the next state and its result."""
    onnx = x.onnx

    def compute(members: Value, rows: Value) -> Value:
        def one_pass(number: Value, *state: Value) -> tuple[list[Value], list[Value]]:
            following, result = step(x[rows[number]], *state)
            return following, [result]

        zeros = onnx.full(onnx.vector(members.size(0), width), 0, x.dtype)
        state = [zeros if each is None else _states_of(x, each, members) for each in initial]
        return onnx.loop(rows.size(0), one_pass, state)[-1]

    return compute


def _native(
    op_type: str,
    x: Value,
    weight: Value,
    inputs: Sequence[Value | None],
    initial: Sequence[Value | None],
    activations: Sequence[Activation],
    **attrs: Any,
) -> Padded:
    """An LSTM or GRU node, given its inputs after X. Those in `initial` have a row a sequence."""
    onnx = x.onnx
    attrs["activations"] = [
        "Affine" if each == "identity" else each.title() for each in activations
    ]
    if count := activations.count("identity"):
        attrs |= {"activation_alpha": [1.0] * count, "activation_beta": [0.0] * count}

    def compute(members: Value, rows: Value) -> Value:
        arguments = [
            onnx.Unsqueeze(_states_of(x, each, members), [0])
            if each is not None and any(each is state for state in initial)
            else each
            for each in inputs
        ]
        states = onnx.node(op_type, x[rows], *arguments, hidden_size=weight.shape[0], **attrs)[0]
        return onnx.Squeeze(states, [1])

    return compute


def _native_weights(
    weight: Value,
    bias: Value | None,
    recurrent_bias: Value | None,
    columns: Value,
    reordered: Callable[[Value], Value],
) -> list[Value]:
    """W, R and B of an ONNX recurrence. A runtime works them out once, when it loads the file."""
    onnx = weight.onnx
    numbers = onnx.arange(columns.cast(INT64))
    identity = numbers.column.equals(numbers).cast(weight.dtype)
    matrices = [onnx.Transpose(reordered(each), perm=[1, 0]) for each in (identity, weight)]
    zeros = onnx.full(onnx.vector(1, columns), 0, weight.dtype)
    second = zeros
    if recurrent_bias is not None:
        second = onnx.Pad(recurrent_bias, onnx.vector(0, columns - recurrent_bias.size(1), 0, 0))
    biases = onnx.Concat(zeros if bias is None else reordered(bias), second, axis=1)
    return [*(onnx.Unsqueeze(matrix, [0]) for matrix in matrices), biases]


def _states_of(x: Value, initial: Value, members: Value) -> Value:
    fits = initial.size(0).equals(x.levels[0].count)
    return initial.provided(fits, "an initial state must have a row for each sequence")[members]


def _no_rows(x: Value, width: Value) -> Value:
    return x.onnx.full(x.onnx.vector(0, width), 0, x.dtype)

"""Single steps of an LSTM or a GRU."""

from typing import Annotated

from ..arrays import Array
from ..backend import Backend
from ..checks import expect_shape
from ..declaration import op
from ..example import Example
from ..inputs import Floats, Weight
from ..pairing import shared_levels
from ..plan import Plan, data_of
from ..primitives import Activation, GRUCell, Packed
from ..sizes import either
from ..tensor import Tensor


@op(
    Example(
        ([[0.380797]], [[1.0]]),
        x=[[1.0]],
        hidden_prev=[[0.0]],
        cell_prev=[[2.0]],
        weight=[[0.0] * 4] * 2,
    ),
    outputs=("hidden", "cell"),
    tapeable=True,
)
def lstm_unit(
    x: Annotated[Floats, "[B, D]"],
    hidden_prev: Annotated[Floats, "[B, H]"],
    cell_prev: Annotated[Floats, "[B, H]"],
    weight: Annotated[Weight, "[D+H, 4H]"],
    bias: Annotated[Weight, "[4H]"] | None = None,
    *,
    forget_bias: float = 0.0,
) -> Plan:
    """One LSTM step: `lstm_gates` of `concat(x, hidden_prev) @ weight + bias`.

    The column blocks are in the order input, forget, output, candidate, which is not that of
    `dynamic_lstm`, PyTorch or ONNX.
    """
    (batch, inputs), width = x.shape, hidden_prev.shape[1]
    expect_shape(hidden_prev, "hidden_prev", (batch, width), "a row for each row of x")
    expect_shape(cell_prev, "cell_prev", (batch, width), "that of hidden_prev")
    if weight.shape != (wanted := (inputs + width, 4 * width)):  # the message is dear to write
        expect_shape(weight, "weight", wanted, f"[D+H, 4H], D = {inputs}, H = {width}")
    expect_shape(bias, "bias", (4 * width,), "[4H]")
    shared_levels(x=x, hidden_prev=hidden_prev, cell_prev=cell_prev)

    def run(on: Backend) -> tuple[Array, Array]:
        joined = on.concatenate([x.data, hidden_prev.data], 1)
        gates = on.linear(joined, on.pack(weight), data_of(bias))
        return on.lstm_gates(gates, cell_prev.data, forget_bias)

    state = Tensor(x.dtype, (batch, width))
    return Plan(
        (state, state),
        run,
        apart=True,
        prepare=lambda on: on.pack(weight),
        work=lambda: batch * (inputs + width) * 4 * width,
    )


@op(
    Example(([[0.380797]], [[1.0]]), x=[[0.0, 0.0, 0.0, 0.0]], cell_prev=[[2.0]]),
    outputs=("hidden", "cell"),
    tapeable=True,
)
def lstm_gates(
    x: Annotated[Floats, "[B, 4H]"],
    cell_prev: Annotated[Floats, "[B, H]"],
    *,
    forget_bias: float = 0.0,
) -> Plan:
    """The part of an LSTM step after its matrix product, from the column blocks i, f, o, g of `x`.

    cell   = sigmoid(f + forget_bias) * cell_prev + sigmoid(i) * tanh(g)
    hidden = sigmoid(o) * tanh(cell)
    """
    batch, width = cell_prev.shape
    expect_shape(x, "x", (batch, 4 * width), "[B, 4H], as cell_prev is [B, H]")
    shared_levels(x=x, cell_prev=cell_prev)
    state = Tensor(x.dtype, (either(batch, x.shape[0]), width))
    return Plan(
        (state, state), lambda on: on.lstm_gates(x.data, cell_prev.data, forget_bias), apart=True
    )


@op(
    Example(
        ([[1.380797]], [[1.0]], [[0.5, 0.5, 0.7615942]]),
        x=[[0.0, 0.0, 1.0]],
        hidden_prev=[[2.0]],
        weight=[[0.0] * 3],
    ),
    outputs=("hidden", "reset_hidden_prev", "gate"),
)
def gru_unit(
    x: Annotated[Floats, "[B, 3H]"],
    hidden_prev: Annotated[Floats, "[B, H]"],
    weight: Annotated[Weight, "[H, 3H]"],
    bias: Annotated[Weight, "[1, 3H]"] | None = None,
    *,
    activation: Activation = "tanh",
    gate_activation: Activation = "sigmoid",
    origin_mode: bool = False,
) -> Plan:
    """One step of `dynamic_gru`. Also gives `r * h`, and u, r and c side by side as `gate`."""
    batch, width = x.shape[0], weight.shape[0]
    expect_gates(x, weight, 3)
    expect_shape(hidden_prev, "hidden_prev", (batch, width), "a row of H for each row of x")
    shared_levels(x=x, hidden_prev=hidden_prev)
    expect_shape(bias, "bias", (1, 3 * width), "[1, 3H]")

    def run(on: Backend) -> tuple[Array, Array, Array]:
        cell = GRUCell(
            *pack_gru(on, weight),
            data_of(bias),
            origin_mode,
            False,
            None,
            gate_activation,
            activation,
        )
        return on.gru_step(x.data, hidden_prev.data, cell)

    state = Tensor(x.dtype, (batch, width))
    return Plan(
        (state, state, Tensor(x.dtype, (batch, 3 * width))),
        run,
        apart=True,
        prepare=lambda on: pack_gru(on, weight),
        work=lambda: batch * 3 * width * width,
    )


def expect_gates(x: Tensor, weight: Tensor, gates: int) -> None:
    width = weight.shape[0]
    expect_shape(weight, "weight", (width, gates * width), f"[H, {gates}H]")
    expect_shape(x, "x", (x.shape[0], gates * width), f"{gates}H wide, as weight has H rows")


def pack_gru(on: Backend, weight: Tensor) -> tuple[Packed, Packed]:
    width = weight.shape[0]
    gates = on.pack(weight, 0, (width, 2 * width))
    return gates, on.pack(weight, 2 * width * width, (width, width))

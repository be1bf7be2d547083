"""LSTMs, GRUs and plain RNNs over whole sequences, without padding."""

from typing import Annotated, Literal

from pydantic import Field

from ..arrays import Array
from ..backend import Backend
from ..checks import expect_shape
from ..declaration import op
from ..errors import InputError
from ..example import Example, ragged
from ..inputs import Floats, Weight
from ..plan import Plan, data_of
from ..primitives import Activation, GRUCell, LSTMCell, Projection, RNNCell
from ..tensor import Tensor
from .cells import expect_gates, pack_gru

# A step costs this many multiply-adds' time even if its state is a single number.
_STEP_WORK = 2000

Bound = Annotated[float, Field(gt=0, allow_inf_nan=False)]


@op(
    Example(
        (ragged([[0.1816997], [0.2581184]]), ragged([[0.380797], [0.5711956]])),
        x=ragged([[1.0, 0.0, 0.0, 0.0], [1.0, 0.0, 0.0, 0.0]]),
        weight=[[0.0] * 4],
        bias=[[0.0] * 4],
        use_peepholes=False,
    ),
    outputs=("hidden", "cell"),
    tapeable=True,
)
def dynamic_lstm(
    x: Annotated[Floats, "[T, 4H]{1}"],
    weight: Annotated[Weight, "[H, 4H]"],
    bias: Annotated[Weight, "[1, 7H]"],
    h_0: Annotated[Floats, "[N, H]"] | None = None,
    c_0: Annotated[Floats, "[N, H]"] | None = None,
    *,
    use_peepholes: bool = True,
    is_reverse: bool = False,
    gate_activation: Activation = "sigmoid",
    cell_activation: Activation = "tanh",
    candidate_activation: Activation = "tanh",
) -> Plan:
    """An LSTM over each sequence of an `x` that is projected already. From the state h, c:

        g, i, f, o    = the column blocks of x[t] + h @ weight + bias[0, :4H]
        p_i, p_f, p_o = the blocks of bias[0, 4H:], or zeros without peepholes (bias is [1, 4H])
        c' = candidate_activation(g) * gate_activation(i + p_i * c)
             + c * gate_activation(f + p_f * c)
        h' = gate_activation(o + p_o * c') * cell_activation(c')

    `h_0` and `c_0` come together and default to zeros. `is_reverse` walks each sequence backwards
    and leaves each result in the row that it read.
    """
    level, width = x.levels[0], weight.shape[0]
    expect_gates(x, weight, 4)
    _expect_lstm_settings(bias, width, use_peepholes, h_0, c_0)
    for name, state in (("h_0", h_0), ("c_0", c_0)):
        expect_shape(state, name, (level.count, width), "a row of H for each sequence of x")

    def run(on: Backend, want_cells: bool = True) -> tuple[Array, Array | None]:
        activations = gate_activation, cell_activation, candidate_activation
        cell = LSTMCell(on.pack(weight), bias.data, use_peepholes, *activations)
        return on.lstm(x.data, level, cell, data_of(h_0), data_of(c_0), is_reverse, want_cells)

    states = Tensor(x.dtype, (x.shape[0], width), x.levels)
    return Plan(
        (states, states),
        run,
        apart=True,
        run_first=lambda on: run(on, want_cells=False)[0],
        prepare=lambda on: on.pack(weight),
        work=lambda: x.shape[0] * (4 * width * width + _STEP_WORK),
    )


@op(
    Example(
        (ragged([[0.3633994], [0.5]]), ragged([[0.380797], [0.5711956]])),
        x=ragged([[1.0, 0.0, 0.0, 0.0], [1.0, 0.0, 0.0, 0.0]]),
        weight=[[0.0] * 4],
        proj_weight=[[2.0]],
        bias=[[0.0] * 4],
        use_peepholes=False,
        proj_activation="identity",
        proj_clip=0.5,
    ),
    outputs=("projection", "cell"),
    tapeable=True,
)
def dynamic_lstmp(
    x: Annotated[Floats, "[T, 4H]{1}"],
    weight: Annotated[Weight, "[P, 4H]"],
    proj_weight: Annotated[Weight, "[H, P]"],
    bias: Annotated[Weight, "[1, 7H]"],
    h_0: Annotated[Floats, "[N, P]"] | None = None,
    c_0: Annotated[Floats, "[N, H]"] | None = None,
    *,
    use_peepholes: bool = True,
    is_reverse: bool = False,
    gate_activation: Activation = "sigmoid",
    cell_activation: Activation = "tanh",
    candidate_activation: Activation = "tanh",
    proj_activation: Activation = "tanh",
    cell_clip: Bound | None = None,
    proj_clip: Bound | None = None,
) -> Plan:
    """`dynamic_lstm` whose result, and the h of its next step, is a projection of its h':

        projection = proj_activation(h' @ proj_weight)

    `cell_clip` bounds the size of c' before anything reads it, and `proj_clip` that of the
    projection. PyTorch's `LSTM(proj_size=)` has no peepholes and an `identity` projection.
    Paddle's `lstmp` applies its `cell_activation` for any `proj_activation` but `identity`.
    """
    level, (width, state_width) = x.levels[0], proj_weight.shape
    form = "as proj_weight is [H, P]"
    expect_shape(weight, "weight", (state_width, 4 * width), f"[P, 4H], {form}")
    expect_shape(x, "x", (x.shape[0], 4 * width), f"4H wide, {form}")
    _expect_lstm_settings(bias, width, use_peepholes, h_0, c_0)
    expect_shape(h_0, "h_0", (level.count, state_width), "a row of P for each sequence of x")
    expect_shape(c_0, "c_0", (level.count, width), "a row of H for each sequence of x")

    def run(on: Backend, want_cells: bool = True) -> tuple[Array, Array | None]:
        activations = gate_activation, cell_activation, candidate_activation
        cell = LSTMCell(on.pack(weight), bias.data, use_peepholes, *activations, cell_clip or 0.0)
        projection = Projection(on.pack(proj_weight), proj_activation, proj_clip or 0.0)
        initial = data_of(h_0), data_of(c_0)
        return on.lstm(x.data, level, cell, *initial, is_reverse, want_cells, projection)

    return Plan(
        tuple(Tensor(x.dtype, (x.shape[0], each), x.levels) for each in (state_width, width)),
        run,
        apart=True,
        run_first=lambda on: run(on, want_cells=False)[0],
        prepare=lambda on: (on.pack(weight), on.pack(proj_weight)),
        work=lambda: x.shape[0] * (5 * width * state_width + _STEP_WORK),
    )


@op(
    Example(
        ragged([[0.380797], [0.5711956]]),
        x=ragged([[0.0, 0.0, 1.0], [0.0, 0.0, 1.0]]),
        weight=[[0.0] * 3],
    ),
    outputs=("hidden",),
    tapeable=True,
)
def dynamic_gru(
    x: Annotated[Floats, "[T, 3H]{1}"],
    weight: Annotated[Weight, "[H, 3H]"],
    bias: Annotated[Weight, "[1, 3H]"] | None = None,
    h_0: Annotated[Floats, "[N, H]"] | None = None,
    recurrent_bias: Annotated[Weight, "[1, H]"] | None = None,
    *,
    is_reverse: bool = False,
    origin_mode: bool = False,
    gate_activation: Activation = "sigmoid",
    candidate_activation: Activation = "tanh",
    reset_after: bool = False,
) -> Plan:
    """A GRU over each sequence of an `x` that is projected already. From the state h:

        a    = x[t] + bias
        u, r = the column blocks of gate_activation(a[:2H] + h @ W_ur)
        c    = candidate_activation(a[2H:] + (r * h) @ W_c + recurrent_bias)
        h'   = (1 - u) * h + u * c, or with origin_mode u * h + (1 - u) * c

    `weight` is not three column blocks: its flat data is `W_ur [H, 2H]` and then `W_c [H, H]`.
    `reset_after` is PyTorch's form, with `r * (h @ W_c + recurrent_bias)` in `c`. `h_0` and
    `is_reverse` are as for `dynamic_lstm`.
    """
    level, width = x.levels[0], weight.shape[0]
    expect_gates(x, weight, 3)
    expect_shape(bias, "bias", (1, 3 * width), "[1, 3H]")
    expect_shape(h_0, "h_0", (level.count, width), "a row of H for each sequence of x")
    expect_shape(recurrent_bias, "recurrent_bias", (1, width), "[1, H]")

    def run(on: Backend) -> Array:
        cell = GRUCell(
            *pack_gru(on, weight),
            data_of(bias),
            origin_mode,
            reset_after,
            data_of(recurrent_bias),
            gate_activation,
            candidate_activation,
        )
        return on.gru(x.data, level, cell, data_of(h_0), is_reverse)

    return Plan(
        Tensor(x.dtype, (x.shape[0], width), x.levels),
        run,
        apart=True,
        prepare=lambda on: pack_gru(on, weight),
        work=lambda: x.shape[0] * (3 * width * width + _STEP_WORK),
    )


@op(
    Example(
        ragged([[1.0], [2.5]], [[0.0]]),
        x=ragged([[1.0], [2.0]], [[-3.0]]),
        weight=[[0.5]],
        activation="relu",
    ),
    outputs=("hidden",),
    tapeable=True,
)
def dynamic_rnn(
    x: Annotated[Floats, "[T, H]{1}"],
    weight: Annotated[Weight, "[H, H]"],
    bias: Annotated[Weight, "[1, H]"] | None = None,
    h_0: Annotated[Floats, "[N, H]"] | None = None,
    *,
    is_reverse: bool = False,
    activation: Literal["tanh", "relu"] = "tanh",
) -> Plan:
    """A plain RNN over each sequence of an `x` that is projected already. From the state h:

        h' = activation(x[t] + h @ weight + bias)

    `h_0` and `is_reverse` are as for `dynamic_lstm`.
    """
    level, width = x.levels[0], weight.shape[0]
    expect_shape(weight, "weight", (width, width), "[H, H]")
    expect_shape(x, "x", (x.shape[0], width), "H wide, as weight has H rows")
    expect_shape(bias, "bias", (1, width), "[1, H]")
    expect_shape(h_0, "h_0", (level.count, width), "a row of H for each sequence of x")

    def run(on: Backend) -> Array:
        cell = RNNCell(on.pack(weight), data_of(bias), activation)
        return on.rnn(x.data, level, cell, data_of(h_0), is_reverse)

    return Plan(
        Tensor(x.dtype, (x.shape[0], width), x.levels),
        run,
        apart=True,
        prepare=lambda on: on.pack(weight),
        work=lambda: x.shape[0] * (width * width + _STEP_WORK),
    )


def _expect_lstm_settings(
    bias: Tensor, width: int, use_peepholes: bool, h_0: Tensor | None, c_0: Tensor | None
) -> None:
    blocks, form = (
        (7, "[1, 7H] with peepholes") if use_peepholes else (4, "[1, 4H] without peepholes")
    )
    expect_shape(bias, "bias", (1, blocks * width), form)
    if (h_0 is None) != (c_0 is None):
        raise InputError("give both h_0 and c_0, or neither", f"inputs.{'c_0' if h_0 else 'h_0'}")

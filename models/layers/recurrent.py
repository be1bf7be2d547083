"""An LSTM step, and PyTorch's stacked LSTM, GRU and RNN over ragged batches."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

import numpy as np

from ... import ops
from ...ops.arrays import Array
from ...ops.checks import expect_shape
from ...ops.errors import InputError, ModelError, quote
from ...ops.sizes import FREE, show
from ...ops.tensor import Constant, LoDTensor, Tensor
from .weights import (
    Seed,
    StateDict,
    StateSource,
    check_sizes,
    floats,
    random_matrix,
    refuse_others,
    weight_and_bias,
)


class LSTMUnit:
    """One step, `ops.lstm_unit`: `weight [D+H, 4H]` and `bias [4H]` are in the order i, f, o, g."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        *,
        forget_bias: float = 0.0,
        weight: Any = None,
        bias: Any = None,
        seed: Seed = None,
    ) -> None:
        check_sizes(input_size=input_size, hidden_size=hidden_size)
        self.input_size, self.hidden_size = input_size, hidden_size
        self.attrs = ops.lstm_unit.attrs.parse({"forget_bias": forget_bias})
        shape = input_size + hidden_size, 4 * hidden_size
        self.weight, self.bias = weight_and_bias(shape, weight, bias, seed)

    def __call__(self, x: Any, hidden_prev: Any, cell_prev: Any) -> Any:
        """The next `(hidden, cell)`."""
        return ops.lstm_unit(x, hidden_prev, cell_prev, self.weight, self.bias, **self.attrs)

    def __repr__(self) -> str:
        forget_bias = self.attrs["forget_bias"]
        return f"LSTMUnit({self.input_size}, {self.hidden_size}, forget_bias={forget_bias})"


@dataclass(frozen=True)
class _Pass:
    """One layer in one direction, with its weights as our ops take them."""

    projection: Constant
    weights: dict[str, Constant]
    is_reverse: bool


class _Stack:
    """Layers of a recurrent op, each reading both directions of the one before."""

    # For each of our gates in turn, its place in PyTorch's order.
    _GATE_ORDER: ClassVar[list[int]]
    proj_size = 0

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        *,
        bidirectional: bool = False,
        weights: Mapping[str, Any] | None = None,
        seed: Seed = None,
    ) -> None:
        """`weights` has PyTorch's names and layout: `weight_ih_l0`, `bias_hh_l0_reverse`, ..."""
        check_sizes(input_size=input_size, hidden_size=hidden_size, num_layers=num_layers)
        self.input_size, self.hidden_size = input_size, hidden_size
        self.num_layers, self.bidirectional = num_layers, bidirectional
        self._directions = 2 if bidirectional else 1
        passes = self._shapes_by_pass()
        shapes = {name: shape for each in passes for name, shape in each.items()}
        matrices = {name: shape for name, shape in shapes.items() if len(shape) == 2}
        if weights is None:
            random = np.random.default_rng(seed)
            weights = {name: random_matrix(shape, random) for name, shape in matrices.items()}
        refuse_others(weights, shapes, repr(self))
        # A module has all its biases or none.
        needed = matrices if weights.keys() <= matrices.keys() else shapes
        if missing := [name for name in needed if name not in weights]:
            raise ModelError(f"{self!r} needs the tensor(s) {quote(missing)} too")

        dtype = floats(weights["weight_ih_l0"], "weight_ih_l0").dtype
        self.passes = []
        for position, each in enumerate(passes):
            projection, *others = (
                self._in_our_order(name, floats(weights[name], name, shape).astype(dtype))
                if name in weights
                else np.zeros(shape, dtype)
                for name, shape in each.items()
            )
            named = {name: Constant.of(array) for name, array in self._op_weights(*others).items()}
            is_reverse = position % self._directions == 1
            self.passes.append(_Pass(Constant.of(projection), named, is_reverse))

    @classmethod
    def from_state_dict(cls, source: StateSource, prefix: str = "", **options: Any) -> Self:
        """PyTorch's module of this name, called `prefix` in a safetensors file or a mapping."""
        state = StateDict(source, prefix)
        input_size = state.tensor("weight_ih_l0").shape[1]
        hidden_size = state.tensor("weight_hh_l0").shape[1]
        if issubclass(cls, LSTM) and "weight_hr_l0" in state.tensors:
            options["proj_size"], hidden_size = state.tensor("weight_hr_l0").shape
        layers = next(n for n in itertools.count() if f"weight_ih_l{n}" not in state.tensors)
        both_ways = "weight_ih_l0_reverse" in state.tensors
        return cls(
            input_size,
            hidden_size,
            layers,
            bidirectional=both_ways,
            weights=state.tensors,
            **options,
        )

    def _shapes_by_pass(self) -> list[dict[str, tuple[int, ...]]]:
        width, gates = self.proj_size or self.hidden_size, len(self._GATE_ORDER) * self.hidden_size
        return [
            {
                f"weight_ih_l{layer}{suffix}": (
                    gates,
                    self._directions * width if layer else self.input_size,
                ),
                f"weight_hh_l{layer}{suffix}": (gates, width),
                f"bias_ih_l{layer}{suffix}": (gates,),
                f"bias_hh_l{layer}{suffix}": (gates,),
            }
            | ({f"weight_hr_l{layer}{suffix}": (width, self.hidden_size)} if self.proj_size else {})
            for layer in range(self.num_layers)
            for suffix in ("", "_reverse")[: self._directions]
        ]

    def _in_our_order(self, name: str, array: Array) -> Array:
        """PyTorch has a block of rows for each gate, and we have a block of columns."""
        if name.startswith("weight_hr"):
            return array.T
        blocks = np.split(array, len(self._GATE_ORDER))
        return np.concatenate([blocks[place] for place in self._GATE_ORDER]).T

    def _op_weights(self, *arrays: Array) -> dict[str, Array]:
        recurrent, bias_in, bias_hidden, *projection = arrays
        weights = {"weight": recurrent, "bias": (bias_in + bias_hidden)[None]}
        return {**weights, "proj_weight": projection[0]} if projection else weights

    def _run_pass(self, gates: Tensor, each: _Pass, first: Sequence[Any]) -> Sequence[Tensor]:
        """Each kind of state at every row, hidden first, from the first state of each kind."""
        raise NotImplementedError

    def _run(self, x: Any, first: Mapping[str, Any], return_state: bool) -> Any:
        if not isinstance(x, Tensor) or (x.lod_level, x.ndim) != (1, 2):
            got = f"{show(x.shape)} with {x.lod_level}" if isinstance(x, Tensor) else "no LoDTensor"
            raise InputError(f"x must be [T, D] with 1 LoD level, got {got}", "inputs.x")
        expect_shape(x, "x", (FREE, self.input_size), "a column for each of input_size")
        states = [self._split_state(x, name, state) for name, state in first.items()]
        results, last_states = [], []
        for each, *starts in zip(self.passes, *states, strict=True):
            rows = self._run_pass(ops.fc(x, each.projection), each, starts)
            if return_state:
                pairs = zip(rows, starts, strict=True)
                last_states.append([_last_state(*pair, each.is_reverse) for pair in pairs])
            results.append(rows[0])
            if len(results) == self._directions:
                x, results = ops.concat(results, axis=1) if self.bidirectional else rows[0], []
        if not return_state:
            return x
        return x, *(ops.stack(list(kind), axis=1) for kind in zip(*last_states, strict=True))

    def _split_state(self, x: Tensor, name: str, state: Any) -> list[Any]:
        """A state `[N, passes, H]` as one `[N, H]` for each pass."""
        count = len(self.passes)
        if state is None:
            return [None] * count
        state = state if isinstance(state, Tensor) else LoDTensor(state, dtype=x.dtype)
        size = "proj_size" if self.proj_size and name == "h_0" else "hidden_size"
        shape = x.levels[0].count, count, getattr(self, size)
        expect_shape(state, name, shape, f"sequences, layers times directions, {size}")
        parts = (ops.slice(state, axes=[1], starts=[n], ends=[n + 1]) for n in range(count))
        return [ops.squeeze(part, axes=[1]) for part in parts]

    def __repr__(self) -> str:
        sizes = f"{self.input_size}, {self.hidden_size}, {self.num_layers}"
        projected = f", proj_size={self.proj_size}" if self.proj_size else ""
        return f"{type(self).__name__}({sizes}, bidirectional={self.bidirectional}{projected})"


def _last_state(rows: Tensor, start: Any, is_reverse: bool) -> Any:
    """The state after each sequence; an empty one leaves `start` as it was."""
    end = "first" if is_reverse else "last"
    last = ops.sequence_pool(rows, pool_type=end)
    if start is None:
        return last
    is_empty = ops.subtract(ops.sequence_pool(rows, pool_type=end, pad_value=1.0), last)
    return ops.add(last, ops.multiply(is_empty, start))


class LSTM(_Stack):
    """`torch.nn.LSTM` on a packed sequence, with the batch first in its states."""

    _GATE_ORDER: ClassVar = [2, 0, 1, 3]  # g, i, f, o from i, f, g, o

    def __init__(self, *sizes: int, proj_size: int = 0, **options: Any) -> None:
        """With a `proj_size`, the hidden rows and `h_0` are that wide, and `c_0` is not."""
        if proj_size:
            check_sizes(proj_size=proj_size)
        self.proj_size = proj_size
        super().__init__(*sizes, **options)

    def __call__(
        self, x: Any, h_0: Any = None, c_0: Any = None, *, return_state: bool = False
    ) -> Any:
        """The last layer's hidden rows, `[T, directions * H]`, with the LoD of `x [T, D]`.

        `return_state` gives `(hidden, h_n, c_n)`. A state is `[N, layers * directions, H]`.
        """
        return self._run(x, {"h_0": h_0, "c_0": c_0}, return_state)

    def _run_pass(self, gates: Tensor, each: _Pass, first: Sequence[Any]) -> Sequence[Tensor]:
        attrs = {"is_reverse": each.is_reverse, "use_peepholes": False}
        given = {"h_0": first[0], "c_0": first[1], **each.weights, **attrs}
        if self.proj_size:
            return tuple(ops.dynamic_lstmp(gates, **given, proj_activation="identity"))
        return tuple(ops.dynamic_lstm(gates, **given))


class GRU(_Stack):
    """`torch.nn.GRU` on a packed sequence, with the batch first in its state."""

    _GATE_ORDER: ClassVar = [1, 0, 2]  # update, reset, candidate from reset, update, candidate

    def __call__(self, x: Any, h_0: Any = None, *, return_state: bool = False) -> Any:
        """As `LSTM`, without the cell: `return_state` gives `(hidden, h_n)`."""
        return self._run(x, {"h_0": h_0}, return_state)

    def _op_weights(self, *arrays: Array) -> dict[str, Array]:
        recurrent, bias_in, bias_hidden = arrays
        gates = 2 * self.hidden_size
        matrices = np.concatenate([recurrent[:, :gates].ravel(), recurrent[:, gates:].ravel()])
        # The reset gate multiplies the candidate's recurrent bias, so that one stays apart.
        bias = np.concatenate([bias_in[:gates] + bias_hidden[:gates], bias_in[gates:]])
        return {
            "weight": matrices.reshape(recurrent.shape),
            "bias": bias[None],
            "recurrent_bias": bias_hidden[None, gates:],
        }

    def _run_pass(self, gates: Tensor, each: _Pass, first: Sequence[Any]) -> Sequence[Tensor]:
        attrs = {"is_reverse": each.is_reverse, "origin_mode": True, "reset_after": True}
        return [ops.dynamic_gru(gates, h_0=first[0], **each.weights, **attrs)]


class RNN(_Stack):
    """`torch.nn.RNN` on a packed sequence, with the batch first in its state."""

    _GATE_ORDER: ClassVar = [0]

    def __init__(
        self, *sizes: int, nonlinearity: Literal["tanh", "relu"] = "tanh", **options: Any
    ) -> None:
        """A state dict does not hold the `nonlinearity`, so `from_state_dict` takes it too."""
        self.nonlinearity = ops.dynamic_rnn.attrs.parse({"activation": nonlinearity})["activation"]
        super().__init__(*sizes, **options)

    def __call__(self, x: Any, h_0: Any = None, *, return_state: bool = False) -> Any:
        """As `GRU`."""
        return self._run(x, {"h_0": h_0}, return_state)

    def _run_pass(self, gates: Tensor, each: _Pass, first: Sequence[Any]) -> Sequence[Tensor]:
        attrs = {"is_reverse": each.is_reverse, "activation": self.nonlinearity}
        return [ops.dynamic_rnn(gates, h_0=first[0], **each.weights, **attrs)]

"""The words in which ops describe their work to a back end."""

from typing import Any, Literal, NamedTuple, Self, get_args

import numpy as np

from .arrays import Array
from .lod import Level

Activation = Literal["identity", "sigmoid", "tanh", "relu"]
LayerActivation = Literal[Activation, "gelu", "silu", "hard_swish"]
Arithmetic = Literal["add", "subtract", "multiply", "divide", "maximum", "minimum"]
Comparison = Literal["equal", "not_equal", "less", "less_equal", "greater", "greater_equal"]
Function = Literal["sqrt", "erf", "exp", "log", "absolute", "leaky_relu", "elu", "approximate_gelu"]
Reduction = Literal["sum", "average", "sqrt", "max"]

# The number by which every kernel knows each activation.
ACTIVATION_CODES = {name: code for code, name in enumerate(get_args(LayerActivation))}

# The increment and the two multipliers of the hash that `hash_bucket` states.
SPLITMIX64 = tuple(map(np.uint64, (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB)))

_NO_LIMIT = 2**40  # on a distance between two rows

# A matrix in whatever form a back end's `pack` gives it.
Packed = Any


class Windows(NamedTuple):
    """`count` windows over positions `0 .. length - 1`.

    Window `j` starts at `j * stride - before` and has `size` positions, of which only those inside
    the range hold values. A `size` of 0 means adaptive windows, which share out the whole range.
    """

    length: int
    count: int  # type: ignore[assignment]
    size: int = 0
    stride: int = 0
    before: int = 0
    # An average counts the padding below this position too; 0 counts values only.
    padded_stop: int = 0

    def bounds(self) -> tuple[Array, Array, Array]:
        """Each window's first position, the position after its last, and an average's divisor."""
        j = np.arange(self.count)
        if not self.size:
            starts, stops = j * self.length // self.count, -(-(j + 1) * self.length // self.count)
            return starts, stops, stops - starts
        first = j * self.stride - self.before
        starts, stops = np.maximum(first, 0), np.minimum(first + self.size, self.length)
        if self.padded_stop:
            return starts, stops, np.minimum(first + self.size, self.padded_stop) - first
        return starts, stops, stops - starts


class Taps(NamedTuple):
    """`count` windows along an axis. Tap `i` of window `j` is `j * stride + i * dilation - before`.

    A tap outside `0 .. length - 1` reads a zero.
    """

    length: int
    count: int  # type: ignore[assignment]
    size: int
    stride: int
    before: int
    dilation: int

    def positions(self, windows: Array) -> Array:
        """`[size, len(windows)]`, with -1 for a tap that is outside."""
        found = np.arange(self.size)[:, None] * self.dilation + windows * self.stride - self.before
        return np.where((found >= 0) & (found < self.length), found, -1)


class Patches(NamedTuple):
    """The windows over an image, counted left to right and then down. So are a window's taps."""

    down: Taps
    across: Taps

    @property
    def count(self) -> int:  # type: ignore[override]
        return self.down.count * self.across.count

    @property
    def size(self) -> int:
        return self.down.size * self.across.size

    def pixels(self, part: slice = slice(None)) -> Array:
        """`[size, windows]`: the pixel that each tap of these windows reads, or -1."""
        rows, columns = np.divmod(np.arange(*part.indices(self.count)), self.across.count)
        i, j = self.down.positions(rows)[:, None], self.across.positions(columns)
        return np.where((i < 0) | (j < 0), -1, i * self.across.length + j).reshape(self.size, -1)


class ChannelTerms(NamedTuple):
    """A filter's sum becomes `(sum + bias - mean) * scale + shift`. Each is `[M]`, or left out."""

    bias: Array | None
    mean: Array | None
    scale: Array | None
    shift: Array | None


class Attention(NamedTuple):
    """A query at place `i` of its sequence sees the keys from `i - before` to `i + after`."""

    heads: int
    scale: float
    before: int
    after: int

    @classmethod
    def of(
        cls, width: int, heads: int, causal: bool, window: int | None, scale: float | None
    ) -> Self:
        """From the attrs of `sequence_attention`, for heads of this `width`."""
        reach = _NO_LIMIT if window is None else window
        scale = (width or 1) ** -0.5 if scale is None else float(scale)
        return cls(heads, scale, reach, 0 if causal else reach)

    @property
    def span(self) -> int:
        return self.before + 1 + self.after

    def attending(self, level: Level, key_level: Level) -> Array:
        """How many rows of each sequence see any key. They are its first."""
        keys = key_level.lengths
        return np.where(keys > 0, np.minimum(level.lengths, keys + self.before), 0)


class LSTMCell(NamedTuple):
    """An LSTM whose gates come in the order candidate, input, forget, output."""

    weight: Packed  # [H, 4H]
    bias: Array  # [1, 4H]; or [1, 7H], ending in the input, forget and output peepholes
    use_peepholes: bool
    gate_activation: Activation
    cell_activation: Activation
    candidate_activation: Activation
    cell_clip: float = 0.0  # the greatest size of a new cell state; 0 for no limit


class Projection(NamedTuple):
    """What an LSTM makes of each hidden state, to give it and to recur on it."""

    weight: Packed  # [H, P]; the cell's weight is then [P, 4H]
    activation: Activation
    clip: float  # as `cell_clip`, after the activation


class RNNCell(NamedTuple):
    weight: Packed  # [H, H]
    bias: Array | None  # [1, H]
    activation: Activation


class GRUCell(NamedTuple):
    """A GRU whose gates come in the order update, reset, candidate."""

    gate_weight: Packed  # [H, 2H]
    candidate_weight: Packed  # [H, H]
    bias: Array | None  # [1, 3H]
    origin_mode: bool  # the update gate keeps the old state, where it otherwise admits the new
    reset_after: bool  # the reset gate scales the candidate's product, not the state going into it
    recurrent_bias: Array | None  # [1, H], added to that product
    gate_activation: Activation
    candidate_activation: Activation

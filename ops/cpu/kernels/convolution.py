"""Convolutions along sequences. An item is a row of the result, so threads share a long one."""

from ...arrays import Array
from ...lod import Level
from ...primitives import ACTIVATION_CODES, LayerActivation
from ...sliding import Sliding
from ..jit.kernel import inlined, kernel
from ..jit.memory import lanes, load, store, zeros
from ..jit.parameters import Int64s, Numbers, Part, Weights
from ..jit.vectors import multiply_add
from .activations import ABREAST, ACTIVATION_WORK, IDENTITY, activate_all
from .dense import layer
from .product import TILE_ROWS, factors_for, packed
from .rows import copy, fill
from .sliding import Line, Sequences, line_of, sequence_of, taps_inside
from .weights import Matrix, WeightLauncher


@inlined
def _write_context(
    x: Numbers, pitch: int, width: int, line: Line, window: int, sliding: Sliding, out: Numbers
) -> None:
    """`width` numbers of each tap's row, side by side."""
    first, low, high = taps_inside(line, window, sliding)
    if high - low < sliding.size:
        fill(out, sliding.size * width, 0.0)
    together = max(high - low, 1) if width == pitch * sliding.dilation else 1
    for tap in range(low, high, together):
        copy(x + (first + tap * sliding.dilation) * pitch, together * width, out + tap * width)


@kernel
def convolve(
    x: Numbers,
    width: int,
    offsets: Int64s,
    window_offsets: Int64s,
    count: int,
    size: int,
    stride: int,
    dilation: int,
    before: int,
    is_same: bool,
    groups: int,
    weight: Weights,
    columns: int,
    bias: Numbers,
    activation: int,
    block_rows: int,
    out: Numbers,
    scratch: Numbers,
    part: Part,
) -> None:
    """`linear` of each window's context, which is written out for one block of rows at a time."""
    rows, windows = Sequences(offsets, count, 0), Sequences(window_offsets, count, 0)
    sliding = Sliding(size, stride, dilation, before, 0, is_same, False)
    inputs, outputs = width // groups, columns // groups
    depth = size * inputs
    panels = packed(weight, depth, columns)
    for top in range(part.start, part.stop, block_rows):
        bottom = min(top + block_rows, part.stop)
        # A product starts on a panel, so a group may spoil the columns of those before it.
        for group in range(groups - 1, -1, -1):
            sequence, window = sequence_of(windows, top), top
            while window < bottom:
                line = line_of(rows, windows, sequence, sliding)
                while window < min(line.first_window + line.windows, bottom):
                    context = scratch + (window - top) * depth
                    _write_context(
                        x + group * inputs, width, inputs, line, window, sliding, context
                    )
                    window += 1
                sequence += 1
            height, room = bottom - top, scratch + block_rows * depth
            factors = factors_for(scratch, height, depth, weight, room)
            start = group * outputs // panels.row_pitch * panels.row_pitch
            stop = (group + 1) * outputs
            layer(factors, height, panels, start, stop, bias, activation, out + top * columns)


@kernel
def depthwise(
    x: Numbers,
    width: int,
    offsets: Int64s,
    window_offsets: Int64s,
    count: int,
    size: int,
    stride: int,
    dilation: int,
    before: int,
    is_same: bool,
    weight: Numbers,
    bias: Numbers,
    activation: int,
    out: Numbers,
    part: Part,
) -> None:
    rows, windows = Sequences(offsets, count, 0), Sequences(window_offsets, count, 0)
    sliding = Sliding(size, stride, dilation, before, 0, is_same, False)
    sequence, window = sequence_of(windows, part.start), part.start
    while window < part.stop:
        line = line_of(rows, windows, sequence, sliding)
        while window < min(line.first_window + line.windows, part.stop):
            first, low, high = taps_inside(line, window, sliding)
            result = out + window * width
            for column in range(0, width, ABREAST * lanes(x)):
                left, total = width - column, zeros(x, ABREAST)
                for tap in range(low, high):
                    factor = load(weight + (tap * width + column), ABREAST, left)
                    row = x + (first + tap * dilation) * width
                    total = multiply_add(load(row + column, ABREAST, left), factor, total)
                if bias:
                    total += load(bias + column, ABREAST, left)
                store(result + column, total, left)
            if activation != IDENTITY:
                activate_all(result, width, activation, result)
            window += 1
        sequence += 1


class ConvolutionLauncher(WeightLauncher):
    def convolve(
        self,
        x: Array,
        level: Level,
        windows: Level,
        sliding: Sliding,
        groups: int,
        weight: Matrix,
        bias: Array | None,
        act: LayerActivation,
    ) -> Array:
        out = self.allocate((windows.total, weight.columns), x.dtype)
        block = self.least(windows.total + 1, weight.block_rows)
        product = self._panels(weight), weight.columns, bias, ACTIVATION_CODES[act]
        self.launch(
            convolve,
            weight.dtype,
            windows.total,
            work=out.size * weight.depth,
            args=(*_windows_of(x, level, windows, sliding), groups, *product, block, out),
            multiple=TILE_ROWS,
            scratch=block * weight.depth + weight.scratch_size(block),
        )
        return out

    def depthwise(
        self,
        x: Array,
        level: Level,
        windows: Level,
        sliding: Sliding,
        weight: Array,
        bias: Array | None,
        act: LayerActivation,
    ) -> Array:
        out = self.allocate((windows.total, x.shape[1]), x.dtype)
        self.launch(
            depthwise,
            x.dtype,
            windows.total,
            work=out.size * (ACTIVATION_WORK + 2 * sliding.size),
            args=(
                *_windows_of(x, level, windows, sliding),
                weight,
                bias,
                ACTIVATION_CODES[act],
                out,
            ),
        )
        return out


def _windows_of(x: Array, level: Level, windows: Level, sliding: Sliding) -> tuple[object, ...]:
    """The arguments with which both kernels begin."""
    taps = sliding.size, sliding.stride, sliding.dilation, sliding.before, sliding.is_same
    return x, x.shape[1], level.offsets, windows.offsets, level.count, *taps

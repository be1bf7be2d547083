"""Convolutions along sequences. An item is a row of the result, so threads share a long one."""

from ...arrays import Array
from ...lod import Level
from ...primitives import ACTIVATION_CODES, LayerActivation
from ...sliding import Sliding
from ..jit.kernel import inlined, kernel
from ..jit.memory import lanes, load, prefetch, spaced, store, zeros
from ..jit.parameters import Fixed, Int64s, Numbers, Part, Weights
from ..jit.vectors import multiply_add
from .activations import ACTIVATION_WORK, IDENTITY, activate_all
from .dense import layer
from .product import PANEL_REGISTERS, TILE_ROWS, factors_for, packed
from .rows import copy, fill
from .sliding import Line, Sequences, line_of, sequence_of, taps_inside
from .weights import Matrix, WeightLauncher

_WINDOWS_ABREAST = 4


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


@inlined
def _sum_taps(
    x: Numbers,
    width: int,
    sliding: Sliding,
    taps: tuple[int, int],
    weight: Numbers,
    bias: Numbers,
    out: Numbers,
    windows: Fixed,
) -> None:
    """For neighbouring windows, of which the first has its tap 0 at `x`."""
    pitch = sliding.stride * width
    for column in range(0, width, PANEL_REGISTERS * lanes(x)):
        left, rows = width - column, spaced(x + column, pitch, windows, windows)
        factors = spaced(weight + column, 0, windows, windows)
        total = zeros(rows, PANEL_REGISTERS)
        for tap in range(taps[0], taps[1]):
            at = tap * sliding.dilation * width
            prefetch(x + (column + at + 2 * windows * pitch), PANEL_REGISTERS)
            factor = load(factors + tap * width, PANEL_REGISTERS, left)
            total = multiply_add(load(rows + at, PANEL_REGISTERS, left), factor, total)
        if bias:
            total += load(spaced(bias + column, 0, windows, windows), PANEL_REGISTERS, left)
        store(spaced(out + column, width, windows, windows), total, left)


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
            rest, taps = min(line.first_window + line.windows, part.stop) - window, (low, high)
            source, result, done = x + first * width, out + window * width, 1
            last = window + _WINDOWS_ABREAST - 1
            if rest >= _WINDOWS_ABREAST and not low and taps_inside(line, last, sliding)[2] == size:
                done = _WINDOWS_ABREAST  # which share each load of the weight
                _sum_taps(source, width, sliding, taps, weight, bias, result, _WINDOWS_ABREAST)
            else:
                _sum_taps(source, width, sliding, taps, weight, bias, result, 1)
            if activation != IDENTITY:
                activate_all(result, done * width, activation, result)
            window += done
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

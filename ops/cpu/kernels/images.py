"""Convolutions over images `[N, C, H, W]`. Kernels take each axis's `Taps` field by field."""

from typing import Any, NamedTuple

from ...arrays import Array
from ...limits import WORK_PER_NUMBER
from ...primitives import ACTIVATION_CODES, ChannelTerms, LayerActivation, Patches, Taps
from ..jit.kernel import inlined, kernel, routine
from ..jit.machine import REGISTER_BYTES
from ..jit.memory import lanes, load, null_like, store, zeros
from ..jit.parameters import Fixed, Numbers, Part, Vec
from ..jit.vectors import evens, lane_sum, multiply_add
from ..launcher import Launcher
from .activations import ABREAST, IDENTITY, activate_all
from .product import PANEL_REGISTERS, Panels, Rows, multiply
from .rows import copy, fill

# The windows are written out this many at a time, and this many numbers of each.
_BLOCK_WINDOWS, _BLOCK_DEPTH = 256, 128
_BLOCK_PITCH = _BLOCK_WINDOWS + 16  # so that a panel's rows fall in different sets of the cache
_DEPTHWISE_REGISTERS = 5
_TWICE_AS_MANY = 2 * _DEPTHWISE_REGISTERS


class _Epilogue(NamedTuple):
    bias: Any
    mean: Any
    scale: Any
    shift: Any
    activation: int


@routine
def _finish(sums: Numbers, count: int, channel: int, epilogue: _Epilogue) -> None:
    """Apply a channel's terms and the activation to its sums, which are still in the cache."""
    bias, mean, scale, shift, activation = epilogue
    if bias or mean or scale or shift:
        added, taken = bias[channel] if bias else 0.0, mean[channel] if mean else 0.0
        factor, last = scale[channel] if scale else 1.0, shift[channel] if shift else 0.0
        for at in range(0, count, ABREAST * lanes(sums)):
            values = load(sums + at, ABREAST, count - at)
            store(sums + at, (values + added - taken) * factor + last, count - at)
    if activation != IDENTITY:
        activate_all(sums, count, activation, sums)


@inlined
def _read_line(line: Numbers, length: int, at: int, stride: int, count: int, out: Numbers) -> None:
    """`count` numbers from `at` on, `stride` apart, with zeros for those outside the line."""
    first, stop = 0, count
    while first < stop and at + first * stride < 0:
        out[first] = 0
        first += 1
    while first < stop and at + (stop - 1) * stride >= length:
        stop -= 1
        out[stop] = 0
    if stride == 1:
        copy(line + (at + first), stop - first, out + first)
        return
    while stride == 2 and first + lanes(line) < stop:
        store(out + first, evens(load(line + (at + 2 * first), 2)))
        first += lanes(line)
    for window in range(first, stop):
        out[window] = line[at + window * stride]


@routine
def _write_windows(
    planes: Numbers,
    down: Taps,
    across: Taps,
    first: int,
    count: int,
    start: int,
    depth: int,
    out: Rows,
) -> None:
    """A column for each of `count` windows from `first`, with its `depth` numbers from `start`."""
    top, left = divmod(first, across.count)
    channel, tap = divmod(start, down.size * across.size)
    i, j = divmod(tap, across.size)
    for k in range(depth):
        target, done, column = out.first + k * out.pitch, 0, left
        y = top * down.stride + i * down.dilation - down.before
        while done < count:
            run = min(across.count - column, count - done)
            if 0 <= y < down.length:
                line = planes + (channel * down.length + y) * across.length
                at = column * across.stride + j * across.dilation - across.before
                _read_line(line, across.length, at, across.stride, run, target + done)
            else:
                fill(target + done, run, 0.0)
            done, column, y = done + run, 0, y + down.stride
        i, j = (i, j + 1) if j + 1 < across.size else (i + 1, 0)
        channel, i = (channel, i) if i < down.size else (channel + 1, 0)


@inlined
def _dot(x: Numbers, y: Numbers, count: int) -> Any:
    sums = zeros(x, 1)
    for at in range(0, count, lanes(x)):
        sums = multiply_add(load(x + at, 1, count - at), load(y + at, 1, count - at), sums)
    return lane_sum(sums)


@kernel
def conv2d(
    x: Numbers,
    height: int, rows: int, tall: int, row_stride: int, top: int, row_dilation: int,
    width: int, columns: int, wide: int, column_stride: int, left: int, column_dilation: int,
    weight: Numbers, groups: int, channels: int, filters: int,
    bias: Numbers, mean: Numbers, scale: Numbers, shift: Numbers, activation: int,
    out: Numbers,
    scratch: Numbers,
    part: Part,
) -> None:  # fmt: skip
    """The filters are the rows of a product, and the windows its columns.

    An item is a block of the windows of one group of one image. A group has `channels` and
    `filters`.
    """
    down = Taps(height, rows, tall, row_stride, top, row_dilation)
    across = Taps(width, columns, wide, column_stride, left, column_dilation)
    epilogue = _Epilogue(bias, mean, scale, shift, activation)
    windows, depth, panel = rows * columns, channels * tall * wide, PANEL_REGISTERS * lanes(x)
    blocks = (windows + _BLOCK_WINDOWS - 1) // _BLOCK_WINDOWS
    written = Rows(scratch, _BLOCK_PITCH if windows > 1 else 1)
    for item in range(part.start, part.stop):
        group, first = item // blocks, item % blocks * _BLOCK_WINDOWS
        count, first_filter = min(_BLOCK_WINDOWS, windows - first), group % groups * filters
        planes = x + group * channels * height * width
        sums = Rows(out + (group * filters * windows + first), windows)
        for start in range(0, depth, _BLOCK_DEPTH):
            size = min(_BLOCK_DEPTH, depth - start)
            factors = Rows(weight + (first_filter * depth + start), depth)
            _write_windows(planes, down, across, first, count, start, size, written)
            if windows == 1:  # as after a global pool: a panel would be nearly all padding
                for row in range(filters):
                    product = _dot(factors.first + row * depth, scratch, size)
                    sums.first[row] = sums.first[row] + product if start else product
                continue
            for k in range(size):  # what was there may be subnormal, and slow to multiply
                fill(scratch + (k * _BLOCK_PITCH + count), -count % panel, 0.0)
            panels = Panels(scratch, size, count, panel, _BLOCK_PITCH, scratch, scratch)
            multiply(factors, filters, panels, null_like(x), sums, start > 0, False)
        for row in range(filters):
            _finish(sums.first + row * windows, count, first_filter + row, epilogue)


@inlined
def _sum_taps(
    corner: Numbers, pitch: int, down: Taps, across: Taps, weight: Numbers, registers: Fixed
) -> Vec:
    """The sum of the window that starts at each position from `corner` on."""
    sums = zeros(corner, registers)
    for i in range(down.size):
        line, j = corner + i * down.dilation * pitch, 0
        while j < across.size:  # LLVM would unroll a `for`, to the cost of small windows
            factor = weight[i * across.size + j]
            sums = multiply_add(load(line + j * across.dilation, registers), factor, sums)
            j += 1
    return sums


@kernel
def depthwise_conv2d(
    x: Numbers,
    height: int, rows: int, tall: int, row_stride: int, top: int, row_dilation: int,
    width: int, columns: int, wide: int, column_stride: int, left: int, column_dilation: int,
    weight: Numbers, channels: int, pitch: int, padded_size: int,
    bias: Numbers, mean: Numbers, scale: Numbers, shift: Numbers, activation: int,
    out: Numbers,
    scratch: Numbers,
    part: Part,
) -> None:  # fmt: skip
    """For one filter a channel, and a stride across of 1 or 2. An item is a plane.

    The plane is first copied among zeros, with its lines `pitch` apart.
    """
    down = Taps(height, rows, tall, row_stride, top, row_dilation)
    across = Taps(width, columns, wide, column_stride, left, column_dilation)
    epilogue = _Epilogue(bias, mean, scale, shift, activation)
    fill(scratch, padded_size, 0.0)
    for plane in range(part.start, part.stop):
        for y in range(height):
            copy(x + (plane * height + y) * width, width, scratch + ((top + y) * pitch + left))
        channel, first = plane % channels, plane * rows * columns
        taps = weight + channel * tall * wide
        for row in range(rows):
            for column in range(0, columns, _DEPTHWISE_REGISTERS * lanes(x)):
                corner = scratch + (row * row_stride * pitch + column * column_stride)
                if column_stride == 1:
                    sums = _sum_taps(corner, pitch, down, across, taps, _DEPTHWISE_REGISTERS)
                else:
                    sums = evens(_sum_taps(corner, pitch, down, across, taps, _TWICE_AS_MANY))
                # What spills into the next row is written over in its turn, and needs no mask.
                at = first + row * columns + column
                store(out + at, sums, part.stop * rows * columns - at)
        _finish(out + first, rows * columns, channel, epilogue)


class ImageLauncher(Launcher):
    def conv2d(
        self,
        x: Array,
        weight: Array,
        patches: Patches,
        groups: int,
        terms: ChannelTerms,
        act: LayerActivation,
    ) -> Array:
        (down, across), (filters, channels) = patches, weight.shape[:2]
        out = self.allocate((x.shape[0], filters, down.count, across.count), x.dtype)
        epilogue, depth = (*terms, ACTIVATION_CODES[act]), channels * patches.size
        if channels == 1 and filters == groups and across.stride <= 2:
            pitch = _padded_length(across)
            size = _padded_length(down) * pitch + _TWICE_AS_MANY * REGISTER_BYTES // x.itemsize
            if size <= 4 * down.length * across.length + _BLOCK_DEPTH * _BLOCK_PITCH:
                self.launch(
                    depthwise_conv2d,
                    x.dtype,
                    x.shape[0] * groups,
                    work=out.size * (4 * depth + 2 * WORK_PER_NUMBER),
                    args=(x, *down, *across, weight, groups, pitch, size, *epilogue, out),
                    scratch=size,
                )
                return out
        if _takes_each_position(down) and _takes_each_position(across):  # so rows can be joined
            down, across = Taps(1, 1, 1, 1, 0, 1), Taps(patches.count, patches.count, 1, 1, 0, 1)
        gathered = x.shape[0] * groups * patches.count * depth
        self.launch(
            conv2d,
            x.dtype,
            x.shape[0] * groups * ((patches.count + (_BLOCK_WINDOWS - 1)) // _BLOCK_WINDOWS),
            work=out.size * depth + WORK_PER_NUMBER * (gathered + out.size),
            args=(x, *down, *across, weight, groups, channels, filters // groups, *epilogue, out),
            scratch=_BLOCK_DEPTH * _BLOCK_PITCH,
        )
        return out


def _padded_length(taps: Taps) -> int:
    reach = (taps.count - 1) * taps.stride + (taps.size - 1) * taps.dilation + 1
    return max(reach, taps.before + taps.length)


def _takes_each_position(taps: Taps) -> bool:
    return taps.size == taps.stride == 1 and taps.count == taps.length

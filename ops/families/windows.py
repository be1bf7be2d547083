"""Pooling over sliding and adaptive windows, along sequences or an axis of a dense tensor."""

from collections.abc import Callable
from typing import Annotated, Literal

import numpy as np

from ..arrays import Array
from ..attrs import Size, Spelling
from ..backend import Backend
from ..declaration import op
from ..dtypes import INT32
from ..errors import InputError
from ..example import Example, ragged
from ..inputs import Floats
from ..lod import Resizing
from ..plan import Plan
from ..primitives import Reduction, Windows
from ..sizes import Shape, show
from ..sliding import Padding, Sliding
from ..tensor import Tensor

DataFormat = Literal["NCL", "NLC"]
Divisor = Literal["values", "padding", "kernel"]

Signal = Annotated[Floats, "[B, C, L] or [T, C]"]

EMPTY_MAXIMUM = float(np.finfo(np.float32).min)  # Paddle's, in float64 too

_SIGNAL = [[[1.0, 3.0, 2.0, 6.0, 4.0]]]
_SIGNALS = ragged([[1.0], [3.0], [2.0], [6.0]], [[4.0], [8.0], [5.0]])


@op(
    Example([[[2.0, 4.0, 4.0]]], x=_SIGNAL, kernel_size=2, ceil_mode=True),
    Example(ragged([[2.0], [4.0]], [[6.0]]), x=_SIGNALS, kernel_size=2),
    tapeable=True,
)
def avg_pool1d(
    x: Signal,
    *,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    exclusive: Annotated[bool, Spelling("count_include_pad", negated=True)] = True,
    data_format: DataFormat = "NCL",
) -> Plan:
    """The mean of each window of `kernel_size` positions, `stride` apart (default: no overlap).

    `padding` is a number for both sides, `[before, after]`, "same" or "valid". It counts towards
    the divisor only if `exclusive` is false. `ceil_mode` keeps a last, partial window if it starts
    inside `x`. With `data_format` "NLC", `x` is `[B, L, C]`.

    "valid" is no padding. "same" is the least that gives `ceil(L / stride)` windows, split evenly,
    with any odd position after.

    All four pools also take `x [T, C]` with one LoD level, whatever `data_format` says. Each
    sequence gives what it would alone, or no rows if it is empty or too short for a window.
    """
    sliding = sliding_windows(kernel_size, stride, padding, ceil_mode, exclusive)
    return _pool(x, sliding, sliding.resizing(ceil_mode), data_format, "average")


@op(
    Example(([[[3.0, 6.0]]], [[[1, 3]]]), x=_SIGNAL, kernel_size=3, stride=2, return_mask=True),
    outputs=("out", "mask"),
    tapeable=True,
)
def max_pool1d(
    x: Signal,
    *,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    return_mask: Annotated[bool, Spelling("return_indices")] = False,
    data_format: DataFormat = "NCL",
) -> Plan:
    """The maximum of each window, which are laid out as for `avg_pool1d`. Padding never wins.

    `return_mask` adds `mask`: the position of each window's first maximum, in its sequence.
    """
    sliding = sliding_windows(kernel_size, stride, padding, ceil_mode)
    return _pool(x, sliding, sliding.resizing(ceil_mode), data_format, "max", return_mask)


@op(Example([[[2.0, 4.0]]], x=_SIGNAL, output_size=2), tapeable=True)
def adaptive_avg_pool1d(x: Signal, *, output_size: Size, data_format: DataFormat = "NCL") -> Plan:
    """The means of M = `output_size` windows; window `j` is `floor(j*L/M)` to `ceil((j+1)*L/M)`."""
    return _pool(x, Sliding(), Resizing.to(output_size), data_format, "average")


@op(Example([[[3.0, 6.0]]], x=_SIGNAL, output_size=2), outputs=("out", "mask"), tapeable=True)
def adaptive_max_pool1d(
    x: Signal,
    *,
    output_size: Size,
    return_mask: Annotated[bool, Spelling("return_indices")] = False,
    data_format: DataFormat = "NCL",
) -> Plan:
    """The maxima of the windows of `adaptive_avg_pool1d`; `mask` is as for `max_pool1d`."""
    return _pool(x, Sliding(), Resizing.to(output_size), data_format, "max", return_mask)


@op(
    Example(
        [[[2.0, 4.0, 4.0]]],
        x=_SIGNAL,
        pool_type="average",
        kernel_size=2,
        padding=[0, 1],
        divisor="padding",
    ),
    tapeable=True,
)
def paddle_pool1d(
    x: Annotated[Floats, "[B, C, L]"],
    *,
    pool_type: Literal["average", "max"],
    kernel_size: Size,
    stride: Size | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    divisor: Divisor = "values",
    data_format: DataFormat = "NCL",
) -> Plan:
    """`avg_pool1d` or `max_pool1d` with Paddle's edge cases, for models that were trained on them.

    A first window that overhangs by less than `stride` stays, and so do windows past the data.
    An average is over the window's "values"; over those and the "padding", taken to be as wide
    after as before; or over the whole "kernel". Past the data a maximum is -3.4e38, and an average
    is 0, or NaN if the window starts just where the divisor stops counting.
    """
    length, stride = _length(x, data_format), stride or kernel_size
    before, after = Sliding.padded(kernel_size, stride, padding).sides(length)
    if before >= kernel_size:
        problem = f"the padding before must be less than kernel_size {kernel_size}, got {before}"
        raise InputError(problem, "attrs.padding")
    room = length + before + after - kernel_size + (stride - 1 if ceil_mode else 0)
    if room <= -stride:
        raise _too_short(kernel_size, length + before + after)
    count = max(room, 0) // stride + 1
    filled = min(count, (length + before - 1) // stride + 1)
    stop = {"values": 0, "padding": length + before, "kernel": length + kernel_size}[divisor]
    windows = Windows(length, filled, kernel_size, stride, before, stop)
    pooled = _pool_lines(x, windows, data_format, pool_type)
    axis = 2 if data_format == "NCL" else 1

    def shape(size: int) -> Shape:
        return (*x.shape[:axis], size, *x.shape[axis + 1 :])

    def run(on: Backend) -> Array:
        out: Array = pooled.run(on)
        if filled == count:
            return out
        fill = np.full(count - filled, EMPTY_MAXIMUM if pool_type == "max" else 0, x.dtype)
        if pool_type == "average" and divisor != "kernel":
            fill[np.arange(filled, count) * stride - before == (stop or length)] = np.nan
        line = on.asarray(fill if axis == 2 else fill[:, None])
        joined: Array = on.xp.concatenate([out, on.xp.broadcast_to(line, shape(len(fill)))], axis)
        return joined

    return Plan(Tensor(x.dtype, shape(count)), run, apart=True, work=pooled.work)


def _length(x: Tensor, data_format: DataFormat) -> int:
    length = x.shape[2 if data_format == "NCL" else 1]
    if length == 0:
        raise InputError(f"x has no positions to pool: {data_format} {show(x.shape)}", "inputs.x")
    return length


def sliding_windows(
    size: int, stride: int | None, padding: Padding, ceil_mode: bool, exclusive: bool = True
) -> Sliding:
    """From the attrs of a pool."""
    if ceil_mode and padding == "valid":
        raise InputError('padding "valid" contradicts ceil_mode; use padding 0', "attrs.padding")
    sliding = Sliding.padded(size, stride or size, padding)
    if max(sides := [sliding.before, sliding.after]) >= size:
        problem = f"padding must be less than kernel_size {size}, got {sides}"
        raise InputError(problem, "attrs.padding")
    return sliding._replace(counts_padding=not exclusive)


def _too_short(size: int, padded_length: int) -> InputError:
    problem = f"kernel_size {size} is more than the padded length {padded_length}"
    return InputError(problem, "attrs.kernel_size")


def _pool(
    x: Tensor,
    sliding: Sliding,
    resizing: Resizing,
    data_format: DataFormat,
    how: Reduction,
    with_mask: bool = False,
) -> Plan:
    if x.ndim == 2:
        return _pool_sequences(x, sliding, resizing, how, with_mask)
    length = _length(x, data_format)
    count = (length + resizing.shift) // resizing.stride if sliding.size else resizing.most
    if count < 1:
        raise _too_short(sliding.size, length + sliding.before + sliding.after)
    return _pool_lines(x, sliding.over(length, count), data_format, how, with_mask)


def _pool_sequences(
    x: Tensor, sliding: Sliding, resizing: Resizing, how: Reduction, with_mask: bool
) -> Plan:
    if x.lod_level != 1:
        problem = f"x must be [B, C, L], or [T, C] with one LoD level; got shape {show(x.shape)}"
        raise InputError(f"{problem} with {x.lod_level or 'no'} LoD levels", "inputs.x")
    (rows, width), level = x.shape, x.levels[0]
    windows = level.resized(resizing)
    out = Tensor(x.dtype, (rows if windows is level else windows.total, width), (windows,))
    return _plan(
        out,
        lambda on: on.sliding_reduce(x.data, level, windows, sliding, how),
        (lambda on: on.sliding_argmax(x.data, level, windows, sliding)) if with_mask else None,
        how,
        lambda: out.shape[0] * (8 * width + 32) * (min(sliding.size, rows) or 1),
    )


def _pool_lines(
    x: Tensor, windows: Windows, data_format: DataFormat, how: Reduction, with_mask: bool = False
) -> Plan:
    if data_format == "NCL":
        shape = (*x.shape[:2], windows.count)
        lines = (x.shape[0] * x.shape[1], windows.length, 1)
    else:
        shape = (x.shape[0], windows.count, x.shape[2])
        lines = (x.shape[0], windows.length, x.shape[2])
    out = Tensor(x.dtype, shape)

    def reduce(on: Backend) -> Array:
        return on.window_reduce(x.data.reshape(lines), windows, how).reshape(shape)

    def reduce_with_mask(on: Backend) -> tuple[Array, Array]:
        maxima, mask = on.window_argmax(x.data.reshape(lines), windows)
        return maxima.reshape(shape), mask.reshape(shape)

    def work() -> int:
        return 8 * lines[0] * lines[2] * windows.count * min(windows.size, windows.length)

    return _plan(out, reduce, reduce_with_mask if with_mask else None, how, work)


def _plan(
    out: Tensor,
    reduce: Callable[[Backend], Array],
    reduce_with_mask: Callable[[Backend], tuple[Array, Array]] | None,
    how: Reduction,
    work: Callable[[], int],
) -> Plan:
    if reduce_with_mask:
        outputs = out, Tensor(INT32, out.shape, out.levels)
        return Plan(outputs, reduce_with_mask, apart=True, run_first=reduce, work=work)
    return Plan((out, None) if how == "max" else out, reduce, apart=True, work=work)

"""Convolutions and pools, along time or along features."""

import math
from functools import partial
from typing import Any

import numpy as np

from ..... import ops
from .....ops.arrays import Array
from .....ops.dtypes import FLOAT64
from ..operands import fixed, value
from ..values import (
    Axis,
    Result,
    Time,
    Unsupported,
    Value,
    array_of,
    cast,
    features,
    filled,
    from_sequences,
    keeping_lod,
    made_by,
    matrix,
    move,
    resized,
    time_axes,
    with_rows,
)
from .reductions import reduce
from .table import lowers


def _each(setting: Any, rank: int) -> list[int]:
    sizes = fixed(setting) if isinstance(setting, list | tuple) else [fixed(setting)]
    return list(sizes) * (rank // len(sizes))


@lowers("conv1d", "conv2d")
def _convolution(
    out: Result,
    x: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Value:
    """Windows along features are set side by side, and each is then a group of its own."""
    x, kernel = value(x), array_of(value(weight))
    rank, filters = kernel.ndim - 2, len(kernel)
    channel = len(x.shape) - rank - 1
    strides, dilations = _each(stride, rank), _each(dilation, rank)
    reaches = [step * (size - 1) for step, size in zip(dilations, kernel.shape[2:], strict=True)]
    if padding == "same":
        sides = [[reach // 2, reach - reach // 2] for reach in reaches]
    else:
        sides = [[each, each] for each in _each(0 if padding == "valid" else padding, rank)]
    slides = [axis - channel - 1 for axis in time_axes(x.shape) if axis > channel]
    if slides and x.padded and sum(sides[slides[0]]) + sum(x.padded[1:]) <= reaches[slides[0]]:
        sides[slides[0]] = [*np.add(sides[slides[0]], x.padded[1:]).tolist()]
        tensor = filled(x.padded[0]).tensor
    else:
        tensor = filled(x).tensor

    others = [axis for axis in range(rank) if axis not in slides]
    sizes = features(x.shape[channel:])
    index = np.arange(math.prod(sizes)).reshape(sizes)
    index = np.pad(index, [[0, 0], *(sides[axis] for axis in others)], constant_values=index.size)
    for place, axis in enumerate(others, 1):
        index = np.lib.stride_tricks.sliding_window_view(index, reaches[axis] + 1, place)
        index = index[..., :: dilations[axis]][(slice(None),) * place + (np.s_[:: strides[axis]],)]
    index = np.moveaxis(index, 0, len(others))
    spots = index.shape[: len(others)]
    batch = math.prod(features(x.shape[:channel]))
    windows = _pick(with_rows(tensor, *[batch] * (batch > 1), math.prod(sizes)), index.ravel())

    copies = batch * math.prod(spots)
    kernel = np.moveaxis(kernel, 2 + slides[0], 1) if slides else kernel
    columns = kernel.reshape(filters, -1).T
    biases = None if bias is None else array_of(value(bias))
    if slides:
        (axis,) = slides
        tensor = ops.sequence_conv(
            with_rows(windows, batch * index.size),
            np.tile(columns, copies),
            None if biases is None else np.tile(biases, copies),
            filter_size=kernel.shape[1],
            stride=strides[axis],
            dilation=dilations[axis],
            groups=groups * copies,
            padding=sides[axis],
        )
    else:
        group_of = np.arange(filters) // (filters // groups)
        blocks = np.concatenate([columns * (group_of == group) for group in range(groups)])
        tensor = ops.fc(with_rows(windows, *[copies] * (copies > 1), len(blocks)), blocks, biases)
    shape = (*out.shape[:channel], *out.shape[channel + 1 :], filters)
    return move(Value.of(tensor, shape), -1, channel)


def _pick(tensor: Any, index: Array) -> Any:
    """Along the last axis; one place past its end is 0."""
    last, width = tensor.ndim - 1, tensor.shape[-1]
    if np.array_equal(index, np.arange(width)):
        return tensor
    if index.max() == width:
        zero = ops.zeros_like(ops.slice(tensor, axes=[last], starts=[0], ends=[1]))
        tensor = ops.concat([tensor, zero], axis=last)
    return ops.gather(tensor, index, axis=last)


def shortened(tensor: Any, count: int) -> Any:
    """Without its last `count` rows, if it is a convolution that made them of padding."""
    call = made_by(tensor, ops.sequence_conv)
    if not call or call.attrs["stride"] != 1:
        return None
    before, after = call.attrs["padding"]
    if after < count:
        return None
    return call.op(**call.inputs, **{**call.attrs, "padding": [before, after - count]})


def every(rows: Any, step: int) -> Any:
    if step == 1:
        return rows
    x = Value.of(rows, ())
    floats = x if x.dtype.kind == "f" else cast(x, FLOAT64)
    return cast(
        Value.of(ops.max_pool1d(floats.tensor, kernel_size=1, stride=step), ()), x.dtype
    ).tensor


def _pool_axis(x: Value, axis: int, size: Axis, pool: Any) -> Value:
    if isinstance(x.shape[axis], Time):
        return from_sequences(pool(matrix(x)), resized(x.shape, axis, size), axis)
    last = move(x, axis, -1)
    *outer, width = features(last.shape)
    rows = with_rows(filled(last).tensor, math.prod(outer), width)
    pooled = keeping_lod(pool(ops.drop_lod(rows) if rows.levels else rows), rows)
    return move(Value.of(pooled, (*last.shape[:-1], size)), -1, axis)


def _pool(
    op: Any, rank: int, out: Result, x: Any, kernel: Any, stride: Any, padding: Any, **attrs: Any
) -> Value:
    """A pool over two axes is one over each in turn."""
    x = value(x)
    settings = zip(
        _each(kernel, rank), _each(stride or kernel, rank), _each(padding, rank), strict=True
    )
    for axis, (size, step, pad) in enumerate(settings, len(x.shape) - rank):
        if (size, pad) != (1, 0) or x.shape[axis] != out.shape[axis]:
            pool = partial(op, kernel_size=size, stride=step, padding=pad, **attrs)
            x = _pool_axis(x, axis, out.shape[axis], pool)
    return value(x)


@lowers("max_pool2d")
def _max_pool(
    out: Result,
    x: Any,
    kernel: Any,
    stride: Any = (),
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
) -> Value:
    if _each(dilation, 2) != [1, 1]:
        raise Unsupported("it is dilated")
    return _pool(ops.max_pool1d, 2, out, x, kernel, stride, padding, ceil_mode=ceil_mode)


@lowers("avg_pool2d")
def _average_pool(
    out: Result,
    x: Any,
    kernel: Any,
    stride: Any = (),
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor: int | None = None,
) -> Value:
    if divisor:
        raise Unsupported("it has a divisor of its own")
    attrs = {"ceil_mode": ceil_mode, "exclusive": not count_include_pad}
    return _pool(ops.avg_pool1d, 2, out, x, kernel, stride, padding, **attrs)


@lowers("adaptive_pool")
def _adaptive_pool(_: Result, x: Any, dim: int, size: int, largest: bool) -> Value:
    if size == 1:
        return reduce("max" if largest else "mean", value(x), [dim])
    op = ops.adaptive_max_pool1d if largest else ops.adaptive_avg_pool1d
    return _pool_axis(value(x), dim, size, partial(op, output_size=size))

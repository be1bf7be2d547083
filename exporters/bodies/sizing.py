"""Sizes that are taken from another tensor."""

import math

from ...ops.dtypes import INT64
from ...ops.families.sizing import MAX_RANGE
from ..builder import Builder
from ..tracing import onnx_body
from ..values import Value


@onnx_body("arange")
def arange(onnx: Builder, x: Value) -> Value:
    count = x.cast(INT64).reshape(onnx.constant([], INT64))
    fits = (count >= 0) & (count <= MAX_RANGE)
    return onnx.arange(count.provided(fits, f"x is a size, from 0 to {MAX_RANGE}"))


@onnx_body("broadcast_like")
def broadcast_like(onnx: Builder, x: Value, like: Value, *, axis: int, like_axis: int) -> Value:
    size, sizes = like.size(like_axis), [*map(x.size, range(x.ndim))]
    fits = sizes[axis].equals(1) | sizes[axis].equals(size)
    sizes[axis] = size.provided(fits, "x cannot broadcast to the size of like")
    return onnx.Expand(x, onnx.vector(*sizes))


@onnx_body("reshape_like")
def reshape_like(
    onnx: Builder,
    x: Value,
    like: list[Value],
    *,
    shape: list[int],
    axes: list[int],
    like_axes: list[int],
) -> Value:
    sizes = [onnx.constant(abs(size), INT64) for size in shape]
    for place, tensor, axis in zip(axes, like, like_axes, strict=True):
        sizes[place] *= tensor.size(axis)
    if -1 in shape:
        stated = math.prod(sizes[1:], start=sizes[0])
        divisor = onnx.Max(stated, 1).provided(stated > 0, "a size cannot be inferred beside a 0")
        sizes[shape.index(-1)] = onnx.Size(x) // divisor
    return x.reshape(onnx.vector(*sizes))

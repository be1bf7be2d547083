"""Reductions and normalisations along axes."""

import math
from collections.abc import Sequence
from functools import reduce

from ...ops.arrays import FLOAT32, FLOAT64
from ...ops.families.reductions import LEAST_SQUARED_NORM
from ...ops.plan import resolve_axes, resolve_axis
from ...ops.sizes import FREE
from ..builder import Builder
from ..primitives import extreme, first_maximum
from ..tracing import onnx_body
from ..values import Value

_SHORT_SUM = 1024  # float32 drifts over more numbers than this


def _axes(x: Value, axes: list[int] | None) -> list[int]:
    return list(range(x.ndim) if axes is None else resolve_axes(axes, x.ndim))


def _sum(terms: Value, like: Value, axes: Sequence[int], keepdims: bool) -> Value:
    """The sum of `terms`, which have the shape of the input `like`."""
    if not axes:
        return terms
    is_short = math.prod(like.shape[axis] for axis in axes) <= _SHORT_SUM
    precise = terms.cast(FLOAT64) if terms.dtype == FLOAT32 and not is_short else terms
    return terms.onnx.ReduceSum(precise, list(axes), keepdims=keepdims).cast(terms.dtype)


def _mean(terms: Value, like: Value, axes: Sequence[int], keepdims: bool) -> Value:
    if not axes:
        return terms
    count = reduce(terms.onnx.Mul, map(like.size, axes))
    return _sum(terms, like, axes, keepdims) / count.cast(terms.dtype)


def _not_empty(x: Value, axes: Sequence[int]) -> Value:
    for axis in axes:
        if x.shape[axis] is FREE:
            x = x.provided(x.size(axis) > 0, "x has nothing to choose from along the axes")
    return x


@onnx_body("reduce_sum")
def reduce_sum(onnx: Builder, x: Value, *, axes: list[int] | None, keepdims: bool) -> Value:
    return _sum(x, x, _axes(x, axes), keepdims)


@onnx_body("reduce_mean")
def reduce_mean(onnx: Builder, x: Value, *, axes: list[int] | None, keepdims: bool) -> Value:
    return _mean(x, x, _axes(x, axes), keepdims)


@onnx_body("reduce_max")
def reduce_max(onnx: Builder, x: Value, *, axes: list[int] | None, keepdims: bool) -> Value:
    axes = _axes(x, axes)
    return extreme(_not_empty(x, axes), axes, keepdims) if axes else x


@onnx_body("reduce_min")
def reduce_min(onnx: Builder, x: Value, *, axes: list[int] | None, keepdims: bool) -> Value:
    axes = _axes(x, axes)
    return extreme(_not_empty(x, axes), axes, keepdims, "ReduceMin") if axes else x


@onnx_body("argmax")
def argmax(onnx: Builder, x: Value, *, axis: int, keepdims: bool) -> Value:
    axis = resolve_axis(axis, x.ndim)
    return first_maximum(_not_empty(x, [axis]), axis, keepdims)


@onnx_body("softmax")
def softmax(onnx: Builder, x: Value, *, axis: int) -> Value:
    return onnx.Softmax(x, axis=axis)


@onnx_body("layer_norm")
def layer_norm(
    onnx: Builder, x: Value, weight: Value | None, bias: Value | None, *, axis: int, epsilon: float
) -> Value:
    # Not LayerNormalization, whose variance a runtime may take in one pass that a large mean ruins.
    axes = range(resolve_axis(axis, x.ndim), x.ndim)
    centred = x - _mean(x, x, axes, keepdims=True)
    out = centred / onnx.Sqrt(_mean(centred * centred, x, axes, keepdims=True) + epsilon)
    out = out if weight is None else out * weight
    return out if bias is None else out + bias


@onnx_body("cos_sim")
def cos_sim(onnx: Builder, x: Value, y: Value) -> Value:
    def dot(a: Value, b: Value) -> Value:
        return onnx.ReduceSum(onnx.Flatten(a) * onnx.Flatten(b), [1])

    def norm(a: Value) -> Value:
        return onnx.Sqrt(onnx.Max(dot(a, a), LEAST_SQUARED_NORM))

    return dot(x, y) / (norm(x) * norm(y))

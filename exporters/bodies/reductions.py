"""Reductions and normalisations along axes."""

from collections.abc import Sequence
from functools import reduce

from ...ops.checks import resolve_axes, resolve_axis
from ...ops.dtypes import FLOAT64
from ...ops.families.reductions import MIN_SQUARED_NORM
from ...ops.sizes import is_free
from ..builder import Builder
from ..checks import expect_shape, is_same, sizes, without_overflow
from ..primitives import extreme, first_maximum, integer_sum
from ..tracing import onnx_body
from ..values import Value

_LONGEST_FLOAT32_SOFTMAX = 8192  # with AVX2, ONNX Runtime's sum is off by up to 6e-5 there


def _axes(x: Value, axes: list[int] | None) -> list[int]:
    return list(range(x.ndim) if axes is None else resolve_axes(axes, x.ndim))


def _sum(terms: Value, axes: Sequence[int], keepdims: bool) -> Value:
    """Floats are added in float64, as the engine adds them."""
    if terms.dtype.kind != "f":
        return integer_sum(terms, axes, keepdims)
    return terms.onnx.ReduceSum(terms.cast(FLOAT64), list(axes), keepdims=keepdims)


def _mean(terms: Value, like: Value, axes: Sequence[int], keepdims: bool) -> Value:
    """The mean of `terms`, which have the shape of the input `like`."""
    if not axes:
        return terms
    count = reduce(terms.onnx.Mul, map(like.size, axes))
    return (_sum(terms, axes, keepdims) / count.cast(FLOAT64)).cast(terms.dtype)


def _not_empty(x: Value, axes: Sequence[int]) -> Value:
    for axis in axes:
        if is_free(x.shape[axis]):
            x = x.provided(x.size(axis) > 0, "x has nothing to choose from along the axes")
    return x


@onnx_body("reduce_sum")
def reduce_sum(onnx: Builder, x: Value, *, axes: list[int] | None, keepdims: bool) -> Value:
    over = _axes(x, axes)
    if not over:
        return x
    return without_overflow(lambda terms: _sum(terms, over, keepdims).cast(terms.dtype), x)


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
    if is_free(size := x.shape[axis]) or size > _LONGEST_FLOAT32_SOFTMAX:
        return onnx.Softmax(x.cast(FLOAT64), axis=axis).cast(x.dtype)
    return onnx.Softmax(x, axis=axis)


@onnx_body("log_softmax")
def log_softmax(onnx: Builder, x: Value, *, axis: int) -> Value:
    # ONNX Runtime's own loses the digits of a result near 0, and in float64 a NaN.
    axes = [resolve_axis(axis, x.ndim)]
    shifted = x - onnx.ReduceMax(x, axes)
    total = onnx.ReduceSum(onnx.Exp(shifted).cast(FLOAT64), axes)
    return shifted - onnx.Log(total).cast(x.dtype)


@onnx_body("cumsum")
def cumsum(onnx: Builder, x: Value, *, axis: int, exclusive: bool, reverse: bool) -> Value:
    def running(terms: Value) -> Value:
        wide = terms.cast(FLOAT64) if terms.dtype.kind == "f" else terms
        return onnx.CumSum(wide, axis, exclusive=exclusive, reverse=reverse).cast(terms.dtype)

    return without_overflow(running, x)


@onnx_body("layer_norm")
def layer_norm(
    onnx: Builder,
    x: Value,
    weight: Value | None,
    bias: Value | None,
    residual: Value | None,
    *,
    axis: int,
    epsilon: float,
) -> Value:
    # Not LayerNormalization, whose variance a runtime may take in one pass that a large mean ruins.
    axes = range(resolve_axis(axis, x.ndim), x.ndim)
    weight, bias = (
        expect_shape(factor, name, sizes(x)[axes[0] :], "that of the normalised axes")
        for name, factor in (("weight", weight), ("bias", bias))
    )
    terms = x if residual is None else x + expect_shape(residual, "residual", sizes(x), "that of x")
    centred = terms - _mean(terms, x, axes, keepdims=True)
    variance = _mean(centred * centred, x, axes, keepdims=True)
    # ONNX Runtime would drop an Add of a float64 that is 0 in float32.
    out = centred / onnx.Sqrt(onnx.Sum(variance, epsilon))
    out = out if weight is None else out * weight
    return out if bias is None else out + bias


@onnx_body("cos_sim")
def cos_sim(onnx: Builder, x: Value, y: Value) -> Value:
    (rows, *row_shape), y_rows = sizes(x), sizes(y)[0]
    if not y.levels and not is_same(y_rows, rows):
        rows = 1 if is_same(y_rows, 1) else onnx.Where(y.size(0).equals(1), 1, x.size(0))
    y = expect_shape(y, "y", (rows, *row_shape), "that of x, or one dense row")

    def dot(a: Value, b: Value) -> Value:
        return onnx.ReduceSum(onnx.Flatten(a) * onnx.Flatten(b), [1])

    def norm(a: Value) -> Value:
        return onnx.Sqrt(onnx.Max(dot(a, a), MIN_SQUARED_NORM))

    return dot(x, y) / (norm(x) * norm(y))

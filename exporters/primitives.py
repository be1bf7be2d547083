"""What the bodies of several families are made of."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from ..ops.dtypes import FLOAT32, FLOAT64, INT32
from ..ops.primitives import LayerActivation
from .quantization import quantized_product
from .values import Value

# In float64, erf is 1 from here on, and its series has converged after this many terms.
_ERF_SATURATES, _ERF_TERMS = 6.0, 110


def activate(x: Value, act: LayerActivation | None) -> Value:
    own: dict[str, Callable[[Value], Value]] = {
        "sigmoid": sigmoid,
        "tanh": x.onnx.Tanh,
        "relu": x.onnx.Relu,
        "gelu": _gelu,
        "silu": lambda x: x * sigmoid(x),
        "hard_swish": _hard_swish,
    }
    return x if act is None or act == "identity" else own[act](x)


def _hard_swish(x: Value) -> Value:
    onnx = x.onnx
    return onnx.HardSwish(x) if x.dtype == FLOAT32 else x * (onnx.Clip(x + 3, 0, 6) / 6)


def _gelu(x: Value) -> Value:
    """In the form that ONNX Runtime fuses into one node."""
    return x * (erf(x / math.sqrt(2)) + 1) * 0.5


def erf(x: Value) -> Value:
    """ONNX Runtime has no float64 Erf, so there a series of positive terms is summed."""
    onnx = x.onnx
    if x.dtype == FLOAT32:
        return onnx.Erf(x)
    x = onnx.Clip(x, -_ERF_SATURATES, _ERF_SATURATES)
    squared = x * x

    def add_term(n: Value, term: Value, total: Value) -> tuple[list[Value], list[Value]]:
        term = term * squared / (n.cast(FLOAT64) + 1.5)
        return [term, total + term], []

    _, total = onnx.loop(_ERF_TERMS, add_term, [x, x])
    series = 2 / math.sqrt(math.pi) * onnx.Exp(-squared) * total
    return onnx.Where(onnx.Abs(x) >= _ERF_SATURATES, onnx.Sign(x), series)


def sigmoid(x: Value) -> Value:
    """ONNX Runtime's own has an absolute error, which leaves no digit of a small result."""
    return x.onnx.Reciprocal(1 + x.onnx.Exp(-x))


def integer_sum(x: Value, axes: Sequence[int], keepdims: bool = False) -> Value:
    """ONNX Runtime's ReduceSum adds integers as doubles. Its CumSum is exact."""
    onnx = x.onnx
    for axis in axes:
        running = onnx.CumSum(onnx.Pad(x, [1, 0], None, [axis]), axis)
        x = onnx.Gather(running, [-1], axis=axis)
    return x if keepdims else onnx.Squeeze(x, list(axes))


def look_up(table: Value, rows: Value, problem: str) -> Value:
    """`table[rows]`, but the run fails unless each is in the table.

    Gather would count a negative row from the end, and OpenVINO's gives zeros past the end.
    """
    outside = (rows < 0) | (rows >= table.size(0))
    return table[rows.after(table.onnx.fail_if(outside, problem))]


def linear(x: Value, weight: Value, bias: Value | None = None) -> Value:
    """`x @ weight + bias` for a matrix `x`."""
    if weight.scale is not None:
        product = quantized_product(x, weight, weight.scale)
        return product if bias is None else product + bias
    return x @ weight if bias is None else x.onnx.Gemm(x, weight, bias)


def transposed(x: Value, axes: Sequence[int], may_fuse: bool = False) -> Value:
    """A Transpose that a product may read. A copy by Gather keeps a runtime from fusing the two.

    Older ONNX Runtime has no fused kernel for float64. In float32 with three or more axes it may
    crash or leave a result unwritten if an axis is empty, so there only the caller can allow it.
    """
    out = x.onnx.Transpose(x, perm=list(axes))
    is_unsafe = x.dtype == FLOAT64 or (x.dtype == FLOAT32 and len(axes) > 2 and not may_fuse)
    return x.onnx.Unsqueeze(out, [0])[0] if is_unsafe else out


def shaped_as_result(x: Value, shape: Value) -> Value:
    """`x` in the `shape` of the op's results: as a constant if it can be, for shape inference."""
    sizes = next(iter(x.onnx.wanted.values())).declared_shape
    if 0 in sizes or sizes.count(None) > 1:
        return x.reshape(shape)
    return x.onnx.Reshape(x, x.onnx.vector(*(size or -1 for size in sizes)))


def column_blocks(x: Value, width: Value, count: int) -> list[Value]:
    return x.onnx.node("Split", x, x.onnx.Expand(width, [count]), axis=1, outputs=count)


def extreme(x: Value, axes: Sequence[int], keepdims: bool = False, op: str = "ReduceMax") -> Value:
    """A maximum or minimum that is NaN over a NaN, which ONNX does not promise."""
    onnx = x.onnx
    found = onnx.node(op, x, list(axes), keepdims=keepdims)[0]
    if x.dtype.kind != "f":
        return found
    return onnx.Where(_has_nan(x, axes, keepdims), np.nan, found)


def first_maximum(x: Value, axis: int, keepdims: bool = False) -> Value:
    """Where the first maximum is, or the first NaN."""
    onnx = x.onnx
    found = onnx.ArgMax(x, axis=axis, keepdims=keepdims)
    if x.dtype.kind != "f":
        return found
    first_nan = onnx.ArgMax(onnx.IsNaN(x).cast(INT32), axis=axis, keepdims=keepdims)
    return onnx.Where(_has_nan(x, [axis], keepdims), first_nan, found)


def _has_nan(x: Value, axes: Sequence[int], keepdims: bool) -> Value:
    return x.onnx.ReduceMax(x.onnx.IsNaN(x).cast(INT32), list(axes), keepdims=keepdims) > 0

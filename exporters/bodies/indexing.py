"""Picking items along an axis."""

import numpy as np

from ...ops.checks import resolve_axis
from ...ops.dtypes import FLOAT64, INT64
from ...ops.sizes import is_free
from ..builder import Builder
from ..primitives import shaped_as_result
from ..tracing import onnx_body
from ..values import Value


@onnx_body("gather")
def gather(onnx: Builder, x: Value, indices: Value, *, axis: int) -> Value:
    axis, places = resolve_axis(axis, x.ndim), indices.cast(INT64)
    size = x.size(axis)
    places = places.provided((places >= -size) & (places < size), "an index is out of range")
    return onnx.Gather(x, places, axis=axis)


@onnx_body("top_k")
def top_k(onnx: Builder, x: Value, *, k: int) -> tuple[Value, Value]:
    if is_free(x.shape[-1]):
        x = x.provided(x.size(x.ndim - 1) >= k, "k is over the size of the last axis of x")
    keys = x
    if x.dtype.kind == "f":  # TopK gives NaN no place, so it takes that of infinity
        keys = onnx.Where(onnx.IsNaN(x), np.inf, onnx.Min(x.cast(FLOAT64), np.finfo(FLOAT64).max))
    # Not Flatten, which ONNX's own evaluator cannot do with no rows.
    rows = onnx.Reshape(keys, onnx.vector(-1, x.size(x.ndim - 1)))
    # With no rows older ONNX Runtime kills the process, so there is a spare one.
    rows = onnx.Pad(rows, [0, 0, 1, 0])
    indices = onnx.node("TopK", rows, [k], outputs=2)[1][:-1]
    indices = shaped_as_result(indices, onnx.vector(*map(x.size, range(x.ndim - 1)), k))
    return onnx.GatherElements(x, indices, axis=x.ndim - 1), indices

"""Table look-ups and matrix products."""

from dataclasses import replace

from ...ops.arrays import INT64
from ...ops.primitives import Activation
from ..builder import Builder
from ..primitives import activate, linear
from ..tracing import onnx_body
from ..values import Factors, Value


@onnx_body("embedding")
def embedding(onnx: Builder, x: Value, weight: Value, *, padding_idx: int | None) -> Value:
    ids, vocabulary = x.cast(INT64), weight.size(0)
    if x.ndim > 1 and x.shape[-1] == 1:
        ids = onnx.Squeeze(ids, [-1])
    # Gather would count a negative id from the end. Past the end, it fails.
    checked = onnx.Where(ids < 0, vocabulary, ids)
    rows = onnx.node("Gather", weight, checked, label="each id must be a row of the table")[0]
    if padding_idx is None:
        return rows
    blank = vocabulary + padding_idx if padding_idx < 0 else padding_idx
    return onnx.Where(onnx.Unsqueeze(ids.equals(blank), [-1]), 0, rows)


@onnx_body("fc")
def fc(
    onnx: Builder, x: Value, weight: Value, bias: Value | None, *, act: Activation | None
) -> Value:
    if x.ndim == 2:
        product = linear(x, weight, bias)
        if weight.shape[0] > 0:  # and so not free
            product = replace(product, factors=Factors(x, weight, bias))
        return activate(product, act)
    out = linear(onnx.Flatten(x, axis=x.ndim - 1), weight, bias)
    return activate(out, act).reshape(onnx.vector(onnx.Shape(x, end=-1), weight.size(1)))


@onnx_body("matmul")
def matmul(onnx: Builder, x: Value, y: Value, *, transpose_x: bool, transpose_y: bool) -> Value:
    # ONNX Runtime mishandles a vector where the product is empty, so both become matrices.
    left = onnx.Unsqueeze(x, [0]) if x.ndim == 1 else _swapped(x) if transpose_x else x
    right = y.column if y.ndim == 1 else _swapped(y) if transpose_y else y
    added = [axis for axis, operand in ((-2, x), (-1, y)) if operand.ndim == 1]
    return onnx.Squeeze(left @ right, added) if added else left @ right


def _swapped(x: Value) -> Value:
    return x.onnx.Transpose(x, perm=[*range(x.ndim - 2), x.ndim - 1, x.ndim - 2])

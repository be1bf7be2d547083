"""Table look-ups and matrix products."""

from dataclasses import replace

from ...ops.dtypes import INT64
from ...ops.primitives import LayerActivation
from ...ops.sizes import is_free
from ..builder import Builder
from ..checks import expect_rows_kept, expect_shape, sizes
from ..primitives import activate, linear, look_up, transposed
from ..tracing import onnx_body
from ..values import Factors, Value


@onnx_body("embedding")
def embedding(onnx: Builder, x: Value, weight: Value, *, padding_idx: int | None) -> Value:
    ids, vocabulary = x.cast(INT64), weight.size(0)
    if x.ndim > 1 and x.shape[-1] == 1:
        ids = onnx.Squeeze(ids, [-1])
    if padding_idx is not None and is_free(weight.shape[0]):
        fits = (vocabulary > padding_idx) & (vocabulary + padding_idx >= 0)
        ids = ids.provided(fits, "padding_idx must be a row of the table")
    rows = look_up(weight, ids, "each id must be a row of the table")
    if padding_idx is None:
        return rows
    blank = vocabulary + padding_idx if padding_idx < 0 else padding_idx
    return onnx.Where(onnx.Unsqueeze(ids.equals(blank), [-1]), 0, rows)


@onnx_body("fc")
def fc(
    onnx: Builder, x: Value, weight: Value, bias: Value | None, *, act: LayerActivation | None
) -> Value:
    shape = sizes(x)[-1], sizes(weight)[1]
    weight = expect_shape(weight, "weight", shape, "a row for each column of x")
    bias = expect_shape(bias, "bias", shape[1:], "one for each column of weight")
    if x.ndim == 2:
        product = linear(x, weight, bias)
        if weight.scale is None and weight.shape[0] > 0:  # and so not free
            product = replace(product, factors=Factors(x, weight, bias))
        return activate(product, act)
    if weight.scale is not None:
        product = linear(x.reshape([-1, weight.shape[0]]), weight, bias)
        return activate(product.reshape(onnx.vector(*sizes(x)[:-1], shape[1])), act)
    return activate(x @ weight if bias is None else x @ weight + bias, act)


@onnx_body("matmul")
def matmul(onnx: Builder, x: Value, y: Value, *, transpose_x: bool, transpose_y: bool) -> Value:
    sums_x_rows = x.ndim == 1 or (x.ndim == 2 and transpose_x)
    sums_y_rows = y.ndim == 1 or (y.ndim == 2 and not transpose_y)
    if x.ndim == y.ndim > 2:
        x, y = expect_rows_kept(x, y, "x"), expect_rows_kept(y, x, "y")
    elif x.levels and y.levels and not (sums_x_rows and sums_y_rows):
        problem = "each row of x meets every row of y, so each may have only one sequence"
        x = x.provided((x.levels[-1].count <= 1) & (y.levels[-1].count <= 1), problem)
    # ONNX Runtime mishandles a vector where the product is empty, so both become matrices.
    left = onnx.Unsqueeze(x, [0]) if x.ndim == 1 else _swapped(x) if transpose_x else x
    right = y.column if y.ndim == 1 else _swapped(y) if transpose_y else y
    added = [axis for axis, operand in ((-2, x), (-1, y)) if operand.ndim == 1]
    return onnx.Squeeze(left @ right, added) if added else left @ right


def _swapped(x: Value) -> Value:
    may_fuse = all(size > 0 for size in x.shape[-2:])
    return transposed(x, [*range(x.ndim - 2), x.ndim - 1, x.ndim - 2], may_fuse)

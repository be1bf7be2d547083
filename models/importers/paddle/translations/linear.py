"""Table look-ups and matrix products."""

from .....ops.errors import InputError
from .....ops.sizes import all_known, differ, is_free, may_equal
from .....ops.tensor import Tensor
from ..draft import Unsupported
from ..paddle_op import PaddleOp, translates
from .shapes import merge_axes


@translates("lookup_table", "lookup_table_v2")
def lookup_table(op: PaddleOp) -> Tensor:
    ids, padding_idx = op.input("Ids"), op.attr("padding_idx", -1)
    # Our embedding drops a last axis of 1, so one that may be 1 must not be left to chance.
    if op.type == "lookup_table" and ids.ndim > 1 and is_free(ids.shape[-1]):
        ids = op.emit("unsqueeze", op.emit("squeeze", ids, axes=[-1]), axes=[-1])
    elif op.type == "lookup_table_v2" and ids.ndim > 1 and may_equal(ids.shape[-1], 1):
        ids = op.emit("unsqueeze", ids, axes=[-1])
    blank = None if padding_idx < 0 else padding_idx
    return op.emit("embedding", ids, op.input("W"), padding_idx=blank)


@translates("mul")
def mul(op: PaddleOp) -> Tensor:
    x, y = op.input("X"), op.input("Y")
    kept, inner = op.attr("x_num_col_dims", 1), op.attr("y_num_col_dims", 1)
    columns = y.shape[inner:]
    matrix = merge_axes(op, _merge_from(op, y, inner), 0, inner)
    product = op.emit("matmul", _merge_from(op, x, kept), matrix)
    if len(columns) == 1:
        return product
    if not all_known(columns):
        raise Unsupported("free sizes among the columns of Y")
    return op.emit("reshape", product, shape=[0] * kept + list(columns))


@translates("fc")
def fc(op: PaddleOp) -> Tensor:
    x, bias = _merge_from(op, op.input("Input"), op.attr("in_num_col_dims", 1)), op.optional("Bias")
    bias = bias and op.emit("reshape", bias, shape=[-1])
    return op.emit("fc", x, op.input("W"), bias, act=op.attr("activation_type", "") or None)


def _merge_from(op: PaddleOp, value: Tensor, axis: int) -> Tensor:
    if not 0 < axis < value.ndim:
        raise InputError(f"cannot divide {value.ndim} axes into rows and columns at axis {axis}")
    return merge_axes(op, value, axis, value.ndim)


@translates("matmul")
def matmul(op: PaddleOp) -> Tensor:
    x, y = op.input("X"), op.input("Y")
    swap_x, swap_y = op.attr("transpose_X", False), op.attr("transpose_Y", False)
    if (swap_x and x.ndim == 1) or (swap_y and y.ndim == 1):
        raise Unsupported("a transposed vector")
    product = op.as_declared(op.emit("matmul", x, y, transpose_x=swap_x, transpose_y=swap_y))
    if min(x.ndim, y.ndim) > 2 and differ(product.shape[:-2], x.shape[:-2]):
        # Unlike matmul_v2, this op pairs the matrices in order, whatever their axes.
        raise Unsupported("a stack of matrices X that would broadcast")
    alpha = op.attr("alpha", 1.0)
    return product if alpha == 1 else op.emit("scale", product, scale=alpha)


@translates("matmul_v2", "bmm")
def matmul_v2(op: PaddleOp) -> Tensor:
    swaps = {"transpose_x": op.attr("trans_x", False), "transpose_y": op.attr("trans_y", False)}
    product = op.as_declared(op.emit("matmul", op.input("X"), op.input("Y"), **swaps))
    return product if op.type == "bmm" else op.forget_lod(product)


@translates("cos_sim")
def cos_sim(op: PaddleOp) -> Tensor:
    return op.emit("cos_sim", op.input("X"), op.input("Y"))


@translates("dot")
def dot(op: PaddleOp) -> Tensor:
    products = op.emit("multiply", op.dense(op.input("X")), op.dense(op.input("Y")))
    names = op.operator.outputs.get("Out", [""])
    declared = op.program.variables.get(names[0])
    keepdims = bool(declared and len(declared.shape) == products.ndim)  # as before Paddle 2.5
    return op.emit("reduce_sum", products, axes=[-1], keepdims=keepdims)


@translates("bilinear_tensor_product")
def bilinear(op: PaddleOp) -> Tensor:
    x, y, weight, bias = (
        op.input(),
        op.dense(op.input("Y")),
        op.input("Weight"),
        op.optional("Bias"),
    )
    if (x.ndim, y.ndim, weight.ndim) != (2, 2, 3) or not all_known(weight.shape):
        raise InputError("X and Y must be matrices, and Weight a stack of them of known sizes")
    matrix = merge_axes(op, op.emit("transpose", weight, axes=[1, 0, 2]), 1, 3)
    halves = op.emit("reshape", op.emit("matmul", x, matrix), shape=[0, *weight.shape[::2]])
    out = op.emit("squeeze", op.emit("matmul", halves, op.emit("unsqueeze", y, axes=[2])), axes=[2])
    return op.emit("add", out, bias) if bias else out

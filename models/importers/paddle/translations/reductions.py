"""Reductions and normalisations."""

from .....ops.checks import resolve_axis
from .....ops.sizes import is_free
from .....ops.tensor import Tensor
from ..draft import Unsupported
from ..paddle_op import PaddleOp, Results, translates
from .shapes import merge_axes


@translates("reduce_sum", "reduce_mean", "reduce_max", "reduce_min")
def reduce(op: PaddleOp) -> Tensor:
    x = op.input()
    if op.program.is_paddle_1:
        x = op.cast(x, op.dtype("out_dtype", x.dtype.name))
    elif op.type == "reduce_sum":
        x = op.cast(x, op.dtype("out_dtype", "int64" if x.dtype == "int32" else x.dtype.name))
    axes = op.attrs("dim", int) if x.ndim and not op.attr("reduce_all", False) else []
    out = op.emit(op.type, x, axes=axes or None, keepdims=op.attr("keep_dim", False))
    return op.forget_lod(op.as_declared(out))


@translates("mean")
def mean(op: PaddleOp) -> Tensor:
    return op.as_declared(op.emit("reduce_mean", op.input()))


@translates("arg_max", "arg_min")
def arg_max(op: PaddleOp) -> Tensor:
    x, keepdims = op.input(), op.attr("keepdims", False)
    scores = _reversed_order(op, x) if op.type == "arg_min" else x
    if op.attr("flatten", False) or not x.ndim:
        best = op.emit("argmax", merge_axes(op, scores, 0, x.ndim))
        best = op.emit("reshape", best, shape=[1] * x.ndim) if keepdims else best
    else:
        best = op.emit("argmax", scores, axis=op.attr("axis", 0), keepdims=keepdims)
    return op.cast(op.as_declared(best), op.dtype("dtype", "int64"))


@translates("top_k", "top_k_v2")
def top_k(op: PaddleOp) -> Results:
    x, axis = op.input(), op.attr("axis", -1)
    if op.attr("k", 1, "K") != 1:
        raise Unsupported("k above 1")
    largest = op.attr("largest", True)
    best = op.emit("reduce_max" if largest else "reduce_min", x, axes=[axis], keepdims=True)
    scores = x if largest else _reversed_order(op, x)
    places = op.emit("argmax", scores, axis=axis, keepdims=True)
    return {"Out": best, "Indices": op.with_lod_of(best, places)}


def _reversed_order(op: PaddleOp, x: Tensor) -> Tensor:
    """`-x`; for integers `-x - 1`, as the least one has no negative."""
    return op.emit("scale", x, scale=-1.0, bias=-1.0 if x.dtype.kind == "i" else 0.0)


@translates("softmax")
def softmax(op: PaddleOp) -> Tensor:
    return op.emit("softmax", op.input(), axis=op.attr("axis", -1))


@translates("log_softmax")
def log_softmax(op: PaddleOp) -> Tensor:
    x, along = op.input(), {"axes": [op.attr("axis", -1)], "keepdims": True}
    shifted = op.emit("subtract", x, op.emit("reduce_max", x, **along))
    total = op.emit("reduce_sum", op.emit("exp", shifted), **along)
    return op.emit("subtract", shifted, op.emit("log", total))


@translates("norm")
def l2_normalize(op: PaddleOp) -> Results:
    x = op.input()
    squares = op.emit("reduce_sum", op.emit("square", x), axes=[op.attr("axis", 1)], keepdims=True)
    norm = op.emit("sqrt", op.emit("scale", squares, bias=op.attr("epsilon", 1e-10)))
    return {"Out": op.dense(op.emit("divide", x, norm)), "Norm": op.dense(norm)}


@translates("layer_norm")
def layer_norm(op: PaddleOp) -> Results:
    x = op.input()
    axis = resolve_axis(op.attr("begin_norm_axis", 1), x.ndim, "begin_norm_axis")
    shape = [-1 if is_free(size) else size for size in x.shape[axis:]]
    factors = [op.optional("Scale"), op.optional("Bias")]
    factors = [each and op.emit("reshape", each, shape=shape) for each in factors]
    return {"Y": op.emit("layer_norm", x, *factors, axis=axis, epsilon=op.attr("epsilon", 1e-5))}

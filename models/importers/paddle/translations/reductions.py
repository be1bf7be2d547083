"""Reductions and normalisations."""

import math

from .....ops.checks import resolve_axis
from .....ops.sizes import is_free
from .....ops.tensor import Tensor
from ..draft import Unsupported
from ..paddle_op import PaddleOp, Results, translates
from ..transposes import transposed
from .shapes import merge_axes


@translates("reduce_sum", "reduce_mean", "reduce_max", "reduce_min")
def reduce(op: PaddleOp) -> Tensor:
    x = op.input()
    if op.program.is_paddle_1:
        x = op.cast(x, op.dtype("out_dtype", x.dtype.name))
    elif op.type == "reduce_sum":
        x = op.cast(x, op.dtype("out_dtype", x.dtype.name if x.dtype.kind == "f" else "int64"))
    return _reduced(op, op.type, x)


@translates("reduce_all", "reduce_any")
def reduce_logically(op: PaddleOp) -> Tensor:
    x = op.cast(op.input(), "bool")
    witnesses = x if op.type == "reduce_any" else op.emit("logical_not", x)
    found = op.cast(_reduced(op, "reduce_sum", op.cast(witnesses, "int64")), "bool")
    return found if op.type == "reduce_any" else op.emit("logical_not", found)


def _reduced(op: PaddleOp, name: str, x: Tensor) -> Tensor:
    axes = op.attrs("dim", int) if not op.attr("reduce_all", False) and x.ndim else []
    out = op.emit(name, x, axes=axes or None, keepdims=op.attr("keep_dim", False))
    return op.forget_lod(op.as_declared(out))


@translates("cumsum")
def cumsum(op: PaddleOp) -> Tensor:
    x, axis = op.input(), op.attr("axis", -1)
    if op.attr("flatten", False):
        x, axis = merge_axes(op, x, 0, x.ndim), 0
    flags = {name: op.attr(name, False) for name in ("exclusive", "reverse")}
    return op.emit("cumsum", x, axis=axis, **flags)


@translates("p_norm", lod_from=())
def p_norm(op: PaddleOp) -> Tensor:
    x, order = op.emit("absolute", op.dense(op.input())), op.attr("porder", 2.0)
    if not 0 < order < math.inf:
        raise Unsupported(f"porder={order}")
    axes = None if op.attr("asvector", False) else [op.attr("axis", -1)]
    powers = op.emit("power", x, exponent=order)
    total = op.emit("reduce_sum", powers, axes=axes, keepdims=op.attr("keepdim", False))
    return op.as_declared(op.emit("power", total, exponent=1 / order))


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
    x, largest = op.input(), op.attr("largest", True)
    axis = resolve_axis(op.attr("axis", -1), x.ndim)
    swap = [{axis: x.ndim - 1, x.ndim - 1: axis}.get(each, each) for each in range(x.ndim)]
    scores = transposed(op.draft, x if largest else _reversed_order(op, x), swap)
    found = op.emit_all("top_k", scores, k=op.attr("k", 1, "K"))
    best, places = (transposed(op.draft, each, swap) for each in found)
    if axis:
        best, places = op.with_lod_of(x, best), op.with_lod_of(x, places)
    return {"Out": best if largest else _reversed_order(op, best), "Indices": places}


def _reversed_order(op: PaddleOp, x: Tensor) -> Tensor:
    """`-x`; for integers `-x - 1`, as the least one has no negative."""
    return op.emit("scale", x, scale=-1.0, bias=-1.0 if x.dtype.kind == "i" else 0.0)


@translates("softmax")
def softmax(op: PaddleOp) -> Tensor:
    return op.emit("softmax", op.input(), axis=op.attr("axis", -1))


@translates("log_softmax")
def log_softmax(op: PaddleOp) -> Tensor:
    return op.emit("log_softmax", op.input(), axis=op.attr("axis", -1))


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

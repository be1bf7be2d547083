"""Ops that pick or repeat the items along an axis."""

from .....ops.arrays import MAX_RANK
from .....ops.checks import resolve_axes, resolve_axis
from .....ops.errors import InputError, quote
from .....ops.sizes import Shape, is_free, show
from .....ops.tensor import Tensor
from ..draft import Unsupported
from ..paddle_op import PaddleOp, translates
from .shapes import cut, merge_axes, without_axes


@translates("gather", "index_select", lod_from=())
def gather(op: PaddleOp) -> Tensor:
    x, index = op.input(), op.dense(op.input("Index"))
    if index.ndim == 2:
        index = op.emit("squeeze", index, axes=[1])
    axis = op.attr("axis", 0, "Axis") if op.type == "gather" else op.attr("dim", 0)
    return op.emit("gather", op.dense(x), index, axis=axis)


@translates("gather_nd", lod_from=())
def gather_nd(op: PaddleOp) -> Tensor:
    x, index, sizes = op.dense(op.input()), op.dense(op.input("Index")), op.draft.sizes
    if not index.ndim or not 0 < index.shape[-1] <= x.ndim:
        raise Unsupported(f"an Index of shape {show(index.shape)}")
    row = op.filled([], 0, "int64")
    for axis, size in enumerate(x.shape[: index.shape[-1]]):
        given = op.emit("squeeze", cut(op, index, -1, axis, axis + 1), axes=[-1])
        place = op.emit("gather", sizes.positions(size), given)  # which refuses one out of range
        row = op.emit("add", op.emit("multiply", row, sizes.number(size)), place)
    return op.as_declared(op.emit("gather", merge_axes(op, x, 0, index.shape[-1]), row))


@translates("flip", "reverse")
def flip(op: PaddleOp) -> Tensor:
    out = op.dense(x := op.input())
    for axis in resolve_axes(op.attrs("axis", int) or op.attrs("dims", int), x.ndim):
        backwards = op.draft.sizes.positions(x.shape[axis], reverse=True)
        out = op.emit("gather", out, backwards, axis=axis)
    return op.forget_lod(op.with_lod_of(x, out), in_paddle_1=True)


@translates("strided_slice", lod_from=())
def strided_slice(op: PaddleOp) -> Tensor:
    x = op.dense(op.input("Input"))
    bounds = [
        op.attrs(name.lower(), int, f"{name}Tensor", f"{name}TensorList")
        for name in ("Starts", "Ends", "Strides")
    ]
    for axis, start, end, stride in zip(op.attrs("axes", int), *bounds, strict=False):
        size = x.shape[resolve_axis(axis, x.ndim, "axes")]
        if stride < 1 or (stride > 1 and is_free(size)):
            raise Unsupported("a stride below 1, or above 1 along a free size")
        x = cut(op, x, axis, start, 2**31 - 1 if (start, end) == (-1, 0) else end)
        if stride > 1:
            places = op.draft.sizes.positions(len(range(0, x.shape[axis], stride)))
            x = op.emit("gather", x, op.emit("scale", places, scale=float(stride)), axis=axis)
    return without_axes(op, x, op.attrs("decrease_axis", int))


@translates("expand", "tile")
def tile(op: PaddleOp) -> Tensor:
    name = "expand" if op.type == "expand" else "repeat"
    repeats = op.sizes(f"{name}_times", f"{name.title()}Times", f"{name}_times_tensor")
    x, repeats = _aligned(op, op.input(), repeats, 1)
    if not all(is_free(count) or count > 0 for count in repeats):
        raise InputError(f"the repeats must be above 0, got {quote(repeats)}")
    out = op.emit("tile", x, repeats=[1 if is_free(count) else count for count in repeats])
    for axis, count in enumerate(repeats):
        if is_free(count) and out.shape[axis] == 1:
            out = op.draft.sizes.broadcast(out, axis, count)
        elif is_free(count):
            copies = op.draft.sizes.broadcast(op.emit("unsqueeze", out, axes=[axis]), axis, count)
            out = merge_axes(op, copies, axis, axis + 2)
    return out


@translates("expand_v2", "expand_as_v2")
def expand(op: PaddleOp) -> Tensor:
    if op.type == "expand_v2":
        shape = op.sizes("shape", "Shape", "expand_shapes_tensor")
    else:
        like = op.optional("Y")
        shape = like.shape if like else op.sizes("target_shape")
    x, shape = _aligned(op, op.input(), shape, -1)
    for axis, size in enumerate(shape):
        x = x if size == -1 else op.draft.sizes.broadcast(x, axis, size)
    return x


def _aligned(op: PaddleOp, x: Tensor, per_axis: Shape, neutral: int) -> tuple[Tensor, Shape]:
    """Both with the same number of axes, lined up at the last."""
    if (added := len(per_axis[: MAX_RANK + 1]) - x.ndim) > 0:
        return op.emit("unsqueeze", x, axes=list(range(added))), per_axis
    return x, (neutral,) * -added + per_axis

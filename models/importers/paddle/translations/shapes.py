"""Ops that rearrange, cut and join tensors."""

import math
from itertools import accumulate, pairwise

from .....ops.arrays import MAX_RANK
from .....ops.checks import resolve_axes, resolve_axis
from .....ops.errors import InputError, quote
from .....ops.sizes import Shape, all_known, is_free, may_equal
from .....ops.tensor import Tensor
from ..draft import Unsupported
from ..paddle_op import PaddleOp, Results, translates

_END = 2**31 - 1
_NEGATIVE_AXIS = "a negative axis, which Paddle's executor cuts wrongly"
_SQUEEZES = ("squeeze", "squeeze2")


def merge_axes(op: PaddleOp, value: Tensor, start: int, stop: int) -> Tensor:
    """`value` with one axis in place of those from `start` up to `stop`, which may be none."""
    if start == stop:
        return op.emit("unsqueeze", value, axes=[start])
    if start + 1 == stop:
        return value
    if start == 0 and value.levels and math.prod(value.shape[1:stop]) == 1:
        # The rows stay as they are, and so Paddle keeps the LoD.
        return op.emit("squeeze", value, axes=list(range(1, stop)))
    return op.emit("flatten", value, start_axis=start, stop_axis=stop - 1)


def without_axes(op: PaddleOp, value: Tensor, axes: list[int]) -> Tensor:
    return op.as_declared(op.emit("squeeze", value, axes=axes)) if axes else value


@translates("reshape", "reshape2")
def reshape(op: PaddleOp) -> Tensor:
    x, sizes = op.input(), op.sizes("shape", "ShapeTensor", "Shape")
    if len(sizes) > MAX_RANK:
        raise InputError(f"a tensor has at most {MAX_RANK} axes")
    # A free size is copied if x has it in the same place, and one other can be inferred.
    shape = [
        size if not is_free(size) else 0 if place < x.ndim and x.shape[place] is size else -1
        for place, size in enumerate(sizes)
    ]
    if shape.count(-1) > max(sizes.count(-1), 1):
        return _reshaped_like(op, x, sizes)
    producer = op.producer("X")
    if producer and producer.type in _SQUEEZES and not x.levels and 0 not in shape:
        x = producer.input()  # which axes the squeeze drops no longer matters, so none is refused
    out = op.emit("reshape", x, shape=shape)
    return op.forget_lod(out, in_paddle_1=True) if op.inputs("ShapeTensor") else out


def _reshaped_like(op: PaddleOp, x: Tensor, sizes: Shape) -> Tensor:
    if x.levels:
        raise Unsupported("a LoD, and a shape computed at run time")
    sizes = tuple(x.shape[n] if size == 0 and n < x.ndim else size for n, size in enumerate(sizes))
    axes = [place for place, size in enumerate(sizes) if is_free(size)]
    like, like_axes = zip(*(op.draft.sizes.axis_of(sizes[place]) for place in axes), strict=True)
    shape = [1 if is_free(size) else size for size in sizes]
    return op.emit("reshape_like", x, list(like), shape=shape, axes=axes, like_axes=list(like_axes))


@translates("shape", lod_from=())
def shape_of(op: PaddleOp) -> Tensor:
    x = op.input("Input")
    return op.draft.sizes.as_data(
        x.shape, (x.ndim,), "int64" if op.attr("is_64", False) else "int32"
    )


@translates("size", lod_from=())
def size_of(op: PaddleOp) -> Tensor:
    count = op.filled([], 1, "int64")
    for size in op.input("Input").shape:
        count = op.emit("multiply", count, op.draft.sizes.number(size))
    return op.as_declared(count)


@translates("transpose", "transpose2")
def transpose(op: PaddleOp) -> Tensor:
    return op.emit("transpose", op.input(), axes=op.attrs("axis", int))


@translates(*_SQUEEZES)
def squeeze(op: PaddleOp) -> Tensor:
    x = op.input()
    if named := op.attrs("axes", int):
        axes = {resolve_axis(axis, x.ndim, "axes") for axis in named} if x.ndim else set()
        return without_axes(op, x, sorted(each for each in axes if may_equal(x.shape[each], 1)))
    ones = [axis for axis, size in enumerate(x.shape) if size == 1]
    if all_known(x.shape):
        return without_axes(op, x, ones)
    return op.emit("squeeze_all", x, axes=ones)


@translates("unsqueeze", "unsqueeze2")
def unsqueeze(op: PaddleOp) -> Tensor:
    x = op.input()
    is_new = [False] * x.ndim
    # Paddle inserts one axis after another, each counted in the result so far.
    for axis in op.attrs("axes", int, "AxesTensorList", "AxesTensor")[: MAX_RANK + 1]:
        is_new.insert(resolve_axis(axis, len(is_new) + 1, "axes"), True)
    out = op.emit("unsqueeze", x, axes=[axis for axis, new in enumerate(is_new) if new])
    is_computed = op.inputs("AxesTensorList") or op.inputs("AxesTensor")
    return op.forget_lod(out, in_paddle_1=True) if is_computed else out


@translates("flatten", "flatten2")
def flatten(op: PaddleOp) -> Tensor:
    x, axis = op.input(), op.attr("axis", 1)
    if not 0 <= axis <= x.ndim:
        raise InputError(f"axis {axis} is out of range for rank {x.ndim}")
    return merge_axes(op, merge_axes(op, x, axis, x.ndim), 0, axis)


@translates("flatten_contiguous_range")
def flatten_range(op: PaddleOp) -> Tensor:
    x, start, stop = op.input(), op.attr("start_axis", 1), op.attr("stop_axis", 1)
    if not x.ndim:
        return merge_axes(op, x, 0, 0)
    first, last = resolve_axis(start, x.ndim, "start_axis"), resolve_axis(stop, x.ndim, "stop_axis")
    if first > last:
        raise InputError(f"start_axis {start} is after stop_axis {stop}")
    return merge_axes(op, x, first, last + 1)


@translates("slice")
def slice_axes(op: PaddleOp) -> Tensor:
    starts = op.sizes("starts", "StartsTensor", "StartsTensorList")
    ends = op.sizes("ends", "EndsTensor", "EndsTensorList")
    x, axes, dropped = op.input("Input"), op.attrs("axes", int), op.attrs("decrease_axis", int)
    if min(axes, default=0) < 0:
        raise Unsupported(_NEGATIVE_AXIS)
    if not len(axes) == len(starts) == len(ends):
        raise InputError("axes, starts and ends must have the same length")
    for axis, start, end in zip(resolve_axes(axes, x.ndim), starts, ends, strict=True):
        if all_known((start, end)):
            # x[-1] may be saved as the range from -1 to 0.
            x = cut(
                op, x, axis, start, _END if axis in dropped and (start, end) == (-1, 0) else end
            )
        else:
            places = _places(op, x.shape[axis], start, end, axis in dropped)
            x = op.emit("gather", x, places, axis=axis)
    return without_axes(op, x, dropped)


def _places(op: PaddleOp, size: int, start: int, end: int, is_one: bool) -> Tensor:
    """The positions of a slice of which a bound is free."""
    if is_one:
        return op.emit("unsqueeze", op.draft.sizes.number(start), axes=[0])
    if not start >= 0:
        raise Unsupported("starts computed at run time, or negative with such ends")
    return cut(op, op.draft.sizes.positions(end), 0, start, _END if is_free(size) else size)


@translates("split")
def split(op: PaddleOp) -> Results:
    x = op.input()
    if (axis := op.attr("axis", 0, "AxisTensor")) < 0 and op.program.major_version < 3:
        raise Unsupported(_NEGATIVE_AXIS)
    axis = resolve_axis(axis, x.ndim)
    size, sections = x.shape[axis], op.attrs("sections", int, "SectionsTensorList")
    if not sections:
        count = len(op.operator.outputs.get("Out", ()))
        if is_free(size):
            raise Unsupported("equal parts of an axis whose size is free")
        sections = [size // count for _ in range(count)]
    rest = [place for place, section in enumerate(sections) if section < 0]
    stated = sum(section for section in sections if section > 0)
    if len(rest) > 1 or (stated > size if rest else stated != size):
        raise InputError(f"cannot split {size} into {quote(sections)}")
    # Past a section of -1, which takes the rest, the cuts count from the end.
    middle = rest[0] if rest else len(sections)
    cuts = [0, *accumulate(sections[:middle])]
    if rest:
        cuts += [-total or _END for total in [0, *accumulate(sections[:middle:-1])][::-1]]
    return {"Out": [cut(op, x, axis, start, end) for start, end in pairwise(cuts)]}


@translates("unstack", "unbind")
def unstack(op: PaddleOp) -> Results:
    slot = "Y" if op.type == "unstack" else "Out"
    x, count = op.dense(op.input()), len(op.operator.outputs.get(slot, ()))
    axis = resolve_axis(op.attr("axis", 0), x.ndim)
    if x.shape[axis] != count:
        raise InputError(f"cannot unstack {x.shape[axis]} into {count}")
    parts = [cut(op, x, axis, place, place + 1) for place in range(count)]
    return {slot: [op.as_declared(op.emit("squeeze", part, axes=[axis]), slot) for part in parts]}


def cut(op: PaddleOp, x: Tensor, axis: int, start: int, end: int) -> Tensor:
    return op.emit("slice", x, axes=[axis], starts=[start], ends=[end])


@translates("concat")
def concat(op: PaddleOp) -> Tensor:
    return op.emit("concat", op.inputs("X"), axis=op.attr("axis", 0, "AxisTensor"))


@translates("stack")
def stack(op: PaddleOp) -> Results:
    return {"Y": op.emit("stack", op.inputs("X"), axis=op.attr("axis", 0))}

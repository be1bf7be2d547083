"""Ops that rearrange, cut and join tensors."""

import math
from itertools import accumulate, pairwise

from .....ops.arrays import MAX_RANK
from .....ops.checks import resolve_axis
from .....ops.errors import InputError, quote
from .....ops.sizes import all_known, is_free, may_equal
from .....ops.tensor import Tensor
from ..draft import Unsupported
from ..paddle_op import PaddleOp, Results, translates
from ..sizes import Axis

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


def _without_axes(op: PaddleOp, value: Tensor, axes: list[int]) -> Tensor:
    return op.as_declared(op.emit("squeeze", value, axes=axes)) if axes else value


@translates("reshape", "reshape2")
def reshape(op: PaddleOp) -> Tensor:
    x, sizes = op.input(), op.sizes("shape", "ShapeTensor", "Shape")
    # A free size is copied if x has it in the same place, and inferred otherwise.
    shape = [
        size if isinstance(size, int) else 0 if _has_size(op, x, place, size) else -1
        for place, size in enumerate(sizes[: MAX_RANK + 1])
    ]
    if shape.count(-1) > max(sizes.count(-1), 1):
        raise Unsupported("shape computed at run time")
    producer = op.producer("X")
    if producer and producer.type in _SQUEEZES and not x.levels and 0 not in shape:
        x = producer.input()  # which axes the squeeze drops no longer matters, so none is refused
    out = op.emit("reshape", x, shape=shape)
    return op.forget_lod(out, in_paddle_1=True) if op.inputs("ShapeTensor") else out


def _has_size(op: PaddleOp, x: Tensor, axis: int, size: Axis) -> bool:
    return axis < x.ndim and op.draft.free_axes.same_size((x, axis), size)


@translates("shape", lod_from=())
def shape_of(op: PaddleOp) -> Tensor:
    return op.cast(op.draft.free_axes.shape_of(op.input("Input")), op.dtype("dtype", "int32"))


@translates("transpose", "transpose2")
def transpose(op: PaddleOp) -> Tensor:
    return op.emit("transpose", op.input(), axes=op.attrs("axis", int))


@translates(*_SQUEEZES)
def squeeze(op: PaddleOp) -> Tensor:
    x = op.input()
    if named := op.attrs("axes", int):
        axes = {resolve_axis(axis, x.ndim, "axes") for axis in named} if x.ndim else set()
        return _without_axes(op, x, sorted(each for each in axes if may_equal(x.shape[each], 1)))
    ones = [axis for axis, size in enumerate(x.shape) if size == 1]
    if all_known(x.shape):
        return _without_axes(op, x, ones)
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
    starts = op.attrs("starts", int, "StartsTensor", "StartsTensorList")
    ends = op.attrs("ends", int, "EndsTensor", "EndsTensorList")
    axes, dropped = op.attrs("axes", int), op.attrs("decrease_axis", int)
    if min(axes, default=0) < 0:
        raise Unsupported(_NEGATIVE_AXIS)
    # x[-1] may be saved as the range from -1 to 0.
    ends = [
        _END if axis in dropped and (start, end) == (-1, 0) else end
        for axis, start, end in zip(axes, starts, ends, strict=False)
    ]
    part = op.emit("slice", op.input("Input"), axes=axes, starts=starts, ends=ends)
    return _without_axes(op, part, dropped)


@translates("split")
def split(op: PaddleOp) -> Results:
    x = op.input()
    if (axis := op.attr("axis", 0, "AxisTensor")) < 0:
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


@translates("unstack")
def unstack(op: PaddleOp) -> Results:
    x, count = op.dense(op.input()), len(op.operator.outputs.get("Y", ()))
    axis = resolve_axis(op.attr("axis", 0), x.ndim)
    if x.shape[axis] != count:
        raise InputError(f"cannot unstack {x.shape[axis]} into {count}")
    parts = [cut(op, x, axis, place, place + 1) for place in range(count)]
    return {"Y": [op.as_declared(op.emit("squeeze", part, axes=[axis]), "Y") for part in parts]}


def cut(op: PaddleOp, x: Tensor, axis: int, start: int, end: int) -> Tensor:
    return op.emit("slice", x, axes=[axis], starts=[start], ends=[end])


@translates("concat")
def concat(op: PaddleOp) -> Tensor:
    return op.emit("concat", op.inputs("X"), axis=op.attr("axis", 0, "AxisTensor"))


@translates("stack")
def stack(op: PaddleOp) -> Results:
    return {"Y": op.emit("stack", op.inputs("X"), axis=op.attr("axis", 0))}

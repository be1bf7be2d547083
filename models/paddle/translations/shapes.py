"""Ops that rearrange, cut and join tensors."""

from itertools import accumulate, pairwise

from ....ops.arrays import MAX_RANK
from ....ops.errors import InputError, quote
from ....ops.plan import resolve_axis
from ....ops.sizes import FREE, all_known, may_equal
from ....ops.tensor import Tensor
from ..draft import Unsupported
from ..sizes import Axis
from ..step import Results, Step, translates

_END = 2**31 - 1


def merge_axes(op: Step, value: Tensor, start: int, stop: int) -> Tensor:
    """`value` with one axis in place of those from `start` up to `stop`, which may be none."""
    if start == stop:
        return op.emit("unsqueeze", value, axes=[start])
    if start + 1 == stop:
        return value
    return op.emit("flatten", value, start_axis=start, stop_axis=stop - 1)


def _without_axes(op: Step, value: Tensor, axes: list[int]) -> Tensor:
    return op.as_declared(op.emit("squeeze", value, axes=axes)) if axes else value


@translates("reshape", "reshape2")
def reshape(op: Step) -> Tensor:
    x, sizes = op.input(), op.sizes("shape", "ShapeTensor", "Shape")
    # A free size is copied if x has it in the same place, and inferred otherwise.
    shape = [
        size if isinstance(size, int) else 0 if _has_size(op, x, place, size) else -1
        for place, size in enumerate(sizes[: MAX_RANK + 1])
    ]
    if shape.count(-1) > max(sizes.count(-1), 1):
        raise Unsupported("shape computed at run time")
    out = op.emit("reshape", x, shape=shape)
    return op.forget_lod(out, in_paddle_1=True) if op.inputs("ShapeTensor") else out


def _has_size(op: Step, x: Tensor, axis: int, size: Axis) -> bool:
    return axis < x.ndim and op.draft.free_axes.same_size((x, axis), size)


@translates("shape", lod_from=())
def shape_of(op: Step) -> Tensor:
    return op.draft.free_axes.shape_of(op.input("Input"))


@translates("transpose", "transpose2")
def transpose(op: Step) -> Tensor:
    return op.emit("transpose", op.input(), axes=op.attrs("axis", int))


@translates("squeeze", "squeeze2")
def squeeze(op: Step) -> Tensor:
    x = op.input()
    if named := op.attrs("axes", int):
        axes = {resolve_axis(axis, x.ndim, "axes") for axis in named} if x.ndim else set()
        return _without_axes(op, x, sorted(each for each in axes if may_equal(x.shape[each], 1)))
    if not all_known(x.shape):
        op.differences.append(
            "names no axes; here a free axis, such as the batch, stays even when its size is 1"
        )
    return _without_axes(op, x, [axis for axis, size in enumerate(x.shape) if size == 1])


@translates("unsqueeze", "unsqueeze2")
def unsqueeze(op: Step) -> Tensor:
    x = op.input()
    is_new = [False] * x.ndim
    # Paddle inserts one axis after another, each counted in the result so far.
    for axis in op.attrs("axes", int, "AxesTensorList", "AxesTensor")[: MAX_RANK + 1]:
        is_new.insert(resolve_axis(axis, len(is_new) + 1, "axes"), True)
    return op.emit("unsqueeze", x, axes=[axis for axis, new in enumerate(is_new) if new])


@translates("flatten", "flatten2")
def flatten(op: Step) -> Tensor:
    x, axis = op.input(), op.attr("axis", 1)
    if not 0 <= axis <= x.ndim:
        raise InputError(f"axis {axis} is out of range for rank {x.ndim}")
    return merge_axes(op, merge_axes(op, x, axis, x.ndim), 0, axis)


@translates("flatten_contiguous_range")
def flatten_range(op: Step) -> Tensor:
    x, start, stop = op.input(), op.attr("start_axis", 1), op.attr("stop_axis", 1)
    if not x.ndim:
        return merge_axes(op, x, 0, 0)
    return op.emit("flatten", x, start_axis=start, stop_axis=stop)


@translates("slice")
def slice_axes(op: Step) -> Tensor:
    starts = op.attrs("starts", int, "StartsTensor", "StartsTensorList")
    ends = op.attrs("ends", int, "EndsTensor", "EndsTensorList")
    axes, dropped = op.attrs("axes", int), op.attrs("decrease_axis", int)
    # x[-1] may be saved as the range from -1 to 0.
    ends = [
        _END if axis in dropped and (start, end) == (-1, 0) else end
        for axis, start, end in zip(axes, starts, ends, strict=False)
    ]
    part = op.emit("slice", op.input("Input"), axes=axes, starts=starts, ends=ends)
    return _without_axes(op, part, dropped)


@translates("split")
def split(op: Step) -> Results:
    x = op.input()
    axis = resolve_axis(op.attr("axis", 0, "AxisTensor"), x.ndim)
    size, sections = x.shape[axis], op.attrs("sections", int, "SectionsTensorList")
    if not sections:
        count = len(op.operator.outputs.get("Out", ()))
        if size is FREE:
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
    return {"Out": [_cut(op, x, axis, start, end) for start, end in pairwise(cuts)]}


@translates("unstack")
def unstack(op: Step) -> Results:
    x, count = op.dense(op.input()), len(op.operator.outputs.get("Y", ()))
    axis = resolve_axis(op.attr("axis", 0), x.ndim)
    if x.shape[axis] != count:
        raise InputError(f"cannot unstack {x.shape[axis]} into {count}")
    parts = [_cut(op, x, axis, place, place + 1) for place in range(count)]
    return {"Y": [op.as_declared(op.emit("squeeze", part, axes=[axis]), "Y") for part in parts]}


def _cut(op: Step, x: Tensor, axis: int, start: int, end: int) -> Tensor:
    return op.emit("slice", x, axes=[axis], starts=[start], ends=[end])


@translates("concat")
def concat(op: Step) -> Tensor:
    return op.emit("concat", op.inputs("X"), axis=op.attr("axis", 0, "AxisTensor"))


@translates("stack")
def stack(op: Step) -> Results:
    return {"Y": op.emit("stack", op.inputs("X"), axis=op.attr("axis", 0))}

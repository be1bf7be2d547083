"""Ops that rearrange axes. The LoD stays wherever the rows, axis 0, are left as they are."""

import math
from typing import Annotated

from pydantic import Field

from ..arrays import MAX_RANK
from ..attrs import Count
from ..checks import expect_shape, resolve_axes, resolve_axis
from ..declaration import op
from ..errors import InputError
from ..example import Example
from ..inputs import Items
from ..lod import join_levels
from ..pairing import shared_levels
from ..plan import Plan
from ..sizes import FREE, Shape, is_free, show
from ..tensor import Tensor

PerAxis = Annotated[list[int], Field(max_length=MAX_RANK)]

_MATRIX = [[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]


def _reshaped(x: Tensor, shape: Shape, same_rows: bool, apart: bool = False) -> Plan:
    out = Tensor(x.dtype, shape, x.levels if same_rows else ())
    return Plan(out, lambda on: x.data.reshape(shape), apart=same_rows or apart)


@op(
    Example([[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]], x=_MATRIX, shape=[-1, 2]),
    Example([[[1.0, 2.0, 3.0]], [[4.0, 5.0, 6.0]]], x=_MATRIX, shape=[0, 1, -1]),
    tapeable=True,
)
def reshape(x: Items, *, shape: PerAxis) -> Plan:
    """The same numbers in another `shape`: 0 copies the size at that place, and -1 is inferred.

    The LoD stays if a row holds as many numbers as before.
    """
    if min(shape, default=0) < -1 or shape.count(-1) > 1 or 0 in shape[x.ndim :]:
        problem = f"shape may hold one -1, and 0 only for an axis that x has; got {shape}"
        raise InputError(problem, "attrs.shape")
    # Copied sizes cancel out, so -1 is known even where they are free or 0.
    copied = {axis for axis, size in enumerate(shape) if size == 0}
    numbers = math.prod(size for axis, size in enumerate(x.shape) if axis not in copied)
    stated = math.prod(size for size in shape if size > 0)
    if numbers % stated != 0 if -1 in shape else numbers != stated:
        raise InputError(f"cannot reshape {show(x.shape)} to {shape}", "attrs.shape")
    sizes = tuple(
        x.shape[axis] if size == 0 else numbers // stated if size == -1 else size
        for axis, size in enumerate(shape)
    )
    if not shape or not x.shape:
        return _reshaped(x, sizes, same_rows=False)
    if shape[0] == 0:
        return _reshaped(x, sizes, same_rows=True)
    old_row = math.prod(size for axis, size in enumerate(x.shape) if axis and axis not in copied)
    new_row = math.prod(size for axis, size in enumerate(sizes) if axis and axis not in copied)
    if x.levels and is_free(old_row):
        problem = "cannot tell whether the LoD stays, as the rows' size is free; start shape with 0"
        raise InputError(problem, "attrs.shape")
    if shape[0] == -1:
        return _reshaped(x, sizes, old_row == new_row and old_row != 0, apart=True)
    out = Tensor(x.dtype, sizes, x.levels if sizes[0] == x.shape[0] or old_row == new_row else ())
    return Plan(out, lambda on: x.data.reshape(sizes))


@op(
    Example([[1.0, 2.0], [3.0, 4.0]], x=[[[1.0], [2.0]], [[3.0], [4.0]]], start_axis=1),
    tapeable=True,
)
def flatten(x: Annotated[Items, "[T, ...]"], *, start_axis: int = 0, stop_axis: int = -1) -> Plan:
    """Merge the axes from `start_axis` to `stop_axis`, both included."""
    start = resolve_axis(start_axis, x.ndim, "start_axis")
    stop = resolve_axis(stop_axis, x.ndim, "stop_axis") + 1
    if start >= stop:
        raise InputError(
            f"start_axis {start_axis} is after stop_axis {stop_axis}", "attrs.start_axis"
        )
    shape = (*x.shape[:start], math.prod(x.shape[start:stop]), *x.shape[stop:])
    return _reshaped(x, shape, start > 0 or stop == 1, apart=True)


@op(Example([1.0, 2.0], x=[[1.0], [2.0]], axes=[1]), tapeable=True)
def squeeze(x: Items, *, axes: PerAxis) -> Plan:
    """Remove `axes`, each of which must have size 1."""
    removed = resolve_axes(axes, x.ndim)
    if any(x.shape[axis] != 1 for axis in removed):
        raise InputError(f"axes {axes} of {show(x.shape)} are not all of size 1", "attrs.axes")
    shape = tuple(size for axis, size in enumerate(x.shape) if axis not in removed)
    return _reshaped(x, shape, 0 not in removed)


@op(Example([1.0, 2.0], x=[[1.0], [2.0]], axes=[1]), tapeable=True)
def squeeze_all(x: Items, *, axes: PerAxis) -> Plan:
    """Remove every axis of size 1. As a graph's ranks are fixed, those must be just `axes`."""
    removed = resolve_axes(axes, x.ndim)
    for axis, size in enumerate(x.shape):
        if size == 1 and axis not in removed:
            problem = f"axis {axis} of {show(x.shape)} has size 1, so a squeeze without axes would"
            raise InputError(f"{problem} drop it too; squeeze only the axes meant", "inputs.x")
    return squeeze.rule(x, axes=axes)


@op(Example([[1.0], [2.0]], x=[1.0, 2.0], axes=[1]), tapeable=True)
def unsqueeze(x: Items, *, axes: PerAxis) -> Plan:
    """Add axes of size 1; `axes` are their places in the result."""
    rank = x.ndim + len(axes)
    added, sizes = resolve_axes(axes, rank), iter(x.shape)
    shape = tuple(1 if axis in added else next(sizes) for axis in range(rank))
    return _reshaped(x, shape, 0 not in added)


@op(
    Example([[1.0, 4.0], [2.0, 5.0], [3.0, 6.0]], x=_MATRIX, axes=[1, 0]),
    Example([[[1.0], [2.0]]], x=[[[1.0, 2.0]]], axes=[0, 2, 1]),
    tapeable=True,
)
def transpose(x: Annotated[Items, "[T, ...]"], *, axes: PerAxis) -> Plan:
    """Axis `i` of the result is axis `axes[i]` of `x`. The result has no LoD."""
    order = resolve_axes(axes, x.ndim)
    if len(order) != x.ndim:
        raise InputError(f"axes must name all {x.ndim} axes of x, got {axes}", "attrs.axes")
    out = Tensor(x.dtype, tuple(x.shape[axis] for axis in order))
    return Plan(out, lambda on: on.transpose(x.data, order), apart=order[0] == 0)


@op(Example([[2.0, 3.0], [5.0, 6.0]], x=_MATRIX, axes=[1], starts=[1], ends=[3]), tapeable=True)
def slice(
    x: Annotated[Items, "[T, ...]"], *, axes: PerAxis, starts: PerAxis, ends: PerAxis
) -> Plan:
    """`x[start:end]` along each of `axes`, as in Python: from the end if negative, and clamped."""
    if not len(axes) == len(starts) == len(ends):
        raise InputError("axes, starts and ends must have the same length", "attrs.axes")
    sliced = resolve_axes(axes, x.ndim)
    firsts, shape = [0] * x.ndim, list(x.shape)
    for axis, start, end in zip(sliced, starts, ends, strict=True):
        if is_free(shape[axis]):
            shape[axis] = FREE  # and no longer the same free size
        else:
            kept = range(shape[axis])[start:end]
            firsts[axis], shape[axis] = kept.start, len(kept)
    out = Tensor(x.dtype, tuple(shape), () if 0 in sliced else x.levels)
    return Plan(
        out, lambda on: on.slice_axes(x.data, tuple(firsts), out.shape), apart=0 not in sliced
    )


@op(Example([[1.0, 3.0], [2.0, 4.0]], x=[[[1.0], [2.0]], [[3.0], [4.0]]], axis=1), tapeable=True)
def concat(x: list[Annotated[Items, "[T, ...]"]], *, axis: int) -> Plan:
    """Join tensors along `axis`. Those that have a LoD share it, and the result has it too.

    Along axis 0, tensors with equally many LoD levels join their sequences; others give no LoD.
    """
    first = x[0]
    axis = resolve_axis(axis, len(first.shape))
    before, after = first.shape[:axis], first.shape[axis + 1 :]
    total = 0
    for part in x:
        size = part.shape[axis] if len(part.shape) > axis else FREE
        expect_shape(part, "x", (*before, size, *after), "like the first tensor, but for `axis`")
        total += size
    if axis:
        levels = shared_levels(x=x)
    else:
        alike = all(part.lod_level == first.lod_level for part in x)
        levels = join_levels([part.levels for part in x]) if alike else ()
    out = Tensor(first.dtype, (*before, total, *after), levels)
    return Plan(out, lambda on: on.concatenate([part.data for part in x], axis), apart=axis > 0)


@op(Example([[1.0, 3.0], [2.0, 4.0]], x=[[1.0, 2.0], [3.0, 4.0]], axis=1), tapeable=True)
def stack(x: list[Items], *, axis: int = 0) -> Plan:
    """Join tensors of one shape along a new `axis`. Unless that is 0, their shared LoD stays."""
    first = x[0]
    axis = resolve_axis(axis, first.ndim + 1)
    for part in x:
        expect_shape(part, "x", first.shape, "that of the first tensor")
    shape = (*first.shape[:axis], len(x), *first.shape[axis:])
    levels = shared_levels(x=x)
    out = Tensor(first.dtype, shape, levels if axis else ())
    each = (*shape[:axis], 1, *shape[axis + 1 :])
    return Plan(
        out,
        lambda on: on.concatenate([part.data.reshape(each) for part in x], axis),
        apart=axis > 0,
    )


@op(Example([[1.0, 2.0, 1.0, 2.0]], x=[[1.0, 2.0]], repeats=[1, 2]), tapeable=True)
def tile(x: Items, *, repeats: Annotated[list[Count], Field(max_length=MAX_RANK)]) -> Plan:
    """`repeats[i]` copies of `x` along each axis `i`. As in NumPy, they align at the last axis."""
    rank = max(x.ndim, len(repeats))
    sizes, copies = ((1,) * (rank - len(each)) + tuple(each) for each in (x.shape, repeats))
    shape = tuple(size if n == 1 else size * n for size, n in zip(sizes, copies, strict=True))
    same_rows = rank == x.ndim and copies[:1] == (1,)
    out = Tensor(x.dtype, shape, x.levels if same_rows else ())
    return Plan(out, lambda on: on.tile(x.data.reshape(sizes), copies), apart=same_rows)

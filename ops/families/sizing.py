"""Ops that take a size from another tensor, where a graph cannot know it in advance."""

import math
from typing import Annotated

from ..arrays import Array
from ..backend import Backend
from ..checks import resolve_axes, resolve_axis
from ..declaration import op
from ..dtypes import INT64
from ..errors import InputError
from ..example import Example
from ..inputs import Integers, Items, Layout
from ..plan import Plan
from ..sizes import FREE, may_equal, show
from ..tensor import Tensor
from .shapes import PerAxis

MAX_RANGE = 2**24  # or one number of a request could ask for any amount of memory

_TWO_BY_THREE = [[0, 0, 0], [0, 0, 0]]


@op(Example([0, 1, 2], x=[3]))
def arange(x: Integers) -> Plan:
    """The numbers from 0 up to the one number in `x`, which is left out and is at most 2**24."""
    if any(size != 1 for size in x.shape):
        raise InputError(f"x must hold one number, got shape {show(x.shape)}", "inputs.x")
    count = FREE if x.values is None else int(x.values.item())
    if count < 0 or count > MAX_RANGE:
        raise InputError(f"x is a size, from 0 to {MAX_RANGE}; got {count}", "inputs.x")
    return Plan(Tensor(INT64, (count,)), lambda on: on.xp.arange(count, dtype=INT64))


@op(Example([[7.0, 7.0, 7.0]], x=[[7.0]], like=_TWO_BY_THREE, axis=1, like_axis=1))
def broadcast_like(
    x: Annotated[Items, "[T, ...]"],
    like: Annotated[Layout, "[N, ...]"],
    *,
    axis: int = 0,
    like_axis: int = 0,
) -> Plan:
    """`x` broadcast along `axis` to the size that `like` has along `like_axis`."""
    axis, like_axis = resolve_axis(axis, x.ndim), resolve_axis(like_axis, like.ndim, "like_axis")
    size = like.shape[like_axis]
    if x.shape[axis] != 1 and x.shape[axis] != size:
        raise InputError(f"axis {axis} of {show(x.shape)} cannot broadcast to {size}", "inputs.x")
    out = Tensor(x.dtype, (*x.shape[:axis], size, *x.shape[axis + 1 :]), x.levels if axis else ())

    def apart(joined: set[str]) -> bool:
        if axis or like_axis:
            return axis > 0 and like_axis > 0 and "x" in joined
        return "like" in joined and may_equal(x.shape[0], size if "x" in joined else 1)

    return Plan(
        out,
        lambda on: on.xp.broadcast_to(x.data, out.shape).copy(),
        apart=apart,
        measured=("like",) if like_axis else (),
    )


@op(
    Example(
        [[1.0, 2.0], [3.0, 4.0]],
        x=[1.0, 2.0, 3.0, 4.0],
        like=[_TWO_BY_THREE],
        shape=[1, -1],
        axes=[0],
        like_axes=[0],
    )
)
def reshape_like(
    x: Items,
    like: list[Annotated[Layout, "[N, ...]"]],
    *,
    shape: PerAxis,
    axes: PerAxis,
    like_axes: PerAxis,
) -> Plan:
    """`x` in another `shape`, which may hold one -1. The result has no LoD.

    The size at `axes[i]` is first multiplied by that of `like[i]` along `like_axes[i]`.
    """
    if not len(like) == len(axes) == len(like_axes):
        raise InputError("like, axes and like_axes must have the same length", "attrs.axes")
    places = resolve_axes(axes, len(shape))
    if min(shape) < -1 or shape.count(-1) > 1 or any(shape[place] < 0 for place in places):
        raise InputError(f"shape may hold one -1, outside axes; got {shape}", "attrs.shape")
    sizes, takes_rows = list(shape), set()
    for place, tensor, axis in zip(places, like, like_axes, strict=True):
        size = tensor.shape[resolve_axis(axis, tensor.ndim, "like_axes")]
        sizes[place] = size if shape[place] == 1 else shape[place] * size
        takes_rows |= {place} if axis % tensor.ndim == 0 else set()
    numbers, stated = math.prod(x.shape), math.prod(size for size in sizes if not size < 0)
    if (stated == 0 or numbers % stated != 0) if -1 in shape else numbers != stated:
        raise InputError(f"cannot reshape {show(x.shape)} to {show(sizes)}", "inputs.x")
    out = Tensor(x.dtype, tuple(numbers // stated if size == -1 else size for size in sizes))

    def run(on: Backend) -> Array:
        return x.data.reshape(out.shape)

    follows_rows = takes_rows == {0} or (shape[0] == -1 and not takes_rows)
    return Plan(out, run, apart=follows_rows and x.ndim > 0)

"""Picking items along an axis: by their positions, or the greatest."""

import math
from typing import Annotated

from ..arrays import Array
from ..attrs import Size
from ..backend import Backend
from ..checks import resolve_axis
from ..declaration import op
from ..dtypes import INT64
from ..errors import InputError
from ..example import Example
from ..inputs import Integers, Items, Values
from ..plan import Plan
from ..tensor import Tensor

_MATRIX = [[1.0, 3.0, 2.0], [6.0, 4.0, 6.0]]
_SORTING_WORK = 2000  # in multiply-adds, for one number


@op(Example([[2.0, 1.0], [6.0, 6.0]], x=_MATRIX, indices=[-1, 0], axis=1))
def gather(x: Annotated[Items, "[T, ...]"], indices: Integers, *, axis: int = 0) -> Plan:
    """NumPy's `take`: the axes of `indices` replace `axis`. A negative index counts from the end.

    Along axis 0 the result has the LoD of `indices`, and along any other that of `x`.
    """
    axis = resolve_axis(axis, x.ndim)
    size = x.shape[axis]
    if (values := indices.values) is not None and values.size:
        for place in (values.argmin(), values.argmax()):
            if (index := values.item(place)) < -size or index >= size:
                problem = f"indices holds {index} at position {place}, out of range"
                raise InputError(f"{problem}: axis {axis} of x has size {size}", "inputs.indices")
    shape = (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])
    name, source = ("x", x) if axis else ("indices", indices)
    return Plan(
        Tensor(x.dtype, shape, source.levels),
        lambda on: on.xp.take(x.data, indices.data, axis),
        apart=lambda joined: joined == {name} and source.ndim > 0,
        table=x,
    )


@op(
    Example(([[3.0, 2.0], [6.0, 6.0]], [[1, 2], [0, 2]]), x=_MATRIX, k=2),
    outputs=("out", "indices"),
)
def top_k(x: Annotated[Values, "[T, ...]"], *, k: Size) -> Plan:
    """The `k` greatest numbers along the last axis, greatest first, and their positions.

    A tie goes to the earlier, and NaN counts as greatest. The LoD stays unless `x` is a vector.
    """
    size = x.shape[-1]
    if k > size:
        raise InputError(f"k is {k}, but the last axis of x has size {size}", "attrs.k")
    shape, levels = (*x.shape[:-1], k), x.levels if x.ndim > 1 else ()

    def run(on: Backend) -> tuple[Array, Array]:
        # Sorted and read backwards, since negating would spoil NaN and the least integer.
        rising = on.xp.argsort(x.data[..., ::-1], axis=-1, kind="stable")
        indices = size - 1 - rising[..., ::-1][..., :k]
        return on.xp.take_along_axis(x.data, indices, -1), indices

    return Plan(
        (Tensor(x.dtype, shape, levels), Tensor(INT64, shape, levels)),
        run,
        apart=x.ndim > 1,
        work=lambda: _SORTING_WORK * math.prod(x.shape),
    )

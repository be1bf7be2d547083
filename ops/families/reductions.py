"""Reductions and normalisations along axes. The LoD stays unless axis 0 is reduced."""

import math
from collections.abc import Callable
from typing import Annotated

from ..arrays import Array
from ..backend import Backend
from ..checks import expect_shape, resolve_axes, resolve_axis
from ..declaration import op
from ..dtypes import FLOAT64, FLOATS, INT64
from ..errors import InputError
from ..example import Example
from ..inputs import Floats, Values, Weight
from ..overflow import without_overflow
from ..pairing import shared_levels
from ..plan import Plan, data_of
from ..sizes import Shape, show
from ..tensor import Tensor
from .elementwise import broadcast_levels, joins_by_rows
from .shapes import PerAxis

MIN_SQUARED_NORM = 1e-8  # Paddle's

_MATRIX = [[1.0, 3.0], [6.0, 2.0]]


def _reduction(
    x: Tensor,
    axes: list[int] | None,
    keepdims: bool,
    reduce: Callable[[Backend, Array, Shape], Array],
    needs_values: bool = False,
) -> Plan:
    reduced = tuple(range(x.ndim)) if axes is None else resolve_axes(axes, x.ndim)
    if needs_values and any(x.shape[axis] == 0 for axis in reduced):
        raise InputError(f"x {show(x.shape)} has nothing to choose from along the axes", "inputs.x")
    sizes = [1 if axis in reduced else size for axis, size in enumerate(x.shape)]
    shape = tuple(size for axis, size in enumerate(sizes) if keepdims or axis not in reduced)
    out = Tensor(x.dtype, shape, () if 0 in reduced else x.levels)
    return Plan(out, lambda on: reduce(on, x.data, reduced).reshape(shape), apart=0 not in reduced)


def _sum(on: Backend, x: Array, axes: Shape) -> Array:
    return without_overflow(lambda terms: on.reduce_axes(terms, axes, "sum"), x)


def _mean(on: Backend, x: Array, axes: Shape) -> Array:
    return on.reduce_axes(x, axes, "average")


def _max(on: Backend, x: Array, axes: Shape) -> Array:
    return on.reduce_axes(x, axes, "max")


@op(Example([4.0, 8.0], x=_MATRIX, axes=[1]), tapeable=True)
def reduce_sum(x: Values, *, axes: PerAxis | None = None, keepdims: bool = False) -> Plan:
    """The sum over `axes`, by default all."""
    return _reduction(x, axes, keepdims, _sum)


@op(Example([2.0, 4.0], x=_MATRIX, axes=[1]), tapeable=True)
def reduce_mean(x: Floats, *, axes: PerAxis | None = None, keepdims: bool = False) -> Plan:
    """The mean over `axes`, by default all."""
    return _reduction(x, axes, keepdims, _mean)


@op(Example([3.0, 6.0], x=_MATRIX, axes=[1]), tapeable=True)
def reduce_max(x: Values, *, axes: PerAxis | None = None, keepdims: bool = False) -> Plan:
    """The maximum over `axes`, by default all."""
    return _reduction(x, axes, keepdims, _max, needs_values=True)


@op(Example([1.0, 2.0], x=_MATRIX, axes=[1]))
def reduce_min(x: Values, *, axes: PerAxis | None = None, keepdims: bool = False) -> Plan:
    """The minimum over `axes`, by default all."""
    return _reduction(x, axes, keepdims, lambda _, a, over: a.min(over), needs_values=True)


@op(Example([1, 0], x=_MATRIX, axis=1))
def argmax(x: Annotated[Values, "[T, ...]"], *, axis: int = -1, keepdims: bool = False) -> Plan:
    """The position of the first maximum along `axis`, as int64 and without a LoD."""
    axis = resolve_axis(axis, x.ndim)
    plan = reduce_max.rule(x, axes=[axis], keepdims=keepdims)
    assert isinstance(plan.outputs, Tensor)
    out = Tensor(INT64, plan.outputs.shape)
    return Plan(out, lambda on: on.argmax(x.data, axis).reshape(out.shape), apart=plan.apart)


@op(Example([[0.5, 0.5]], x=[[3.0, 3.0]]), tapeable=True)
def softmax(x: Annotated[Floats, "[T, ...]"], *, axis: int = -1) -> Plan:
    """`exp(x)`, scaled to add up to 1 along `axis`."""
    axis = resolve_axis(axis, x.ndim)
    return Plan(x, lambda on: on.softmax(x.data, axis), apart=axis > 0)


@op(Example([[-0.6931472, -0.6931472]], x=[[3.0, 3.0]]), tapeable=True)
def log_softmax(x: Annotated[Floats, "[T, ...]"], *, axis: int = -1) -> Plan:
    """The logarithm of `softmax`, which stays finite where that rounds to 0."""
    axis = resolve_axis(axis, x.ndim)
    return Plan(x, lambda on: on.log_softmax(x.data, axis), apart=axis > 0)


@op(Example([[1.0, 4.0], [6.0, 8.0]], x=_MATRIX))
def cumsum(
    x: Annotated[Values, "[T, ...]"],
    *,
    axis: int = -1,
    exclusive: bool = False,
    reverse: bool = False,
) -> Plan:
    """The running sum along `axis`: without each number itself if `exclusive`, and from the end if
    `reverse`. Along axis 0 it runs on from one sequence into the next.
    """
    axis = resolve_axis(axis, x.ndim)

    def run(on: Backend) -> Array:
        def running(terms: Array) -> Array:
            line = terms.swapaxes(axis, -1)[..., :: -1 if reverse else 1]
            if exclusive:
                first = on.xp.zeros((*line.shape[:-1], 1), terms.dtype)
                line = on.xp.concatenate([first, line], -1)[..., :-1]
            sums: Array = on.xp.cumsum(line, -1, FLOAT64 if terms.dtype in FLOATS else terms.dtype)
            return sums[..., :: -1 if reverse else 1].swapaxes(axis, -1).astype(terms.dtype, "C")

        return without_overflow(running, x.data)

    return Plan(x, run, apart=axis > 0)


@op(Example([[-1.0, 1.0], [1.0, -1.0]], x=_MATRIX, epsilon=0.0), tapeable=True)
def layer_norm(
    x: Annotated[Floats, "[T, ...]"],
    weight: Weight | None = None,
    bias: Weight | None = None,
    residual: Floats | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
) -> Plan:
    """`(x - mean) / sqrt(variance + epsilon) * weight + bias`, over the axes from `axis` on.

    A `residual` of the shape of `x` is added to `x` first.
    """
    axis, levels = resolve_axis(axis, x.ndim), shared_levels(x=x, residual=residual)
    expect_shape(residual, "residual", x.shape, "that of x")
    for name, factor in (("weight", weight), ("bias", bias)):
        expect_shape(factor, name, x.shape[axis:], "that of the normalised axes")

    def run(on: Backend) -> Array:
        matrix = math.prod(x.shape[:axis]), math.prod(x.shape[axis:])
        added = None if residual is None else residual.data.reshape(matrix)
        out = on.layer_norm(x.data.reshape(matrix), added, data_of(weight), data_of(bias), epsilon)
        return out.reshape(x.shape)

    return Plan(Tensor(x.dtype, x.shape, levels), run, apart=axis > 0)


@op(Example([[1.0], [0.6]], x=[[2.0, 0.0], [3.0, 4.0]], y=[[1.0, 0.0]]))
def cos_sim(x: Annotated[Floats, "[N, ...]"], y: Annotated[Floats, "[N, ...]"]) -> Plan:
    """The cosine of the angle between each row of `x` and that of `y`, which may have one row.

    A norm below 1e-4 counts as 1e-4, so a row of zeros gives 0.
    """
    rows = x.shape[0]
    expect_shape(y, "y", (1 if y.shape[0] == 1 else rows, *x.shape[1:]), "that of x, or one row")

    def run(on: Backend) -> Array:
        a, b = (each.data.reshape(each.shape[0], math.prod(each.shape[1:])) for each in (x, y))
        a_norms, b_norms = (
            on.xp.sqrt(on.xp.maximum((each * each).sum(1, keepdims=True), MIN_SQUARED_NORM))
            for each in (a, b)
        )
        cosines: Array = (a * b).sum(1, keepdims=True) / (a_norms * b_norms)
        return cosines

    return Plan(
        Tensor(x.dtype, (rows, 1), broadcast_levels(x.shape, x=x, y=y)),
        run,
        apart=lambda joined: joins_by_rows({"x": x.shape, "y": y.shape}, x.shape, joined),
    )

"""Ops that reduce or normalise each sequence."""

from typing import Annotated, Literal

import numpy as np

from ..arrays import Array, convert
from ..backend import Backend
from ..checks import expect_shape
from ..declaration import op
from ..dtypes import FLOATS, INT32, DType
from ..errors import InputError
from ..example import Example, ragged
from ..inputs import Floats, FloatsByDefault, Items
from ..pairing import expect_levels
from ..plan import Plan
from ..reference.rows import end_rows
from ..sizes import show
from ..tensor import LoDTensor, Tensor

PoolType = Literal["sum", "average", "sqrt", "max", "first", "last"]

_BATCH = ragged([[1.0, 4.0], [3.0, 2.0]], [[5.0, 6.0]])


@op(
    Example([[4.0, 6.0], [5.0, 6.0]], x=_BATCH, pool_type="sum"),
    Example(([[3.0, 4.0], [5.0, 6.0]], [[1, 0], [2, 2]]), x=_BATCH, pool_type="max"),
    outputs=("out", "max_index"),
    on_request="return_index",
    tapeable=True,
)
def sequence_pool(
    x: Annotated[FloatsByDefault, "[T, ...]{1,2}"], *, pool_type: PoolType, pad_value: float = 0.0
) -> Plan:
    """Reduce each sequence to one row; `sqrt` is the sum over the root of the length.

    An empty sequence gives a row of `pad_value`, and an outer LoD level stays. `max` also gives
    `max_index`: the row of `x` that holds the first maximum, or -1 for an empty sequence.
    Only `first` and `last` take integers.
    """
    if x.dtype not in FLOATS:
        _check_integer_pool(x.dtype, pool_type, pad_value)
    level = x.levels[-1]
    out = Tensor(x.dtype, (level.count, *x.shape[1:]), x.levels[:-1])

    def pool(on: Backend) -> Array:
        if pool_type == "first" or pool_type == "last":
            return on.segment_end(x.data, level, pool_type == "last", pad_value)
        return on.segment_reduce(x.data, level, pool_type, pad_value)

    if pool_type != "max":
        return Plan((out, None), pool, apart=True, run_first=pool)
    return Plan(
        (out, Tensor(INT32, out.shape)),
        lambda on: on.segment_argmax(x.data, level, pad_value),
        apart=True,
        batch_wide=("max_index",),
        run_first=pool,
    )


def _check_integer_pool(dtype: DType, pool_type: PoolType, pad_value: float) -> None:
    if pool_type not in ("first", "last"):
        problem = f"x must be float32 or float64 for pool_type {pool_type}, got {dtype}"
        raise InputError(problem, "inputs.x.dtype")
    try:
        convert(np.array(pad_value), dtype)
    except InputError as error:
        raise InputError(error.message, "attrs.pad_value") from None


@op(Example([[1.0, 4.0], [5.0, 6.0]], x=_BATCH), tapeable=True)
def sequence_first_step(x: Annotated[Items, "[T, ...]{1,2}"]) -> Plan:
    """The first row of each sequence; zeros for an empty one."""
    return _pool_one_row(x, "first")


@op(Example([[3.0, 2.0], [5.0, 6.0]], x=_BATCH), tapeable=True)
def sequence_last_step(x: Annotated[Items, "[T, ...]{1,2}"]) -> Plan:
    """The last row of each sequence; zeros for an empty one."""
    return _pool_one_row(x, "last")


def _pool_one_row(x: Tensor, pool_type: PoolType) -> Plan:
    plan = sequence_pool.rule(x, pool_type=pool_type)
    return Plan(plan.results[:1], plan.run, apart=True)


@op(
    Example(
        ragged([[0.0, 8.0], [7.0, 0.0]], [[9.0, 1.0]]),
        x=_BATCH,
        out_grad=[[7.0, 8.0], [9.0, 1.0]],
        pool_type="max",
    ),
    Example(
        ragged([[7.0, 8.0], [7.0, 8.0]], [[9.0, 1.0]]),
        x=_BATCH,
        out_grad=[[7.0, 8.0], [9.0, 1.0]],
        pool_type="sum",
    ),
    tapeable=True,
)
def sequence_pool_grad(
    x: Annotated[Floats, "[T, ...]{1,2}"],
    out_grad: Annotated[Floats, "[N, ...]"],
    *,
    pool_type: PoolType,
) -> Plan:
    """The gradient of `sequence_pool` for `x`. On a tie, `max` sends it to the first maximum."""
    level = x.levels[-1]
    expect_shape(out_grad, "out_grad", (level.count, *x.shape[1:]), "a row for each sequence of x")
    expect_levels(out_grad, "out_grad", x.levels[:-1], "sequence_pool's result")

    def run(on: Backend) -> Array:
        grad, column = out_grad.data, (-1, *[1] * (x.ndim - 1))
        if pool_type == "first" or pool_type == "last":
            sources = np.full(level.total + 1, -1)  # the spare entry takes the empty sequences
            sources[end_rows(level, pool_type == "last")] = np.arange(level.count)
            return on.gather_rows(grad, sources[:-1])
        if pool_type == "max":
            winners = on.segment_broadcast(on.segment_argmax(x.data, level)[1], level)
            picked = winners == on.xp.arange(level.total, dtype=INT32).reshape(column)
            routed: Array = on.xp.where(picked, on.segment_broadcast(grad, level), 0)
            return routed
        if pool_type != "sum":
            divisors = level.lengths if pool_type == "average" else np.sqrt(level.lengths)
            grad = grad / on.asarray(divisors.astype(x.dtype).reshape(column))
        return on.segment_broadcast(grad, level)

    return Plan(x, run, apart=True)


@op(
    Example(LoDTensor([0.5, 0.5, 1.0], lengths=[2, 1]), x=ragged([3.0, 3.0], [7.0])),
    Example(
        ragged([[0.1192029, 0.8807971], [0.8807971, 0.1192029]], [[1.0, 1.0]]),
        x=_BATCH,
        per_column=True,
    ),
    tapeable=True,
)
def sequence_softmax(x: Annotated[Floats, "[T, ...]{1,2}"], *, per_column: bool = False) -> Plan:
    """Softmax within each sequence of `x [T]` or `x [T, 1]`.

    With `per_column` rows may have any shape, and each column has a softmax of its own.
    """
    if not per_column and (x.ndim > 2 or (x.ndim == 2 and x.shape[1] != 1)):
        problem = f"x must be [T] or [T, 1], got shape {show(x.shape)}"
        raise InputError(f"{problem}; for a softmax down each column, set per_column", "inputs.x")
    return Plan(x, lambda on: on.segment_softmax(x.data, x.levels[-1]), apart=True)

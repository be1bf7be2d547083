"""Table look-ups and matrix products."""

import math
from typing import Annotated

from ..arrays import Array
from ..backend import Backend
from ..checks import expect_below, expect_shape
from ..declaration import op
from ..dtypes import INT64
from ..errors import InputError
from ..example import Example, ragged
from ..inputs import Floats, Integers, Weight
from ..lod import Levels
from ..pairing import shared_levels
from ..plan import Plan, data_of
from ..primitives import LayerActivation, Reduction
from ..sizes import show
from ..tensor import Tensor
from .elementwise import broadcast_levels, broadcast_shapes, joins_by_rows

_ID_RANGE = "the rows of the embedding table"


@op(
    Example(
        ragged([[3.0, 4.0], [1.0, 2.0]]), x=ragged([[1], [0]]), weight=[[1.0, 2.0], [3.0, 4.0]]
    ),
    tapeable=True,
)
def embedding(
    x: Integers, weight: Annotated[Weight, "[V, D]"], *, padding_idx: int | None = None
) -> Plan:
    """The row of `weight` for each id. `[T]` and `[T, 1]` both give `[T, D]`.

    Ids equal to `padding_idx`, which counts from the end if negative, give zeros.
    In a model, a `sequence_pool` of these rows, or of these rows times weights `[T, 1]`, reads
    straight from the table.
    """
    blank = _blank_id(weight, padding_idx)
    expect_below(x, "x", weight.shape[0], _ID_RANGE)
    out = Tensor(weight.dtype, (*_id_shape(x), weight.shape[1]), x.levels)

    def run(on: Backend) -> Array:
        rows = on.gather_rows(weight.data, _flat_ids(x), blank)
        return rows.reshape(out.shape)

    return Plan(out, run, apart=x.ndim > 0, table=weight)


@op(internal_for="embedding", tapeable=True)
def embedding_pool(
    x: Annotated[Integers, "[T, ...]{1,2}"],
    weight: Annotated[Weight, "[V, D]"],
    id_weights: Annotated[Floats, "[T, 1]"] | None = None,
    *,
    padding_idx: int | None = None,
    pool_type: Reduction,
    pad_value: float = 0.0,
) -> Plan:
    """`sequence_pool` of `embedding(x) * id_weights` for one id a row, without the rows between."""
    blank, row = _blank_id(weight, padding_idx), (*_id_shape(x)[1:], weight.shape[1])
    expect_below(x, "x", weight.shape[0], _ID_RANGE)
    *outer, level = shared_levels(x=x, id_weights=id_weights)
    expect_shape(id_weights, "id_weights", (x.shape[0], 1), "one for each id")

    def run(on: Backend) -> Array:
        ids, weights = _flat_ids(x), data_of(id_weights)
        pooled = on.pool_lookups(weight.data, ids, blank, weights, level, pool_type, pad_value)
        return pooled if len(row) == 1 else pooled.reshape(level.count, *row)

    return Plan(
        Tensor(weight.dtype, (level.count, *row), tuple(outer)),
        run,
        apart=True,
        work=lambda: 16 * x.shape[0] * weight.shape[1],
        table=weight,
    )


def _blank_id(weight: Tensor, padding_idx: int | None) -> int:
    """The id that stands for zeros, or -1 if none does."""
    vocabulary = weight.shape[0]
    if padding_idx is None:
        return -1
    if padding_idx < -vocabulary or padding_idx >= vocabulary:
        problem = f"padding_idx {padding_idx} is out of range for a table of {vocabulary} rows"
        raise InputError(problem, "attrs.padding_idx")
    return padding_idx % vocabulary


def _id_shape(x: Tensor) -> tuple[int, ...]:
    shape = x.shape
    return shape[:-1] if len(shape) > 1 and shape[-1] == 1 else shape


def _flat_ids(x: Tensor) -> Array:
    return x.data.reshape(-1).astype(INT64, copy=False)


@op(
    Example([[5.0, 0.0]], x=[[1.0, 2.0]], weight=[[1.0, -1.0], [2.0, -2.0]], act="relu"),
    tapeable=True,
)
def fc(
    x: Annotated[Floats, "[T, ..., D]"],
    weight: Annotated[Weight, "[D, M]"],
    bias: Annotated[Weight, "[M]"] | None = None,
    *,
    act: LayerActivation | None = None,
) -> Plan:
    """A fully connected layer over the last axis: `act(x @ weight + bias)`."""
    shape, width = x.shape, weight.shape[1]
    expect_shape(weight, "weight", (shape[-1], width), "a row for each column of x")
    expect_shape(bias, "bias", (width,), "one for each column of weight")

    def run(on: Backend) -> Array:
        return on.linear(x.data, on.pack(weight), data_of(bias), act or "identity")

    return Plan(
        Tensor(x.dtype, (*shape[:-1], width), x.levels),
        run,
        apart=True,
        prepare=lambda on: on.pack(weight),
        work=lambda: math.prod(shape) * max(width, 16),
    )


@op(Example([[11.0]], x=[[1.0, 2.0]], y=[[3.0, 4.0]], transpose_y=True))
def matmul(
    x: Annotated[Floats, "[..., K]"],
    y: Annotated[Floats, "[K, ...]"],
    *,
    transpose_x: bool = False,
    transpose_y: bool = False,
) -> Plan:
    """NumPy's matrix product. `transpose_x` and `transpose_y` first swap the last two axes.

    The result has the LoD of an operand whose rows are its rows.
    """
    swap_x, swap_y = transpose_x and x.ndim > 1, transpose_y and y.ndim > 1
    left = (*x.shape[:-2], x.shape[-1], x.shape[-2]) if swap_x else x.shape
    right = (*y.shape[:-2], y.shape[-1], y.shape[-2]) if swap_y else y.shape
    if left[-1] != right[-min(2, y.ndim)]:
        raise InputError(f"cannot multiply {show(left)} by {show(right)}", "inputs.y")
    stack = broadcast_shapes(left[:-2], right[:-2])
    shape = (*stack, *left[-2:-1], *(right[-1:] if y.ndim > 1 else ()))
    axes = _where_rows_go(x.ndim, y.ndim, swap_x, swap_y)
    levels = _product_levels(x, y, axes, shape)

    def apart(joined: set[str]) -> bool:
        if stack:
            return joins_by_rows({"x": left[:-2], "y": right[:-2]}, stack, joined)
        return axes[0] == 0 and joined == {"x"}

    def run(on: Backend) -> Array:
        a = x.data.swapaxes(-1, -2) if swap_x else x.data
        b = y.data.swapaxes(-1, -2) if swap_y else y.data
        return a @ b

    out = Tensor(x.dtype, shape, levels)
    return Plan(out, run, apart=apart, work=lambda: 4 * math.prod(shape) * left[-1])


def _where_rows_go(
    x_rank: int, y_rank: int, swap_x: bool, swap_y: bool
) -> tuple[int | None, int | None]:
    """The axis of the product that axis 0 of each operand becomes; None if it is summed over."""
    x_axis = None if x_rank == 1 or (x_rank == 2 and swap_x) else max(y_rank - x_rank, 0)
    if y_rank > 2:
        return x_axis, max(x_rank - y_rank, 0)
    return x_axis, x_rank - 1 if swap_y else None


def _product_levels(
    x: Tensor, y: Tensor, axes: tuple[int | None, int | None], shape: tuple[int, ...]
) -> Levels:
    if axes == (None, None):
        shared_levels(x=x, y=y)
    elif axes[0] != axes[1] and x.levels and y.levels:
        for name, operand in (("x", x), ("y", y)):
            if (count := operand.levels[-1].count) > 1:
                raise InputError(
                    f"this product brings each row of x together with every row of y, but {name} "
                    f"has {count} sequences; if that is meant, pass y through drop_lod",
                    f"inputs.{name}.lod",
                )
    kept = {name: each for name, each, axis in zip("xy", (x, y), axes, strict=True) if axis == 0}
    return broadcast_levels(shape, **kept)

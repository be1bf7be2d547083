"""Ops that count the rows of each sequence, and choose among them."""

from typing import Annotated, Literal

from ..arrays import Array, TracedArray
from ..attrs import Count
from ..backend import Backend
from ..checks import expect_sequences
from ..declaration import op
from ..dtypes import INT64
from ..errors import InputError
from ..example import Example, ragged
from ..inputs import Integers, Items, Layout, Values
from ..limits import WORK_PER_NUMBER
from ..lod import Level, Resizing
from ..plan import Plan
from ..sizes import show
from ..tensor import LoDTensor, Tensor

_CLICKS = ragged([7, 8, 9], [], [4])


@op(Example([3, 0, 1], x=_CLICKS), tapeable=True)
def sequence_length(x: Annotated[Layout, "[T, ...]{1,2}"]) -> Plan:
    """The number of rows in each innermost sequence, as int64 `[N]`. An outer level is kept."""
    level = x.levels[-1]
    out = Tensor(INT64, (level.count,), x.levels[:-1])
    return Plan(out, lambda on: on.segment_lengths(level), apart=True)


@op(
    Example(ragged([8, 9], [], [4]), x=_CLICKS, maxlen=2),
    Example(ragged([7, 8], [], [4]), x=_CLICKS, maxlen=2, keep="first"),
    tapeable=True,
)
def sequence_truncate(
    x: Annotated[Items, "[T, ...]{1,2}"], *, maxlen: Count, keep: Literal["last", "first"] = "last"
) -> Plan:
    """The last or the first `maxlen` rows of each innermost sequence. A shorter one stays whole."""
    level = x.levels[-1]
    kept = level.resized(Resizing(most=maxlen))
    return Plan(
        Tensor(x.dtype, (kept.total, *x.shape[1:]), (*x.levels[:-1], kept)),
        lambda on: on.segment_truncate(x.data, level, kept, keep == "last"),
        apart=True,
    )


@op(
    Example(
        (ragged([0.75, 0.5], [0.25]), ragged([1, 0], [0])), x=ragged([0.5, 0.75, 0.5], [0.25]), k=2
    ),
    outputs=("out", "indices"),
    tapeable=True,
)
def sequence_top_k(x: Annotated[Values, "[T, ...]{1,2}"], *, k: Count) -> Plan:
    """The `k` greatest numbers of each innermost sequence, greatest first, and their places in it.

    `x` is `[T]` or `[T, 1]`, and both results have its rank. A shorter sequence gives all its
    numbers. Of equal ones the earlier comes first, and NaN is greater than any other.
    """
    _expect_one_number_a_row(x, "x")
    level, rows = x.levels[-1], x.shape[0]
    kept = level.resized(Resizing(most=k))
    shape, levels = (kept.total, *x.shape[1:]), (*x.levels[:-1], kept)

    def run(on: Backend) -> tuple[Array, Array]:
        places = on.segment_top_k(x.data.reshape(rows), level, kept)
        return on.gather_rows(x.data, on.segment_rows(level, places, kept)), places.reshape(shape)

    return Plan(
        (Tensor(x.dtype, shape, levels), Tensor(INT64, shape, levels)),
        run,
        apart=True,
        work=lambda: 8 * WORK_PER_NUMBER * rows * min(k, rows).bit_length(),
    )


@op(Example(ragged([9, 7], [], [4]), x=_CLICKS, indices=ragged([2, 0], [], [0])), tapeable=True)
def sequence_gather(
    x: Annotated[Items, "[T, ...]{1,2}"], indices: Annotated[Integers, "[K, ...]{1,2}"]
) -> Plan:
    """From each innermost sequence of `x`, its rows at the places in that sequence of `indices`.

    `indices` is `[K]` or `[K, 1]`, and counts from 0 in each sequence. The result has its LoD.
    """
    _expect_one_number_a_row(indices, "indices")
    level, chosen = x.levels[-1], indices.levels[-1]
    expect_sequences(indices, "indices", level.count, "x")
    for outer, other in zip(indices.levels[:-1], x.levels[:-1], strict=False):
        if outer is not other and outer.first_difference(other) is not None:
            raise InputError("indices must have the same outer level as x", "inputs.indices.lod")
    _expect_inside(indices, level)

    def run(on: Backend) -> Array:
        places = on.to_int64(indices.data).reshape(indices.shape[0])
        return on.gather_rows(x.data, on.segment_rows(level, places, chosen))

    out = Tensor(x.dtype, (indices.shape[0], *x.shape[1:]), indices.levels)
    return Plan(out, run, apart=True, table=x)


def _expect_one_number_a_row(tensor: Tensor, name: str) -> None:
    if tensor.ndim > 2 or (tensor.ndim == 2 and tensor.shape[1] != 1):
        problem = f"{name} must be [rows] or [rows, 1], got shape {show(tensor.shape)}"
        raise InputError(problem, f"inputs.{name}")


def _expect_inside(indices: Tensor, level: Level) -> None:
    """Refuse an index outside its sequence of `level`, if both are known yet."""
    if isinstance(indices, LoDTensor) and isinstance(indices.data, TracedArray):
        return  # `segment_rows` stops the tape
    if not level.known or (values := indices.values) is None:
        return
    chosen, places = indices.levels[-1], values.reshape(-1)
    outside = (places < 0) | (places >= chosen.spread(level.lengths))
    if outside.any():
        at = outside.argmax()
        sequence = chosen.stops.searchsorted(at, "right")
        raise InputError(
            f"indices holds {places[at]} at position {at}, outside sequence {sequence} of x, which "
            f"has {level.lengths[sequence]} row(s); indices count from 0 in each sequence",
            "inputs.indices",
        )

"""Ops that move rows between and within sequences: index arithmetic, then one gather."""

from itertools import accumulate
from typing import Annotated

import numpy as np

from ..arrays import Array
from ..attrs import Count, Size
from ..backend import Backend
from ..checks import expect_below, expect_sequences, expect_shape, resolve_axis
from ..declaration import op
from ..dtypes import INT64, INTEGERS
from ..errors import InputError
from ..example import Example, ragged
from ..inputs import FillValues, Integers, Items, Layout
from ..lod import Level, Levels, parse_lod
from ..plan import Plan
from ..sizes import differ, is_free
from ..tensor import Tensor

_BATCH = ragged([[1.0], [2.0], [3.0]], [[4.0]])
_PADDED = [[[1.0], [2.0], [3.0]], [[4.0], [0.0], [0.0]]]


@op(
    Example(
        ragged([[1.0], [2.0], [3.0], [5.0]], [[4.0], [6.0]]), x=[_BATCH, ragged([[5.0]], [[6.0]])]
    )
)
def sequence_concat(x: list[Annotated[Items, "[T, ...]{1}"]]) -> Plan:
    """Join tensors sequence by sequence: output sequence `i` is sequence `i` of each in turn."""
    row_shape = x[0].shape[1:]
    for part in x[1:]:
        expect_sequences(part, "x", x[0].levels[0].count, "the first tensor")
        expect_shape(part, "x", (part.shape[0], *row_shape), "rows like those of the first tensor")
    levels = [part.levels[0] for part in x]
    known = all(level.known for level in levels)
    joined = (
        Level(np.sum([each.offsets for each in levels], 0))
        if known
        else Level.unknown(levels[0].count)
    )

    def run(on: Backend) -> Array:
        bases = accumulate((level.total for level in levels), initial=0)
        starts = np.stack(
            [each.starts + base for each, base in zip(levels, bases, strict=False)], 1
        )
        pieces = Level.from_lengths(np.stack([level.lengths for level in levels], 1).ravel())
        rows = on.concatenate([part.data for part in x], 0)
        return on.gather_runs(rows, pieces, starts.ravel())

    rows = sum(part.shape[0] for part in x)
    return Plan(Tensor(x[0].dtype, (rows, *row_shape), (joined,)), run, apart=True)


@op(Example(ragged([[3.0], [2.0], [1.0]], [[4.0]]), x=_BATCH))
def sequence_reverse(x: Annotated[Items, "[T, ...]{1}"]) -> Plan:
    """The rows of each sequence in reverse order."""
    level = x.levels[0]
    return Plan(x, lambda on: on.gather_runs(x.data, level, level.stops - 1, -1), apart=True)


@op(Example(ragged([[2.0], [3.0]], [[4.0]]), x=_BATCH, offset=[[1], [0]], length=[[2], [1]]))
def sequence_slice(
    x: Annotated[Items, "[T, ...]{1}"],
    offset: Annotated[Integers, "[N, 1]"],
    length: Annotated[Integers, "[N, 1]"],
) -> Plan:
    """From each sequence `i`, `length[i]` rows starting at its row `offset[i]`."""
    level = x.levels[0]
    for name, bound in (("offset", offset), ("length", length)):
        expect_shape(bound, name, (level.count, 1), "one for each sequence of x")
        expect_below(bound, name, x.shape[0] + 1, "the rows of x")
    sliced = Level.unknown(level.count)
    if level.known and offset.values is not None and length.values is not None:
        skips, lengths = offset.values[:, 0].astype(INT64), length.values[:, 0]
        if (overruns := np.flatnonzero(skips + lengths > level.lengths)).size:
            i = overruns[0]
            raise InputError(
                f"offset {skips[i]} plus length {lengths[i]} runs past the end of sequence {i}, "
                f"which has {level.lengths[i]} rows",
                "inputs.length",
            )
        sliced = Level.from_lengths(lengths)
    return Plan(
        Tensor(x.dtype, (sliced.total, *x.shape[1:]), (sliced,)),
        lambda on: on.gather_runs(x.data, sliced, level.starts + skips),
        apart=True,
    )


@op(Example((_PADDED, [3, 1]), x=_BATCH, pad_value=[0.0]), outputs=("out", "length"))
def sequence_pad(
    x: Annotated[Items, "[T, ...]{1}"], pad_value: FillValues, *, maxlen: Count | None = None
) -> Plan:
    """Pad the sequences to `out [N, maxlen, ...]`, and give their lengths.

    `pad_value` is one number, of shape `[1]`, or one row. `maxlen` defaults to the longest length.
    """
    level, row_shape = x.levels[0], x.shape[1:]
    if differ(pad_value.shape, (1,)):
        expect_shape(pad_value, "pad_value", row_shape, "one row of x; or [1]")
    longest = level.longest
    steps = longest if maxlen is None else maxlen
    if steps < longest:
        problem = f"maxlen is {maxlen}, but the longest sequence has {longest} rows"
        raise InputError(problem, "attrs.maxlen")
    out = Tensor(x.dtype, (level.count, steps, *row_shape))

    def run(on: Backend) -> tuple[Array, Array]:
        rows = np.add.outer(level.starts, np.arange(steps))
        rows[rows >= level.stops[:, None]] = -1
        fill = on.xp.broadcast_to(pad_value.data, (1, *row_shape))[0, ...].copy()
        padded = on.gather_rows(x.data, rows.ravel(), fill=fill)
        return padded.reshape(out.shape), on.asarray(level.lengths)

    return Plan((out, Tensor(INT64, (level.count,))), run, apart=maxlen is not None)


@op(Example(_PADDED, x=_BATCH, pad_value=[0.0], like=[[0, 0, 0], [0, 0, 0]]))
def sequence_pad_like(
    x: Annotated[Items, "[T, ...]{1}"],
    pad_value: FillValues,
    like: Annotated[Layout, "[N, ...]"],
    *,
    like_axis: int = 1,
) -> Plan:
    """`sequence_pad` to the size that `like` has along `like_axis`."""
    axis = resolve_axis(like_axis, like.ndim, "like_axis")
    if (steps := like.shape[axis]) < (longest := x.levels[0].longest):
        problem = f"like has size {steps}, but the longest sequence has {longest} rows"
        raise InputError(problem, "inputs.like")
    plan = sequence_pad.rule(x, pad_value, maxlen=steps)
    return Plan(
        plan.results[:1],
        lambda on: plan.run(on)[0],
        apart=lambda joined: axis > 0 and joined - {"like"} == {"x"},
    )


@op(Example(_BATCH, x=_PADDED, length=[3, 1]))
def sequence_unpad(x: Annotated[Items, "[N, P, ...]"], length: Annotated[Integers, "[N]"]) -> Plan:
    """The first `length[i]` steps of each `x[i]`, as sequences. `x [N, P]` gives rows of `[1]`."""
    count, steps = x.shape[:2]
    expect_shape(length, "length", (count,), "one for each sequence of x")
    expect_below(length, "length", steps + 1, "the padded length")
    level = Level.unknown(count) if length.values is None else Level.from_lengths(length.values)
    row_shape = x.shape[2:] or (1,)

    def run(on: Backend) -> Array:
        rows = x.data.reshape(count * steps, *row_shape)
        return on.gather_runs(rows, level, np.arange(count) * steps)

    return Plan(Tensor(x.dtype, (level.total, *row_shape), (level,)), run, apart=True)


@op(
    Example(ragged([[1.0, 2.0]], [[3.0, 4.0]]), x=ragged([[1.0], [2.0]], [[3.0], [4.0]]), new_dim=2)
)
def sequence_reshape(x: Annotated[Items, "[T, D]{1}"], *, new_dim: Size) -> Plan:
    """Cut the numbers of each sequence into rows of `new_dim`."""
    level, (rows, width) = x.levels[0], x.shape
    recut = Level.unknown(level.count)
    if level.known and not is_free(width):
        if (uneven := np.flatnonzero(level.lengths * width % new_dim)).size:
            raise InputError(
                f"sequence {uneven[0]} holds {level.lengths[uneven[0]] * width} numbers, which do "
                f"not divide into rows of {new_dim}",
                "attrs.new_dim",
            )
        recut = Level(level.offsets * width // new_dim)
    out = Tensor(x.dtype, (rows * width // new_dim, new_dim), (recut,))
    return Plan(out, lambda on: x.data.reshape(out.shape), apart=True)


@op(
    Example(ragged([[1.0], [2.0]], [[3.0], [4.0]]), x=_BATCH, target_lod=[0, 2, 4]),
    Example(ragged([1.0], [2.0, 3.0]), x=[1.0, 2.0, 3.0], y=ragged([0], [0, 0])),
    tapeable=True,
)
def lod_reset(
    x: Annotated[Items, "[T, ...]"],
    y: Layout | None = None,
    *,
    target_lod: list[int] | None = None,
) -> Plan:
    """`x` with another LoD: that of `y`; else `y`'s data, as offsets; else `target_lod`."""
    rows = x.shape[0]
    if y is None:
        if target_lod is None:
            raise InputError("give the input y or the attr target_lod", "attrs.target_lod")
        levels = _offsets_for(np.array(target_lod, INT64), rows, "attrs.target_lod")
    elif y.levels:
        if y.shape[0] != rows:
            raise InputError(f"y's LoD covers {y.shape[0]} rows, but x has {rows}", "inputs.y.lod")
        levels = y.levels
    elif y.dtype not in INTEGERS:
        problem = f"y has no LoD, so it must hold offsets as integers; got {y.dtype}"
        raise InputError(problem, "inputs.y.dtype")
    elif y.values is None:
        levels = (Level.unknown(),)
    else:
        levels = _offsets_for(y.values.ravel(), rows, "inputs.y")
    apart = y is not None and bool(y.levels)
    return Plan(Tensor(x.dtype, x.shape, levels), lambda on: x.data, apart=apart)


def _offsets_for(offsets: Array, rows: int, field: str) -> Levels:
    try:
        return parse_lod([offsets], offsets[-1] if is_free(rows) and len(offsets) else rows)
    except InputError as error:
        raise InputError(error.message.partition("; these look")[0], field) from None


@op(Example([[1.0], [2.0], [3.0], [4.0]], x=_BATCH), tapeable=True)
def drop_lod(x: Items) -> Plan:
    """`x` as a dense tensor."""
    return Plan(Tensor(x.dtype, x.shape), lambda on: x.data, apart=True)

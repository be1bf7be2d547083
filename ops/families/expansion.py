"""Ops that repeat rows or sequences as often as another tensor's LoD says."""

from typing import Annotated

import numpy as np

from ..arrays import Array
from ..backend import Backend
from ..checks import expect_shape
from ..declaration import op
from ..errors import InputError
from ..example import Example, ragged
from ..inputs import Floats, Items, Layout
from ..lod import Level
from ..pairing import expect_levels
from ..plan import Plan
from ..sizes import FREE
from ..tensor import LoDTensor, Tensor

_TWICE_THEN_ONCE = ragged([[0], [0]], [[0]])


@op(
    Example(
        ragged([[1.0], [2.0]], [[1.0], [2.0]], [[4.0]]),
        x=ragged([[1.0], [2.0]], [[3.0]], [[4.0]]),
        # Both levels have three sequences, so either may be the `ref_level`.
        y=LoDTensor([[0]] * 6, lengths=[[2, 0, 1], [3, 1, 2]]),
        ref_level=0,
    ),
    Example([[1.0], [1.0], [2.0]], x=[[1.0], [2.0]], y=_TWICE_THEN_ONCE),
    tapeable=True,
)
def sequence_expand(
    x: Annotated[Items, "[T, ...]"], y: Annotated[Layout, "[T2, ...]{1,2}"], *, ref_level: int = -1
) -> Plan:
    """Repeat each unit of `x` as often as the matching sequence of `y` is long.

    The lengths come from level `ref_level` of `y`; -1 is the innermost. The units are the rows of
    a dense `x`, which gives a dense result, or the sequences of an `x` with one LoD level, in
    which case every copy is a sequence of its own.
    """
    repeats, out = _expansion(x, y, ref_level)
    if not x.levels:
        return Plan(out, lambda on: on.segment_broadcast(x.data, repeats), apart=True)

    def run(on: Backend) -> Array:
        return on.gather_runs(x.data, out.levels[0], repeats.spread(x.levels[0].starts))

    return Plan(out, run, apart=True)


@op(
    Example([[3.0], [4.0]], x=[[0.0], [0.0]], y=_TWICE_THEN_ONCE, out_grad=[[1.0], [2.0], [4.0]]),
    tapeable=True,
)
def sequence_expand_grad(
    x: Annotated[Floats, "[T, ...]"],
    y: Annotated[Layout, "[T2, ...]{1,2}"],
    out_grad: Annotated[Floats, "[T3, ...]"],
    *,
    ref_level: int = -1,
) -> Plan:
    """The gradient of `sequence_expand` for `x`: `out_grad` summed over each unit's copies."""
    repeats, expanded = _expansion(x, y, ref_level)
    expect_shape(out_grad, "out_grad", expanded.shape, "that of sequence_expand's result")
    expect_levels(out_grad, "out_grad", expanded.levels, "sequence_expand's result")

    def run(on: Backend) -> Array:
        if not x.levels:
            return on.segment_reduce(out_grad.data, repeats, "sum")
        # The copies of a row lie one unit's length apart, from the first copy of its unit.
        units = x.levels[0]
        copies = Level.from_lengths(units.spread(repeats.lengths))
        firsts = units.count_from(expanded.levels[0].offsets[repeats.starts])
        numbers = copies.count_from(np.zeros_like(firsts))
        rows = copies.spread(firsts) + numbers * copies.spread(units.spread(units.lengths))
        return on.segment_reduce(out_grad.data, copies, "sum", index=rows)

    # Rows that no rule could count would be checked only for the whole batch.
    return Plan(x, run, apart=not x.levels or expanded.is_sized)


def _expansion(x: Tensor, y: Tensor, ref_level: int) -> tuple[Level, Tensor]:
    """The level of `y` that counts the repeats, and what they make of `x`."""
    if x.lod_level > 1:
        raise InputError(f"x may have one LoD level at most, but has {x.lod_level}", "inputs.x.lod")
    if not -1 <= ref_level < y.lod_level:
        raise InputError(
            f"ref_level must be -1 or from 0 to {y.lod_level - 1}, as y has {y.lod_level} LoD "
            f"level(s); got {ref_level}",
            "attrs.ref_level",
        )
    repeats = y.levels[ref_level]
    units, unit_name = (x.levels[0].count, "sequences") if x.levels else (x.shape[0], "rows")
    if units != repeats.count:
        raise InputError(
            f"x has {units} {unit_name}, but level {ref_level} of y has {repeats.count} sequences; "
            "they must be equal",
            "inputs.x",
        )
    copies = y.shape[0] if repeats is y.levels[-1] else y.levels[-1].count
    if not x.levels:
        return repeats, Tensor(x.dtype, (copies, *x.shape[1:]))
    if repeats.known and x.levels[0].known:
        level = Level.from_lengths(repeats.spread(x.levels[0].lengths))
        return repeats, Tensor(x.dtype, (level.total, *x.shape[1:]), (level,))
    return repeats, Tensor(x.dtype, (FREE, *x.shape[1:]), (Level.unknown(copies),))


@op(Example(ragged([[1.0], [1.0]], [[2.0]]), x=[[1.0], [2.0]], y=_TWICE_THEN_ONCE), tapeable=True)
def sequence_expand_as(
    x: Annotated[Items, "[N, ...]"], y: Annotated[Layout, "[T, ...]{1}"]
) -> Plan:
    """Repeat row `i` of `x` for each row of sequence `i` of `y`. The result has `y`'s LoD."""
    if x.shape[0] != (count := y.levels[0].count):
        problem = f"x has {x.shape[0]} row(s), but y has {count} sequences; they must be equal"
        raise InputError(problem, "inputs.x")
    out = Tensor(x.dtype, (y.shape[0], *x.shape[1:]), y.levels)
    return Plan(out, lambda on: on.segment_broadcast(x.data, y.levels[0]), apart=True)

"""The kernel that pools the rows which ids pick from a table: short rows, or weighted ones."""

import math
from typing import Any, NamedTuple

from ...arrays import Array
from ...limits import WORK_PER_NUMBER
from ...lod import Level
from ...primitives import Reduction
from ..jit.kernel import inlined, kernel
from ..jit.machine import REGISTER_BYTES
from ..jit.memory import lanes, load, prefetch_to_l2, store, zeros
from ..jit.parameters import Fixed, Int64s, Numbers, Part, Vec
from ..jit.vectors import filled, maximum
from ..launcher import Launcher
from .rows import fill
from .segments import AVERAGE, BLOCK_ROWS, CODES, MAX, SQRT, WIDE_REGISTERS

_IDS_AHEAD = 32  # rows are short and far apart, so many must be on their way at once


class Lookup(NamedTuple):
    table: Any
    width: int
    ids: Any
    last: int  # the last id that may be read
    blank: int
    blank_row: Any
    weights: Any
    take_max: bool


@inlined
def _reduce_block(lookup: Lookup, at: int, stop: int, column: int, registers: Fixed) -> Vec:
    table, width, ids = lookup.table + column, lookup.width, lookup.ids
    result = filled(zeros(table, registers), -math.inf if lookup.take_max else 0.0)
    while at < stop:  # LLVM would unroll a `for`, to the cost of short sequences
        prefetch_to_l2(table + ids[min(at + _IDS_AHEAD, lookup.last)] * width, registers)
        row = lookup.blank_row if ids[at] == lookup.blank else table + ids[at] * width
        values = load(row, registers, width - column)
        if lookup.weights:
            values = values * lookup.weights[at]
        result = maximum(result, values) if lookup.take_max else result + values
        at += 1
    return result


@inlined
def _pool(
    lookup: Lookup,
    offsets: Int64s,
    how: int,
    empty: float,
    registers: Fixed,
    out: Numbers,
    part: Part,
) -> None:
    width = lookup.width
    for sequence in range(part.start, part.stop):
        start, stop, column = offsets[sequence], offsets[sequence + 1], 0
        while column < width:
            top = min(start + BLOCK_ROWS, stop)
            result = _reduce_block(lookup, start, top, column, registers)
            while top < stop:
                more = _reduce_block(lookup, top, min(top + BLOCK_ROWS, stop), column, registers)
                result = maximum(result, more) if lookup.take_max else result + more
                top += BLOCK_ROWS
            if start == stop:
                result = filled(result, empty)
            elif how == AVERAGE:
                result = result / float(stop - start)
            elif how == SQRT:
                result = result / math.sqrt(stop - start)
            store(out + (sequence * width + column), result, width - column)
            column += registers * lanes(out)


@kernel
def pool_lookups(
    table: Numbers,
    width: int,
    ids: Int64s,
    blank: int,
    weights: Numbers,
    offsets: Int64s,
    how: int,
    empty: float,
    out: Numbers,
    scratch: Numbers,
    part: Part,
) -> None:
    fill(scratch, width, 0.0)
    lookup = Lookup(table, width, ids, offsets[part.stop] - 1, blank, scratch, weights, how == MAX)
    if width <= lanes(out):
        _pool(lookup, offsets, how, empty, 1, out, part)
    elif width <= 2 * lanes(out):
        _pool(lookup, offsets, how, empty, 2, out, part)
    else:
        _pool(lookup, offsets, how, empty, WIDE_REGISTERS, out, part)


class LookupLauncher(Launcher):
    def pool_lookups(
        self,
        table: Array,
        ids: Array,
        blank: int,
        weights: Array | None,
        level: Level,
        how: Reduction,
        empty: float,
    ) -> Array:
        width = table.shape[1]
        if weights is None and width * table.itemsize > WIDE_REGISTERS * REGISTER_BYTES:
            return self.segment_reduce(table, level, how, empty, ids, blank)  # made for long rows
        out = self.allocate((level.count, width), table.dtype)
        self.launch(
            pool_lookups,
            table.dtype,
            level,
            work=WORK_PER_NUMBER * width * level.total,
            args=(table, width, ids, blank, weights, level.offsets, CODES[how], empty, out),
            scratch=width,
        )
        return out
